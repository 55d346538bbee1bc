"""Conclusions and warnings derived from a stored run, finished or not."""

from dataclasses import dataclass
from functools import cached_property

from hpsearch._utils.text import format_count, format_list
from hpsearch.analysis.comparison import Comparison, compare_samplers
from hpsearch.analysis.effects import ParameterEffect, estimate_effects
from hpsearch.analysis.range_edges import find_range_edges, get_latest_round
from hpsearch.search.records import Run, list_finished_trials
from hpsearch.search.space import Space
from hpsearch.search.trial import Trial, TrialState


class RunAnalysis:
    def __init__(self, run: Run) -> None:
        self.run, self.space = run, run.space
        self.trials, self.ranked = run.list_trials(), run.rank_trials()
        self.best: Trial | None = next(iter(self.ranked), None)

    @cached_property
    def comparison(self) -> Comparison | None:
        return compare_samplers(self.run)

    @cached_property
    def effects(self) -> dict[str, ParameterEffect]:
        return estimate_effects(
            list_finished_trials(self.run.list_first_round_studies()), self.space, self.run.sign
        )


@dataclass(frozen=True)
class RunWarning:
    code: str
    message: str
    refinable: bool = False  # --refine is the remedy


def check_range_edges(run: Run) -> list[RunWarning]:
    trials, space = get_latest_round(run)
    declared_in_code = run.manifest.problem.open_space
    refinable = not declared_in_code and all(key.round == 1 for key in run.studies)
    location = "the objective, with another --out" if declared_in_code else "a study file"
    return [
        RunWarning(
            "range_edge",
            f"The best trials are near the {edge.side} edge of {edge.name} "
            f"({edge.current.low:g} to {edge.current.high:g}), so better values may lie "
            f"beyond it. Try {edge.suggested.low:g} to {edge.suggested.high:g} in {location}"
            + (", or let --refine do so." if refinable else "."),
            refinable=refinable,
        )
        for edge in find_range_edges(run, trials, space)
    ]


def check_try_first(run: Run, space: Space) -> list[RunWarning]:
    """An objective's parameters are not known in time to check try_first against them."""
    names = {name for entry in run.manifest.try_first for name in entry}
    if not run.rank_trials() or not (unused := sorted(names - space.searched.keys())):
        return []
    return [
        RunWarning("unused_try_first", f"No trial asked for {format_list(unused)} of try_first.")
    ]


def check_failed_trials(run: Run) -> list[RunWarning]:
    failures = [t.result for t in run.list_trials() if t.result.state is TrialState.FAILED]
    if not failures:
        return []
    message = (
        f"{format_count(len(failures), 'trial')} failed; the first because {failures[0].error}."
    )
    if any(failure.retry for failure in failures):
        message += " Run the same command to retry those that failed for an external reason."
    if any("memory" in str(failure.error).lower() for failure in failures):
        message += " Fewer --workers need less memory."
    return [RunWarning("failed_trials", message)]
