"""Calibration on out-of-fold predictions: the decision rule and conformal intervals.

Test rows are never used. For intervals, a small model estimates the scale of each row's error. An
interval is the prediction plus that scale times two quantiles of the out-of-fold errors, each
divided by its estimated scale.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hpsearch.data.dataset import Dataset
from hpsearch.exceptions import InputError
from hpsearch.metrics import METRICS, Decision
from hpsearch.metrics.intervals import compute_effective_sample_size
from hpsearch.nn.embeddings import InputRole
from hpsearch.nn.folds import Folds

MAX_ROWS, MAX_INPUTS, MAX_QUANTILES = 10_000, 50, 2000
KNOT_LEVELS = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
INPUT_PENALTIES = (1e9, 300.0, 30.0)  # in rows; the first excludes the inputs
PREDICTION_PENALTY = 3.0
CROSS_FIT_FOLDS, ITERATIONS = 5, 12
MAX_ERROR_RATIO = 10  # error / estimated scale; limits the influence of an outlier


@dataclass(frozen=True)
class ErrorScaleModel:
    """E|error| = exp(c·φ), where φ has ramps along the prediction, and inputs x and |x|."""

    knots: list[float]
    inputs: list[int]  # columns of the encoded rows
    coefficients: list[float]

    def build_features(self, x: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """`x` has only the columns in `inputs`."""
        knots = np.array(self.knots)
        ramps = ((predictions[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
        return np.hstack([np.ones((len(x), 1)), ramps, x, np.abs(x)])

    def estimate_scales(self, x: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.exp(self.build_features(x[:, self.inputs], predictions) @ self.coefficients)


@dataclass(frozen=True)
class Conformal:
    spread: ErrorScaleModel
    scores: list[float]  # out-of-fold errors divided by their estimated scales, ascending

    @classmethod
    def fit(cls, folds: Folds, out_of_fold: np.ndarray) -> Self:
        """`out_of_fold` (held-out rows, 1) is in the target's units."""
        sample = np.random.default_rng(0).permutation(len(out_of_fold))[:MAX_ROWS]
        rows, predictions = folds.validation_rows[sample], out_of_fold[sample, 0]
        errors = folds.to_original_units(folds.y[rows]) - predictions
        unit = float(np.abs(errors).mean()) or 1.0
        magnitudes = np.abs(errors) / unit + 0.01  # an error of 0 has no logarithm
        knots = np.unique(np.quantile(predictions, KNOT_LEVELS)).tolist()
        scale_model = ErrorScaleModel(knots, _select_inputs(folds, rows, magnitudes), [])
        features = scale_model.build_features(
            folds.x[rows[:, None], scale_model.inputs], predictions
        )

        def build_penalties(input_penalty: float) -> np.ndarray:
            counts = [1, len(knots) - 1, 2 * len(scale_model.inputs)]
            return np.repeat([0, PREDICTION_PENALTY, input_penalty], counts)

        log_scales = {
            p: _cross_fit(features, magnitudes, build_penalties(p)) for p in INPUT_PENALTIES
        }
        best = min(
            log_scales, key=lambda p: np.mean(log_scales[p] + magnitudes * np.exp(-log_scales[p]))
        )
        coefficients = _fit_gamma_regression(features, magnitudes, build_penalties(best))
        coefficients[0] += math.log(unit)
        scores = compress_to_quantiles(
            errors / unit * np.exp(-log_scales[best]), folds.get_weights(rows)
        )
        return cls(replace(scale_model, coefficients=coefficients.tolist()), scores)

    def get_factors(self, level: float) -> tuple[float, float]:
        """A new score is below the k-th of n with probability k/(n + 1). The tails are equal."""
        n = len(self.scores)
        tail_count = math.floor((n + 1) * (1 - level) + 1e-9)
        if tail_count < 2:
            max_level = math.floor(1000 * (n - 1) / (n + 1)) / 1000
            raise InputError(
                f"interval={level} is too high: {n:,} calibration rows support {max_level} at most."
            )
        below, above = tail_count // 2, tail_count - tail_count // 2
        return min(0, self.scores[below - 1]), max(0, self.scores[-above])

    def compute_bounds(self, x: np.ndarray, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2), for encoded rows and their predictions (rows, 1)."""
        return predictions + np.outer(
            self.spread.estimate_scales(x, predictions[:, 0]), self.get_factors(level)
        )


def compress_to_quantiles(values: np.ndarray, weights: np.ndarray | None) -> list[float]:
    """Evenly spaced quantiles: as many as the effective sample size, up to `MAX_QUANTILES`."""
    if weights is not None:
        values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return []
    n = min(
        MAX_QUANTILES,
        len(values) if weights is None else round(compute_effective_sample_size(weights)),
    )
    levels = (np.arange(n) + 0.5) / n
    return np.quantile(values, levels, weights=weights, method="inverted_cdf").tolist()


def _select_inputs(folds: Folds, rows: np.ndarray, magnitudes: np.ndarray) -> list[int]:
    """The `MAX_INPUTS` numeric or indicator inputs that covary most with the error magnitude."""
    columns = folds.layout.get_columns(InputRole.PLAIN, InputRole.NUMBER)
    if len(columns) > MAX_INPUTS:
        x, centred = folds.x[np.ix_(rows, columns)], np.float32(magnitudes - magnitudes.mean())
        covariances = np.maximum(np.abs(centred @ x), np.abs(centred @ np.abs(x)))
        columns = np.sort(columns[np.argsort(-covariances, kind="stable")[:MAX_INPUTS]])
    return columns.tolist()


def _cross_fit(features: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Each row's c·φ from a fit that excludes it, as for a new row."""
    log_scales, fold_indices = np.empty(len(y)), np.arange(len(y)) % CROSS_FIT_FOLDS
    for held_out in (fold_indices == fold for fold in range(min(CROSS_FIT_FOLDS, len(y)))):
        log_scales[held_out] = features[held_out] @ _fit_gamma_regression(
            features[~held_out], y[~held_out], penalties
        )
    return log_scales


