"""Decision rules that map probabilities to a class. Tune them on out-of-fold rows only."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Decision:
    """A decision rule. The default predicts the most probable class."""

    positive: int | None = None  # binary: the positive class; None means class 1
    threshold: float | None = None  # binary: the minimum probability of a positive prediction
    class_factors: tuple[float, ...] | None = None  # multiclass: multipliers applied before argmax

    def get_positive_class(self, probabilities: np.ndarray) -> int | None:
        """Return the positive class, or None if there are more than two classes."""
        return 1 if self.positive is None and probabilities.shape[1] == 2 else self.positive

    def predict_classes(self, probabilities: np.ndarray) -> np.ndarray:
        positive = self.get_positive_class(probabilities)
        if self.threshold is not None and positive is not None:
            # As a Python float, the threshold would be rounded to the probabilities' precision.
            predicted_positives = probabilities[:, positive] >= np.float64(self.threshold)
            return np.where(predicted_positives, positive, 1 - positive)
        if self.class_factors:
            factors = np.array(self.class_factors, probabilities.dtype)
            probabilities = probabilities[:, : len(factors)] * factors
        return probabilities.argmax(axis=1)


@dataclass(frozen=True)
class ThresholdCounts:
    """Confusion counts at each distinct probability of one class, in descending order."""

    thresholds: np.ndarray  # the distinct probabilities
    true_positives: np.ndarray  # total weight of the class's rows at or above each threshold
    false_positives: np.ndarray  # the same for all other rows
    indices: np.ndarray  # each row's index into `thresholds`

    @classmethod
    def from_probabilities(
        cls, probabilities: np.ndarray, y: np.ndarray, positive: int, weights: np.ndarray | None
    ) -> ThresholdCounts:
        negated, indices = np.unique(-probabilities[:, positive], return_inverse=True)
        counts = np.bincount(2 * indices + (y == positive), weights, 2 * len(negated))
        false_positives, true_positives = (
            counts[::2].cumsum(dtype=float),
            counts[1::2].cumsum(dtype=float),
        )
        return cls(-negated.astype(float), true_positives, false_positives, indices)

    @property
    def positives(self) -> float:
        return float(self.true_positives[-1])

    @property
    def negatives(self) -> float:
        return float(self.false_positives[-1])

    @property
    def precision(self) -> np.ndarray:
        predicted_positives = self.true_positives + self.false_positives
        return self.true_positives / np.where(predicted_positives > 0, predicted_positives, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / (self.positives or 1)

    def find_best_threshold(
        self, score_thresholds: Callable[[ThresholdCounts], np.ndarray]
    ) -> float:
        """Return the midpoint between the best-scoring threshold and the next lower one."""
        if not self.positives or not self.negatives:
            return 0.5
        best = int(score_thresholds(self).argmax())
        return float(np.append(self.thresholds, 0.0)[best : best + 2].mean())


def find_threshold_for_recall(positives: Sequence[float], recall: float) -> float:
    """Return the highest threshold whose expected recall on new rows is at least `recall`.

    `positives` are the probabilities of n positive rows. A new positive row exceeds the k-th
    highest with probability k/(n + 1), not k/n.
    """
    n = len(positives)
    k = math.ceil(recall * (n + 1) * (1 - 1e-12))
    return float(sorted(positives)[-min(max(k, 1), n)])


def compute_balancing_factors(
    y: np.ndarray, classes: int, weights: np.ndarray | None
) -> tuple[float, ...]:
    """Return 1/frequency per class, which maximizes balanced accuracy for true probabilities."""
    totals = np.bincount(y, weights, classes)[:classes]
    return tuple((totals.sum() / np.where(totals > 0, totals, totals.max())).tolist())
