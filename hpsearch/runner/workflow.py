"""A whole run: its rounds of trials, what follows them, and its outputs."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

from hpsearch._utils import output_files
from hpsearch._utils.text import format_list
from hpsearch.analysis.comparison import select_trials_to_reevaluate
from hpsearch.analysis.range_edges import build_refined_space
from hpsearch.exceptions import HpsearchError, InputError
from hpsearch.problems import create_report
from hpsearch.reporting import result_files
from hpsearch.reporting.console import Console
from hpsearch.reporting.next_steps import list_next_steps
from hpsearch.reporting.render_process import RenderProcess
from hpsearch.reporting.run_report import RunReport
from hpsearch.runner.reevaluation import NEW_SEED_COUNT, reevaluate_trials
from hpsearch.samplers import SAMPLERS
from hpsearch.search.coordinator import Coordinator, Deadline, create_deadline
from hpsearch.search.dynamic_proposer import MAX_EARLY_EXITS
from hpsearch.search.manifest import get_versions
from hpsearch.search.pool import Pool
from hpsearch.search.problem import ArtifactStore
from hpsearch.search.records import Run, Study, list_finished_trials
from hpsearch.search.scheduler import Scheduler
from hpsearch.search.space import Space
from hpsearch.search.trial import StudyKey, Trial, TrialState
from hpsearch.storage.output_directory import read_run
from hpsearch.storage.run_store import RunStore

RENDER_SECONDS = 1.0


class SearchHooks(Protocol):
    """What a problem does around the trials."""

    @property
    def artifact_store(self) -> ArtifactStore | None: ...

    @property
    def is_winner_final(self) -> bool:
        """True if the best trial alone is the result, so that reevaluating it is worthwhile."""

    def check_space(self, space: Space) -> None:
        """Raise `InputError` if trials could not run in this space."""

    def estimate_finalize_seconds(self, best: Trial) -> float: ...

    def finalize_run(self) -> None:
        """Do what follows the last trial, such as saving and testing a model."""


class Workflow:
    def __init__(
        self,
        hooks: SearchHooks,
        store: RunStore,
        pool: Pool,
        output_directory: Path,
        console: Console,
        renderer: RenderProcess,
    ) -> None:
        self.hooks, self.store, self.pool = hooks, store, pool
        self.output_directory, self.console, self.renderer = output_directory, console, renderer
        self.options = store.run.manifest.search
        self.coordinator = Coordinator(store, pool, hooks.artifact_store)

    def run(self, start_time: float) -> RunReport:
        run = self.store.run
        if run.manifest.versions != get_versions():
            versions = ", ".join(" ".join(entry) for entry in run.manifest.versions.items())
            self.console.print_note(f"This study began with {versions}, so results may differ.")
        end_time = start_time + self.options.timeout if self.options.timeout else None
        has_page = (
            self.options.report or (self.output_directory / output_files.HTML_REPORT).exists()
        )
        try:
            self._run_rounds(start_time)
        finally:
            with suppress(HpsearchError):  # a resumed run does not depend on it
                self.store.mark_trials_waiting()
        report = self._create_report()
        if not report.ranked:
            result_files.write_leaderboard(report)
            raise HpsearchError(explain_missing_winner(report))
        curves = self.renderer.render_curves(report)
        self.hooks.finalize_run()
        result_files.write_leaderboard(report)
        if self._needs_reevaluation():
            self._reevaluate_winners(end_time)
        curves.result()
        report = self._create_report()
        result_files.write_summary(report)
        if has_page:
            self.renderer.render_page(report, list_next_steps(report, portable=True))
        return report

    def _create_report(self) -> RunReport:
        return create_report(self.store.run, self.output_directory)

    def _run_rounds(self, start_time: float) -> None:
        manifest = self.store.run.manifest

        def create_round_deadline(fraction: float) -> Deadline | None:
            timeout = self.options.timeout
            return create_deadline(timeout, start_time, self._estimate_final_seconds, fraction)

        studies = [Study(key, manifest.space) for key in manifest.list_planned_studies()]
        self._run_round(
            studies, create_round_deadline(0.5 if self.options.refine else 1), "Searching"
        )
        if self.options.refine and self.coordinator.best:
            self._run_round([self._plan_refinement()], create_round_deadline(1), "Refining")

    def _estimate_final_seconds(self, best: Trial) -> float:
        """The duration of all that follows the last trial."""
        seconds = self.hooks.estimate_finalize_seconds(best)
        if not self._needs_reevaluation():
            return seconds + (RENDER_SECONDS if self.options.report else 0)
        study_count = len(self.store.run.manifest.list_planned_studies())
        winner_count = study_count if len(self.options.samplers) > 1 else 1
        batch_count = math.ceil(NEW_SEED_COUNT * winner_count / max(1, self.pool.count_workers()))
        return seconds + batch_count * best.result.seconds + RENDER_SECONDS

    def _run_round(self, studies: list[Study], deadline: Deadline | None, label: str) -> None:
        schedulers = self.coordinator.create_schedulers(studies)
        self._report_idle_workers(schedulers)
        done, total = (
            sum(s.count_final_results() for s in schedulers),
            sum(s.goal for s in schedulers),
        )
        value_name = self._create_report().short_value_name
        with self.console.track_progress(value_name, done, total, label) as progress:
            is_in_time = self.coordinator.run_trials(
                schedulers, deadline, lambda trials: progress(len(trials), self.coordinator.best)
            )
        if not is_in_time:
            timeout = self.options.timeout
            self.console.print_note(
                f"Reached --timeout {timeout:g}. Run the same command to resume."
            )
        elif any(s.count_final_results() == s.goal < self.options.trials for s in schedulers):
            self.console.print_note(_describe_exhausted_space(self.store.run))

    def _report_idle_workers(self, schedulers: Sequence[Scheduler]) -> None:
        worker_count, busy_count = (
            self.pool.count_workers(),
            len(schedulers) * self.options.lookahead,
        )
        if busy_count < worker_count and all(scheduler.uses_history for scheduler in schedulers):
            lookahead = math.ceil(2 * worker_count / len(schedulers))
            self.console.print_note(
                f"Only {busy_count} of {worker_count} workers can be busy. "
                f"A new study with --lookahead {lookahead} would use them all."
            )

    def _plan_refinement(self) -> Study:
        """The round that follows from the first one's current trials. It may be stored already."""
        run = self.store.run
        trial_count = len(list_finished_trials(run.list_first_round_studies()))
        for study in run.studies.values():
            if study.refines == trial_count:
                return study
        # An objective gets only values within the ranges that it declares.
        space = build_refined_space(run, widen=not run.manifest.problem.open_space)
        try:
            self.hooks.check_space(space)
        except InputError:  # such as a network above the size limit
            space = build_refined_space(run, widen=False)
        key = StudyKey(
            max(self.options.samplers, key=list(SAMPLERS).index),
            1,
            max(k.round for k in run.studies) + 1,
        )
        return Study(key, space, refines=trial_count)

    def _needs_reevaluation(self) -> bool:
        is_comparison = len(self.options.samplers) > 1
        return self.options.report and (is_comparison or self.hooks.is_winner_final)

    def _reevaluate_winners(self, end_time: float | None) -> None:
        run = self.store.run
        winners = [t for t in select_trials_to_reevaluate(run) if t.id not in run.new_seeds]
        if winners:
            self.console.print_note("Reevaluating the best configurations on new seeds.")
        if causes := reevaluate_trials(winners, self.store, self.pool, end_time):
            self.console.print_note(
                f"The runs on new seeds are not complete ({causes[0]}); the same command adds them."
            )


