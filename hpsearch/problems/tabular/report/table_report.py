"""The outputs of a search on a table."""

from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from hpsearch._utils import output_files
from hpsearch._utils.files import compute_checksum
from hpsearch.analysis.run_analysis import RunWarning
from hpsearch.metrics import METRICS
from hpsearch.nn.diagnosis import Diagnosis
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.problems.tabular.problem import TrainingDetails
from hpsearch.problems.tabular.records import Evaluation, TableFacts
from hpsearch.problems.tabular.report import model_warnings
from hpsearch.problems.tabular.report.diagnoses import (
    DiagnosisSummary,
    suggest_remedy,
    summarize_diagnoses,
)
from hpsearch.problems.tabular.report.model_text import ModelText
from hpsearch.reporting import formats, search_text
from hpsearch.reporting.commands import CommandFormatter, NextStep
from hpsearch.reporting.run_report import Columns, Figures, RunReport
from hpsearch.search.records import Run
from hpsearch.search.space import Params
from hpsearch.search.trial import Trial

MAX_BRIEF_PARAMS = 6
MIN_PRINTED_SHARE = 0.25  # of the diagnosed trials; a rarer diagnosis is only on the page
DATA_KEYS = [
    *("task", "target", "rows", "train_rows", "validation_rows", "test_rows", "classes"),
    *("features", "dropped", "split", "folds", "fingerprint", "notes"),
    *("weight", "positive", "date_ranges"),
]


