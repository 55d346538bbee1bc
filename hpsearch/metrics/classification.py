"""Metrics of the predicted class, and log loss. Targets are class indices."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from hpsearch.metrics import intervals
from hpsearch.metrics.decision import Decision, ThresholdCounts, compute_balancing_factors
from hpsearch.metrics.metric import (
    Blocks,
    Metric,
    ProportionMetric,
    Weights,
    apply_weights,
    compute_weighted_mean,
    divide_or_zero,
    resolve_weights,
)
from hpsearch.metrics.statistics import Interval


class Accuracy(ProportionMetric):
    """Always uses the most probable class: a tuned threshold would mostly fit noise."""

    label, short_label = "accuracy", "acc"
    is_discrete = True

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        return compute_weighted_mean(self.decision.predict_classes(predictions) == y, weights)

    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        return (self.decision.predict_classes(predictions) != y).astype(float)

    def compute_gradient(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        errors = self.compute_row_losses(predictions, y)
        return (compute_weighted_mean(errors, weights) - errors) / weights.sum()

    def compute_effective_size(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        return intervals.compute_effective_sample_size(weights)

    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        if weights is None and blocks is None:
            return intervals.compute_wilson_interval(self.score(predictions, y), len(y))
        return super().compute_interval(predictions, y, weights, blocks)


class ClassRate(ProportionMetric):
    """TP / (α·predicted + (1 − α)·actual) for the positive class, or its macro average."""

    alpha: ClassVar[float]
    always_macro_average: ClassVar[bool] = False  # also in binary classification
    is_discrete = True

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        _, rates, totals = self._compute_class_rates(predictions, y, weights)
        return float(rates[totals > 0].mean()) if totals.any() else 0.0

    def compute_gradient(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        predicted_classes, rates, totals = self._compute_class_rates(predictions, y, weights)
        per_true_positive = divide_or_zero(np.ones(len(totals)), totals * np.count_nonzero(totals))
        per_row = rates * per_true_positive
        gain = (predicted_classes == y) * per_true_positive[y]
        return gain - self.alpha * per_row[predicted_classes] - (1 - self.alpha) * per_row[y]

    def compute_effective_size(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        predicted_classes, _, totals = self._compute_class_rates(predictions, y, weights)
        per_weight = divide_or_zero(np.ones(len(totals)), totals)
        parts = self.alpha * per_weight[predicted_classes] + (1 - self.alpha) * per_weight[y]
        return intervals.compute_effective_sample_size(weights * parts)

    def _compute_class_rates(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return predicted classes, per-class rates, and their denominators (0 if excluded)."""
        predicted_classes, classes = (
            self.decision.predict_classes(predictions),
            predictions.shape[1] + 1,
        )
        true_positives = np.bincount(y, apply_weights(predicted_classes == y, weights), classes)
        predicted, actual = (np.bincount(rows, weights, classes) for rows in (predicted_classes, y))
        totals = self.alpha * predicted + (1 - self.alpha) * actual
        positive = self.decision.get_positive_class(predictions)
        if positive is not None and not self.always_macro_average:
            totals[np.arange(classes) != positive] = 0
        return predicted_classes, divide_or_zero(true_positives, totals), totals


class Precision(ClassRate):
    label, short_label, alpha = "precision", "precision", 1.0


class Recall(ClassRate):
    label, short_label, alpha = "recall", "recall", 0.0


class F1(ClassRate):
    label, short_label, alpha = "F1", "F1", 0.5

    @staticmethod
    def score_thresholds(counts: ThresholdCounts) -> np.ndarray:
        predicted_positives = counts.true_positives + counts.false_positives
        return 2 * counts.true_positives / (predicted_positives + counts.positives)

    def fit_decision(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> Decision:
        positive = self.decision.get_positive_class(predictions)
        if positive is None:
            return self.decision
        counts = ThresholdCounts.from_probabilities(predictions, y, positive, weights)
        return Decision(positive, counts.find_best_threshold(self.score_thresholds))


class BalancedAccuracy(Recall):
    label, short_label = "balanced accuracy", "bal acc"
    always_macro_average = True

    @staticmethod
    def score_thresholds(counts: ThresholdCounts) -> np.ndarray:
        return (counts.recall + 1 - counts.false_positives / counts.negatives) / 2

    def fit_decision(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> Decision:
        positive = self.decision.get_positive_class(predictions)
        if positive is None:
            factors = compute_balancing_factors(y, predictions.shape[1], weights)
            return replace(self.decision, class_factors=factors)
        counts = ThresholdCounts.from_probabilities(predictions, y, positive, weights)
        return Decision(positive, counts.find_best_threshold(self.score_thresholds))


class LogLoss(Metric):
    label, short_label, task, sign = "log loss", "log loss", "classification", -1

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        return compute_weighted_mean(self.compute_row_losses(predictions, y), weights)

    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        true_class_probability = predictions[np.arange(len(y)), y]
        return -np.log(
            np.maximum(
                true_class_probability, np.finfo(true_class_probability.dtype).smallest_subnormal
            )
        )

    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        losses = apply_weights(self.compute_row_losses(predictions, y).clip(0), weights)
        return intervals.compute_ratio_interval(losses, resolve_weights(weights, y), blocks)
