"""Regression metrics. Predictions have one column."""

import numpy as np

from hpsearch.metrics import intervals
from hpsearch.metrics.metric import (
    Blocks,
    Metric,
    Weights,
    apply_weights,
    compute_weighted_mean,
    resolve_weights,
)
from hpsearch.metrics.statistics import Interval


class MAE(Metric):
    label, short_label, task, sign = "MAE", "MAE", "regression", -1
    in_target_units = True

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        return compute_weighted_mean(self.compute_row_losses(predictions, y), weights)

    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        return np.abs(np.subtract(predictions[:, 0], y, dtype=float))

    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        losses = apply_weights(self.compute_row_losses(predictions, y), weights)
        return intervals.compute_ratio_interval(losses, resolve_weights(weights, y), blocks)


class RMSE(Metric):
    label, short_label, task, sign = "RMSE", "RMSE", "regression", -1
    in_target_units = True

    def compute_errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.subtract(predictions[:, 0], y, dtype=float)

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        errors = self.compute_errors(predictions, y)
        total = len(y) if weights is None else weights.sum(dtype=float)
        return float(errors.dot(apply_weights(errors, weights)) / total) ** 0.5

    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        return np.square(self.compute_errors(predictions, y))

    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        losses = apply_weights(self.compute_row_losses(predictions, y), weights)
        low, high = intervals.compute_ratio_interval(losses, resolve_weights(weights, y), blocks)
        return low**0.5, high**0.5


class RMSLE(RMSE):
    """RMSE of log(1 + value), for non-negative targets. Negative predictions are clipped to 0."""

    label, short_label = "RMSLE", "RMSLE"
    in_target_units = False

    def compute_errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.log1p(predictions[:, 0].clip(0), dtype=float) - np.log1p(y.clip(0), dtype=float)


class R2(Metric):
    label, short_label, task, sign = "R²", "R²", "regression", 1

    def score(self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None) -> float:
        if _is_constant(y, weights):
            return 0.0
        return 1 - RMSE().score(predictions, y, weights) ** 2 / compute_weighted_mean(
            _compute_squared_deviations(y, weights), weights
        )

    def compute_row_losses(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        return RMSE().compute_row_losses(predictions, y)

    def compute_interval(
        self, predictions: np.ndarray, y: np.ndarray, weights: Weights = None, blocks: Blocks = None
    ) -> Interval:
        if _is_constant(y, weights):
            return 0.0, 0.0
        losses = apply_weights(self.compute_row_losses(predictions, y), weights)
        low, high = intervals.compute_ratio_interval(
            losses, apply_weights(_compute_squared_deviations(y, weights), weights), blocks
        )
        return 1 - high, 1 - low


def _is_constant(y: np.ndarray, weights: Weights) -> bool:
    return not np.ptp(y if weights is None else y[weights > 0])


def _compute_squared_deviations(y: np.ndarray, weights: Weights) -> np.ndarray:
    return np.square(np.subtract(y, compute_weighted_mean(y, weights), dtype=float))