class TableReport(RunReport):
    verb = "predicting"
    verdict_scope = "this data and split"
    curve_renderer = "hpsearch.problems.tabular.report.model_figures:draw_top_curves"

    def __init__(self, run: Run, output_directory: Path) -> None:
        super().__init__(run, output_directory)
        facts = TableFacts.from_run(run)
        self.data, self.metric_name, self.metric = facts.data, facts.metric, METRICS[facts.metric]
        self.title, self.subject = self.data.source, f"“{self.data.target}” from {self.data.source}"
        self.value_name = f"validation {self.metric.label}"
        self.short_value_name = f"val {self.metric.short_label}"
        evaluation = Evaluation.from_run(run)
        if evaluation and compute_checksum(output_directory / output_files.MODEL) not in (
            None,
            evaluation.model,
        ):
            evaluation = None  # stopped between saving another model and testing it
        self.evaluation = evaluation
        if evaluation:  # the outputs describe the saved model until the next one replaces it
            self.best = run.get_trial(evaluation.trial)

    @property
    def text(self) -> ModelText:
        return ModelText(self.data, self.metric, self.evaluation, self.best, len(self.run.studies))

    @cached_property
    def diagnoses(self) -> list[DiagnosisSummary]:
        return summarize_diagnoses(self.run)

    @property
    def unsaved_winner(self) -> Trial | None:
        """A trial that has beaten the saved model's since that was saved."""
        return self.ranked[0] if self.ranked and self.ranked[0] is not self.best else None

    @property
    def is_concluded(self) -> bool:
        return bool(self.evaluation) and not self.unsaved_winner

    @property
    def test_predictions_file(self) -> str | None:
        name = output_files.TEST_PREDICTIONS
        return name if (self.output_directory / name).exists() else None

    def get_leaderboard_columns(self) -> Columns:
        return {
            f"val_{self.metric_name}": lambda trial: trial.result.value,
            "val_loss": lambda trial: trial.result.tie_break,
            f"train_{self.metric_name}": lambda trial: (
                TrainingDetails.from_result(trial.result).train
            ),
            "epochs": lambda trial: len(trial.result.curve),
            "seconds": lambda trial: round(trial.result.seconds, 4),
            "diagnosis": lambda trial: TrainingDetails.from_result(trial.result).diagnosis,
        }

    def extend_summary(self, summary: dict[str, Any]) -> None:
        evaluation = self.evaluation
        summary["metric"] = self.metric_name
        summary["data"] = {key: getattr(self.data, key) for key in DATA_KEYS}
        if self.best:
            summary["best"] |= {
                "params": asdict(Hyperparameters(**self.run.get_all_params(self.best))),
                "validation": self.best.result.value,
                "test": evaluation and evaluation.test,
                "test_interval": evaluation and evaluation.test_interval,
            }
        if evaluation:
            summary["baselines"] = evaluation.baselines
            summary["model"] = {
                "members": _summarize_members(evaluation),
                "test": evaluation.scores,
                "threshold": evaluation.decision.threshold,
                "importance": evaluation.importance,
                "optimistic_out_of_fold": evaluation.out_of_fold,
                "best_trial_test": evaluation.single_test,
            }

    def format_params(self, params: Params, *, brief: bool = False) -> str:
        return formats.format_configuration(params, max_count=MAX_BRIEF_PARAMS if brief else None)

    def list_conclusions(self) -> list[str]:
        text = self.text
        return [
            text.describe_test_scores(),
            text.describe_baselines(),
            text.describe_other_scores(),
            text.describe_coverage(),
            text.describe_ensemble(),
            text.describe_decision(),
            text.describe_important_columns(),
            search_text.describe_reevaluation(self),
            *(entry.sentence for entry in self.diagnoses[:1] if entry.share >= MIN_PRINTED_SHARE),
        ]

    def list_figures(self) -> Figures:
        from hpsearch.problems.tabular.report import model_figures  # loads matplotlib

        if not (evaluation := self.evaluation):
            return {}
        return {
            "test_errors": partial(model_figures.draw_test_errors, evaluation, self.data),
            "precision_recall": partial(model_figures.draw_precision_recall, evaluation),
            "calibration": partial(model_figures.draw_calibration, evaluation),
        }

    def get_ensemble_score(self) -> float | None:
        evaluation = self.evaluation
        return evaluation.out_of_fold if evaluation and len(evaluation.members) > 1 else None

    def list_problem_warnings(self) -> list[RunWarning]:
        warnings = model_warnings.check_data(self.data)
        if self.best and (winner := self.unsaved_winner):
            message = (
                f"The saved model is still that of {self.best.id}. A better trial ({winner.id}) "
                "was found before the search stopped; finish the search to save and test it."
            )
            warnings.append(RunWarning("unsaved_winner", message))
        if self.evaluation:
            warnings += model_warnings.check_r2(self.evaluation.scores)
            warnings += model_warnings.check_baselines(self.evaluation, self.data, self.metric)
        return warnings + (
            model_warnings.check_seed_stability(self.run, self.best) if self.best else []
        )

    def suggest_next_search(self, commands: CommandFormatter) -> NextStep | None:
        if 0 < len(self.data.leaks) < len(self.data.features):
            dropped = [*self.data.options.get("drop", ()), *self.data.leaks]  # with a study file's
            command = commands.format_search("no-leak", drop=dropped)
            return NextStep("Search without the columns that leak the target", command)
        if step := super().suggest_next_search(commands):
            return step
        # Under a budget in steps, more epochs would only be shorter ones.
        if not (best := self.best) or self.run.get_all_params(best).get("steps"):
            return None
        if TrainingDetails.from_result(best.result).diagnosis != Diagnosis.STILL_IMPROVING:
            return None
        command = commands.format_search("longer", epochs=2 * len(best.result.curve))
        return NextStep("Train for longer, as the winner was still improving", command)

    def list_usage_steps(self, commands: CommandFormatter) -> list[NextStep]:
        rows = "NEW_IMAGES.npz" if "pixels" in self.data.kinds else "NEW_ROWS.csv"
        reason = f"Use the model, with your own file in place of {rows}"
        return (
            [NextStep(reason, commands.format_model_command("predict", rows))]
            if self.evaluation
            else []
        )

    def suggest_divergence_remedy(self, trials: list[Trial]) -> str:
        return suggest_remedy(Diagnosis.DIVERGED, self.run, trials)


def _summarize_members(evaluation: Evaluation) -> list[dict[str, Any]]:
    members = []
    for member in evaluation.members:
        origin: dict[str, Any] = {"sampler": "linear", "repeat": None, "round": None, "trial": None}
        if member.trial:
            origin = {**member.trial.study._asdict(), "trial": member.trial.number}
        members.append(origin | {"weight": member.weight})
    return members
