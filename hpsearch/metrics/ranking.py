"""Ranking metrics: how well a class's probability separates its rows from the rest."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from hpsearch.metrics import intervals
from hpsearch.metrics.decision import ThresholdCounts
from hpsearch.metrics.metric import ProportionMetric, Weights, divide_or_zero


class Ranking(ProportionMetric):
    """Scores the positive class or, with more than two classes, the one-vs-rest macro average."""

    single_class_score: ClassVar[float]  # the score if y has only one class

    @abstractmethod
    def compute_area(self, counts: ThresholdCounts) -> float: ...

    @abstractmethod
    def compute_area_gradient(self, counts: ThresholdCounts) -> tuple[np.ndarray, np.ndarray]:
        """Return ∂area/∂weight at each threshold, for a positive row and for a negative row."""

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        areas = [
            self.compute_area(counts)
            for _, counts in self._iterate_threshold_counts(predictions, y, weights)
        ]
        return min(float(np.mean(areas)), 1.0) if areas else self.single_class_score

    def compute_gradient(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        total, class_count = np.zeros(len(y)), 0
        for positive, counts in self._iterate_threshold_counts(predictions, y, weights):
            positive_gradient, negative_gradient = self.compute_area_gradient(counts)
            total += np.where(
                y == positive, positive_gradient[counts.indices], negative_gradient[counts.indices]
            )
            class_count += 1
        return total / max(class_count, 1)

    def compute_effective_size(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        if not self._list_scored_classes(predictions, y, weights):
            return 0.0
        return intervals.compute_effective_sample_size(
            divide_or_zero(weights, np.bincount(y, weights)[y])
        )

    def _list_scored_classes(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights
    ) -> list[int]:
        present = np.flatnonzero(np.bincount(y, weights)).tolist()
        positive = self.decision.get_positive_class(predictions)
        candidates = range(predictions.shape[1]) if positive is None else [positive]
        return [label for label in present if label in candidates] if len(present) > 1 else []

    def _iterate_threshold_counts(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights
    ) -> Iterator[tuple[int, ThresholdCounts]]:
        for positive in self._list_scored_classes(predictions, y, weights):
            yield positive, ThresholdCounts.from_probabilities(predictions, y, positive, weights)


class RocAuc(Ranking):
    """The probability that a positive row ranks above a negative one; a tie counts half."""

    label, short_label, single_class_score = "ROC AUC", "AUC", 0.5

    def compute_area(self, counts: ThresholdCounts) -> float:
        concordant_pairs = _compute_increments(counts.false_positives) @ _compute_midpoints(
            counts.true_positives
        )
        return float(concordant_pairs / (counts.positives * counts.negatives))

    def compute_area_gradient(self, counts: ThresholdCounts) -> tuple[np.ndarray, np.ndarray]:
        area = self.compute_area(counts)
        negatives_below = 1 - _compute_midpoints(counts.false_positives) / counts.negatives
        positives_above = _compute_midpoints(counts.true_positives) / counts.positives
        return (negatives_below - area) / counts.positives, (
            positives_above - area
        ) / counts.negatives


class AveragePrecision(Ranking):
    """The mean, over positive rows, of the precision with that row's probability as threshold."""

    label, short_label, single_class_score = "average precision", "AP", 0.0

    def compute_area(self, counts: ThresholdCounts) -> float:
        return float(_compute_increments(counts.recall) @ counts.precision)

    def compute_area_gradient(self, counts: ThresholdCounts) -> tuple[np.ndarray, np.ndarray]:
        # A row also changes the precision at every threshold at or below its probability.
        precision = counts.precision
        weight = divide_or_zero(
            _compute_increments(counts.recall), counts.true_positives + counts.false_positives
        )
        raised = (weight * (1 - precision))[::-1].cumsum()[::-1]
        lowered = (weight * precision)[::-1].cumsum()[::-1]
        return (precision - self.compute_area(counts)) / counts.positives + raised, -lowered


def _compute_increments(cumulative: np.ndarray) -> np.ndarray:
    return np.diff(cumulative, prepend=0.0)


def _compute_midpoints(cumulative: np.ndarray) -> np.ndarray:
    return cumulative - _compute_increments(cumulative) / 2