def _fit_gamma_regression(features: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Fisher scoring for E[y] = exp(c·φ), whose information ΦᵀΦ is the same at every step."""
    inverse = np.linalg.inv(features.T @ features + np.diag(penalties))
    c = inverse @ (np.log(y) @ features)
    for _ in range(ITERATIONS):
        ratios = np.minimum(y * np.exp(-features @ c), MAX_ERROR_RATIO)
        c += 0.5 * inverse @ ((ratios - 1) @ features - penalties * c)
    return c


@dataclass(frozen=True)
class Calibration:
    """A model of format 1 has the defaults."""

    decision: Decision = field(default_factory=Decision)
    positives: list[float] | None = None  # binary only: the positive rows' probabilities
    conformal: Conformal | None = None  # regression only

    @classmethod
    def fit(cls, out_of_fold: np.ndarray, dataset: Dataset) -> Self:
        """`out_of_fold` predicts `dataset.folds.validation_rows`, in the target's units."""
        folds, positive = dataset.folds, dataset.positive
        if not dataset.classes:
            return cls(conformal=Conformal.fit(folds, out_of_fold))
        decision = fit_decision(out_of_fold, dataset)
        if positive is None:
            return cls(decision)
        is_positive = folds.y[folds.validation_rows] == positive
        weights = folds.get_weights(folds.validation_rows[is_positive])
        return cls(decision, compress_to_quantiles(out_of_fold[is_positive, positive], weights))


def fit_decision(out_of_fold: np.ndarray, dataset: Dataset) -> Decision:
    """The decision rule that optimizes the dataset's metric."""
    folds, metric = dataset.folds, METRICS[dataset.metric].with_decision(Decision(dataset.positive))
    rows = folds.validation_rows
    return metric.fit_decision(out_of_fold, folds.y[rows], folds.get_weights(rows))
