"""Pruning rules, and Optuna's median and successive-halving pruners in that form.

The reference trials are fixed at proposal time, so each pruner reduces to a small rule for one
trial. Workers receive that rule instead of the study. Tests compare every decision of the median
and halving rules with Optuna's own pruners.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.samplers.forecast import Curve, StepModel

if TYPE_CHECKING:
    import optuna


@dataclass
class Reports:
    """A running trial's reported values, with what the rules need of them in constant time."""

    values: dict[int, float] = field(default_factory=dict)  # by step
    last_step: int = -1  # the highest
    previous_step: int = -1
    is_ordered: bool = True  # not so if the steps are ids, as for Optuna's WilcoxonPruner
    min_value: float = math.nan
    max_value: float = math.nan

    @classmethod
    def from_mapping(cls, values: Mapping[int, float]) -> Self:
        reports = cls()
        for step, value in values.items():
            reports.add_value(step, value)
        return reports

    def add_value(self, step: int, value: float) -> None:
        self.values[step] = value
        self.is_ordered &= step > self.last_step
        self.previous_step, self.last_step = self.last_step, max(step, self.last_step)
        if not math.isnan(value):  # min and max keep their first argument against a NaN
            self.min_value, self.max_value = min(value, self.min_value), max(value, self.max_value)


@dataclass(frozen=True, kw_only=True)
class PruningRule:
    """This one never prunes."""

    last_step: int = 0  # the highest step that a complete trial reported
    step_count: int = 0  # the most steps that a complete trial reported

    def should_prune(self, reports: Reports) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class ThresholdRule(PruningRule):
    thresholds: dict[int, float]  # by step; signed, so that higher is better
    sign: int
    uses_best_value: bool = False  # compare the best value up to the step, not the latest

    def should_prune(self, reports: Reports) -> bool:
        if (threshold := self.thresholds.get(reports.last_step)) is None:
            return False
        best = reports.max_value if self.sign > 0 else reports.min_value
        value = best if self.uses_best_value else reports.values[reports.last_step]
        return not self.sign * value >= threshold  # true for NaN


@dataclass(frozen=True, kw_only=True)
class ForecastRule(PruningRule):
    """Prunes when even an optimistic forecast is worse than the best trial."""

    models: list[StepModel] = field(default_factory=list)  # in order of step
    margins: list[float] = field(default_factory=list)  # in units of each forecast's scale
    x: Any = None  # the trial's scaled parameters
    best: float = 0.0
    sign: int = 1  # from a reported value to one of the study that the models were fitted on

    def should_prune(self, reports: Reports) -> bool:
        """Each model decides once, at the first report that reaches its step."""
        index = bisect_right([model.step for model in self.models], reports.last_step) - 1
        if index < 0 or reports.previous_step >= self.models[index].step or not reports.is_ordered:
            return False
        curve = Curve.from_reports(reports.values)
        if not np.isfinite(curve.values[-2:]).any():  # diverged
            return True
        if len(curve.values) < 2 or not np.isfinite(curve.values[-1]):
            return False
        location, scale = self.models[index].predict(
            [Curve(curve.steps, self.sign * curve.values)], self.x
        )
        return bool(location[0] - self.margins[index] * scale[0] > self.best)


class Pruner(ABC):
    """Builds the next trial's rule from the finished trials.

    Args:
        sign: 1 to maximize, or -1 to minimize.
        expected_steps: how many values a complete trial reports, if that is known.
        warmup_steps: steps below this are never pruned by the median rule.
    """

    needs_study: ClassVar[bool] = False  # `build_rule` reads the trials from the proposer's study

    def __init__(self, sign: int, expected_steps: int | None, warmup_steps: int = 2) -> None:
        self.sign, self.expected_steps, self.warmup_steps = sign, expected_steps, warmup_steps
        self.sorted_values: dict[int, list[float]] = defaultdict(list)  # signed, by step
        self.complete_count = self.last_step = self.step_count = 0

    def record_trial(self, reports: Mapping[int, float], *, is_complete: bool) -> None:
        if is_complete:
            self.complete_count += 1
            self.last_step = max([self.last_step, *reports])
            self.step_count = max(self.step_count, len(reports))
        for step in self.select_steps(reports, is_complete=is_complete):
            if math.isfinite(reports[step]):
                insort(self.sorted_values[step], self.sign * reports[step])

    def select_steps(self, steps: Iterable[int], *, is_complete: bool) -> list[int]:
        """The steps at which later trials are compared with this one."""
        return []

    @abstractmethod
    def build_rule(self, study: optuna.Study, params: Mapping[str, Any]) -> PruningRule:
        """For the trial with `params`. `study` maximizes signed values."""

    def _create_rule(self, thresholds: dict[int, float], *, uses_best_value: bool) -> ThresholdRule:
        return ThresholdRule(
            last_step=self.last_step,
            step_count=self.step_count,
            thresholds=thresholds,
            sign=self.sign,
            uses_best_value=uses_best_value,
        )


class NopPruner(Pruner):
    def build_rule(self, study: optuna.Study, params: Mapping[str, Any]) -> PruningRule:
        return PruningRule()


class MedianPruner(Pruner):
    """Prunes when the best value so far is worse than the complete trials' median at that step."""

    STARTUP_TRIALS = 5

    def select_steps(self, steps: Iterable[int], *, is_complete: bool) -> list[int]:
        return [step for step in steps if is_complete and step >= self.warmup_steps]

    def build_rule(self, study: optuna.Study, params: Mapping[str, Any]) -> PruningRule:
        if self.complete_count < self.STARTUP_TRIALS:
            return PruningRule()
        medians = {
            step: (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
            for step, values in self.sorted_values.items()
        }
        return self._create_rule(medians, uses_best_value=True)


class HalvingPruner(Pruner):
    """Promotes the best quarter of the trials that reached a rung, at steps 1, 4, 16, ...

    Long trials start later: with 50 steps the rungs are 3, 12 and 48.
    """

    REDUCTION_FACTOR = 4

    def select_steps(self, steps: Iterable[int], *, is_complete: bool) -> list[int]:
        rung, selected = max(1, (self.expected_steps or 0) // self.REDUCTION_FACTOR**2), []
        for step in steps:
            if step >= rung:
                selected.append(step)
            while step >= rung:
                rung *= self.REDUCTION_FACTOR
        return selected

    def build_rule(self, study: optuna.Study, params: Mapping[str, Any]) -> PruningRule:
        by_step = {}
        for step, values in self.sorted_values.items():
            # The next trial counts too.
            promoted_count = max(1, (len(values) + 1) // self.REDUCTION_FACTOR)
            by_step[step] = values[-promoted_count]
        return self._create_rule(by_step, uses_best_value=False)