def rebuild_report(output_directory: Path, storage: str | None, console: Console) -> None:
    with closing(RenderProcess(page=True)) as renderer:
        report = create_report(read_run(output_directory, storage), output_directory)
        curves = renderer.render_curves(report)
        result_files.write_leaderboard(report)
        result_files.write_summary(report)
        renderer.render_page(report, list_next_steps(report, portable=True))
        curves.result()
    console.print_results(report)


def _describe_exhausted_space(run: Run) -> str:
    if run.manifest.problem.open_space and not all(t.result.is_complete for t in run.list_trials()):
        return (
            "No new configuration is left. Those that never completed were pruned or failed "
            f"{MAX_EARLY_EXITS} times each; parameters that they declare later are unexplored."
        )
    return "Every configuration has been tried, so there are no more trials."


def explain_missing_winner(report: RunReport) -> str:
    results = [trial.result for trial in report.trials]
    if infeasible := [result for result in results if result.is_complete]:
        names = {name for r in infeasible for name, value in r.constraints.items() if value > 0}
        return f"No trial is feasible: each complete one has {format_list(sorted(names))} above 0."
    causes = []
    if diverged := [t for t in report.trials if t.result.state is TrialState.DIVERGED]:
        causes.append(f"{len(diverged)} diverged ({report.suggest_divergence_remedy(diverged)})")
    errors = Counter(result.error for result in results if result.state is TrialState.FAILED)
    causes += [f"{trial_count} failed: {error}" for error, trial_count in errors.most_common(2)]
    message = f"No trial finished: {'; '.join(causes) or 'all were pruned'}."
    traceback = next(filter(None, (result.attributes.get("traceback") for result in results)), None)
    return f"{message} The first ended with:\n{traceback}" if traceback else message
