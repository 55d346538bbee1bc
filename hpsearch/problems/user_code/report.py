"""The outputs of a search on user code."""

from functools import partial
from pathlib import Path
from typing import Any

from hpsearch._utils.text import format_count
from hpsearch.analysis.run_analysis import RunWarning
from hpsearch.problems.user_code.records import TrialDetails, get_trial_directory
from hpsearch.reporting import formats, search_text
from hpsearch.reporting.run_report import Columns, Figures, RunReport
from hpsearch.search.records import Run
from hpsearch.search.space import Params


class CodeReport(RunReport):
    verb = "tuning"
    verdict_scope = "this code and these ranges"
    runs_user_code = True

    def __init__(self, run: Run, output_directory: Path) -> None:
        super().__init__(run, output_directory)
        self.title = self.subject = run.manifest.problem.facts["name"]

    def get_leaderboard_columns(self) -> Columns:
        columns: Columns = {
            "value": lambda trial: trial.result.value,
            "steps": lambda trial: len(trial.result.curve),
            "seconds": lambda trial: round(trial.result.seconds, 4),
            "error": lambda trial: trial.result.error,
        }
        if any(trial.result.constraints for trial in self.trials):
            columns["feasible"] = lambda t: t.result.is_feasible if t.result.is_complete else None
        if any(study.first_number for study in self.run.studies.values()):
            columns["trial_number"] = lambda trial: self.run.get_unique_number(trial.id)
        return columns

    def extend_summary(self, summary: dict[str, Any]) -> None:
        if best := self.best:
            summary["best"] |= {
                "trial_number": self.run.get_unique_number(best.id),
                "value": best.result.value,
                "user_attrs": best.result.attributes,
                "folder": get_trial_directory(best.id).as_posix(),
            }

    def format_params(self, params: Params, *, brief: bool = False) -> str:
        return formats.format_configuration(params, keep_underscores=True)

    def list_conclusions(self) -> list[str]:
        return [
            self.describe_best_files(self.output_directory),
            search_text.describe_reevaluation(self),
        ]

    def list_figures(self) -> Figures:
        from hpsearch.reporting.search_figures import draw_reported_values  # loads matplotlib

        return {"curves": partial(draw_reported_values, self)}

    def list_problem_warnings(self) -> list[RunWarning]:
        trial_count = sum(
            TrialDetails.from_result(t.result).has_duplicate_step for t in self.trials
        )
        if not trial_count:
            return []
        message = (
            f"{format_count(trial_count, 'trial')} called trial.report "
            "twice with the same step, and only "
            "the first value counts for pruning. Give each report its own step, also across folds."
        )
        return [RunWarning("duplicate_step", message)]

    def describe_best_value(self) -> str:
        assert self.best
        extreme = "highest" if self.run.sign > 0 else "lowest"
        trials = format_count(len(self.trials), "trial")
        return f"The {extreme} {self.value_name} of {trials} is {self.best.result.score:.6g}."

    def describe_best_files(self, output_directory: Path) -> str:
        if not (best := self.best):
            return ""
        number = self.run.get_unique_number(best.id)
        label = "" if number == best.number else f" (trial.number {number})"
        return (
            f"The best trial's log and files{label}: "
            f"{output_directory / get_trial_directory(best.id)}"
        )
