"""The `Metric` base classes and weighting helpers.

Predictions are (rows, outputs): class probabilities, or one column in the target's units. Targets
y, weights and blocks are (rows,). Rows with the same block index are not independent of each other;
see `intervals.assign_blocks`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from hpsearch.metrics import intervals, statistics
from hpsearch.metrics.decision import Decision
from hpsearch.metrics.statistics import Interval

Weights = np.ndarray | None
Blocks = np.ndarray | None


@dataclass(frozen=True)
class Metric(ABC):
    decision: Decision = field(default_factory=Decision)

    label: ClassVar[str]
    short_label: ClassVar[str]
    task: ClassVar[str]
    sign: ClassVar[int]  # +1 if higher is better, −1 if lower is
    in_target_units: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = False  # based on row counts, so scores often tie

    def with_decision(self, decision: Decision) -> Self:
        """Return a copy that uses the positive class and threshold of `decision`."""
        return replace(self, decision=decision)

    @abstractmethod
    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float: ...

    @abstractmethod
    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        """Return the loss of each row. The score worsens as their weighted mean rises."""

    @abstractmethod
    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        """Return a 95% confidence interval for the score on rows from the same distribution."""

    def fit_decision(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> Decision:
        """Return the decision rule that optimizes this metric. Never pass test rows."""
        return self.decision

    def compute_validation_score(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> float:
        """Return the score under the best decision rule, by which trials are compared."""
        decision = self.fit_decision(predictions, y, weights)
        best = self if decision is self.decision else self.with_decision(decision)
        return best.score(predictions, y, weights)

    def compute_p_value(
        self,
        predictions: np.ndarray,
        reference: np.ndarray,
        y: np.ndarray,
        weights: Weights = None,
        blocks: Blocks = None,
    ) -> float:
        """Return the one-sided paired p-value that `predictions` are better than `reference`."""
        gains = self.compute_row_losses(reference, y, weights) - self.compute_row_losses(
            predictions, y, weights
        )
        return statistics.run_t_test(intervals.sum_by_block(apply_weights(gains, weights), blocks))

    @property
    def direction(self) -> str:
        return "maximize" if self.sign > 0 else "minimize"


class ProportionMetric(Metric):
    """A score from 0 to 1 that need not be a mean over rows.

    Its row losses are its linearization: their weighted mean is 1 − score, and each differs from
    that mean by the row's influence. Paired tests of ROC AUC are then DeLong's, for example.
    """

    task, sign = "classification", 1

    @abstractmethod
    def compute_gradient(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return ∂score/∂weight for each row."""

    @abstractmethod
    def compute_effective_size(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        """Return the sample size of an unweighted proportion equally sensitive to one more row."""

    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        loss = 1 - self.score(predictions, y, weights)
        weights = resolve_weights(weights, y)
        return loss - weights.sum() * self.compute_gradient(predictions, y, weights)

    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        score = self.score(predictions, y, weights)
        weights = resolve_weights(weights, y)
        influences = weights * self.compute_gradient(predictions, y, weights)
        rows = self.compute_effective_size(predictions, y, weights)
        return intervals.compute_proportion_interval(score, influences, rows, blocks)


def resolve_weights(weights: Weights, y: np.ndarray) -> np.ndarray:
    return np.ones(len(y)) if weights is None else weights.astype(float, copy=False)


def apply_weights(values: np.ndarray, weights: Weights) -> np.ndarray:
    return values if weights is None else values * weights


def compute_weighted_mean(values: np.ndarray, weights: Weights) -> float:
    if weights is None:
        return float(np.add.reduce(values, dtype=float)) / len(values)
    return float(np.average(values, weights=resolve_weights(weights, values)))


def divide_or_zero(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Divide elementwise, with 0 where the denominator is not positive."""
    return np.divide(
        numerators, denominators, out=np.zeros(len(denominators)), where=denominators > 0
    )
