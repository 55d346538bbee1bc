"""Summaries of a model's predictions: scores with intervals, and downsampled curves."""

from dataclasses import dataclass

import numpy as np

from hpsearch.metrics import ALL_METRICS, intervals
from hpsearch.metrics.decision import Decision, ThresholdCounts
from hpsearch.metrics.metric import Blocks, Weights, compute_weighted_mean, resolve_weights
from hpsearch.metrics.statistics import Interval

RECALL_STEP_COUNT, CALIBRATION_BIN_COUNT = 200, 10


@dataclass(frozen=True)
class PrecisionRecall:
    """Points in order of descending threshold."""

    thresholds: list[float]
    precision: list[float]
    recall: list[float]
    positive_share: float  # prevalence, the precision of a constant prediction


@dataclass(frozen=True)
class CalibrationBin:
    predicted: float  # the mean probability
    observed: float  # the observed frequency
    interval: Interval  # of `observed`
    rows: int


def compute_precision_recall(
    probabilities: np.ndarray, y: np.ndarray, positive: int, weights: Weights = None
) -> PrecisionRecall | None:
    """Return the precision-recall curve, or None if no row is positive."""
    counts = ThresholdCounts.from_probabilities(probabilities, y, positive, weights)
    if not counts.positives:
        return None
    recall_grid = np.linspace(0, 1, RECALL_STEP_COUNT + 1)[1:]
    selected = np.unique(np.searchsorted(counts.recall, recall_grid))
    points = (
        values[selected].tolist() for values in (counts.thresholds, counts.precision, counts.recall)
    )
    thresholds, precision, recall = points
    prevalence = counts.positives / (counts.positives + counts.negatives)
    return PrecisionRecall(thresholds, precision, recall, prevalence)


def compute_calibration(
    probabilities: np.ndarray, y: np.ndarray, positive: int | None, weights: Weights = None
) -> list[CalibrationBin]:
    """Bin the probability of class `positive` (if None, the top class) at equal widths."""
    weights = resolve_weights(weights, y)
    classes = probabilities.argmax(axis=1) if positive is None else np.full(len(y), positive)
    confidence, is_correct = probabilities[np.arange(len(y)), classes], classes == y
    bins = np.minimum(confidence * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    points = []
    for bin_index in np.flatnonzero(np.bincount(bins, weights)):
        rows = np.flatnonzero(bins == bin_index)
        predicted, observed = (
            compute_weighted_mean(values[rows], weights[rows])
            for values in (confidence, is_correct)
        )
        interval = intervals.compute_wilson_interval(
            observed, intervals.compute_effective_sample_size(weights[rows])
        )
        points.append(CalibrationBin(predicted, observed, interval, len(rows)))
    return points


MAX_RANKED_CLASSES = 100  # ranking sorts every row once for each class


@dataclass(frozen=True)
class Score:
    value: float
    interval: Interval


def compute_standard_scores(
    search_metric: str,
    predictions: np.ndarray,
    y: np.ndarray,
    decision: Decision,
    weights: Weights = None,
    blocks: Blocks = None,
) -> dict[str, Score]:
    """Return every applicable score by metric name, starting with `search_metric`."""
    scores = {}
    for name in dict.fromkeys(
        [search_metric, *_list_applicable_metrics(search_metric, predictions, y, decision, weights)]
    ):
        metric = ALL_METRICS[name].with_decision(decision)
        interval = metric.compute_interval(predictions, y, weights, blocks)
        scores[name] = Score(metric.score(predictions, y, weights), interval)
    return scores


def _list_applicable_metrics(
    search_metric: str, predictions: np.ndarray, y: np.ndarray, decision: Decision, weights: Weights
) -> list[str]:
    if ALL_METRICS[search_metric].task == "regression":
        return ["r2", "rmse", "mae", "rmsle"] if y.min() >= 0 else ["r2", "rmse", "mae"]
    names = ["accuracy", "balanced_accuracy", "f1"]
    if decision.get_positive_class(predictions) is not None:
        names += ["precision", "recall"]
    if 1 < np.count_nonzero(np.bincount(y, weights)) <= MAX_RANKED_CLASSES:
        names += ["roc_auc", "average_precision"]
    return [*names, "log_loss"]
