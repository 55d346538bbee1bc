"""Scores, decisions and curves, against scikit-learn."""

import numpy as np
import pytest
from scipy import special
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from hpsearch.metrics import ALL_METRICS, METRICS, Decision, summaries
from hpsearch.metrics.decision import ThresholdCounts, find_threshold_for_recall
from hpsearch.metrics.metric import ProportionMetric
from hpsearch.metrics.summaries import compute_standard_scores


def make_classification(seed, priors, rows=300):
    """Return true probabilities with ties, classes, and weights (some 0; None for even seeds)."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(priors), rows, p=priors)
    logits = rng.normal(size=(rows, len(priors))) + 1.5 * np.eye(len(priors))[y]
    probabilities = special.softmax(np.log(priors) + 1.5 * logits.round(), axis=1).round(12)
    return probabilities, y, rng.integers(4, size=rows) * 0.7 if seed % 2 else None


def check_and_get_values(scores):
    assert all(s.interval[0] <= s.value <= s.interval[1] for s in scores.values())
    return {name: score.value for name, score in scores.items()}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("positive", [0, 1])
def test_binary_scores(seed, positive):
    p, y, weights = make_classification(seed, [0.8, 0.2])
    truth, selected, w = y == positive, p[:, positive] >= 0.3, {"sample_weight": weights}
    expected = {
        "accuracy": sk.accuracy_score(truth, selected, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, selected, **w),
        "f1": sk.f1_score(truth, selected, **w),
        "precision": sk.precision_score(truth, selected, **w),
        "recall": sk.recall_score(truth, selected, **w),
        "roc_auc": sk.roc_auc_score(truth, p[:, positive], **w),
        "average_precision": sk.average_precision_score(truth, p[:, positive], **w),
        "log_loss": sk.log_loss(y, p, **w),
    }
    scores = compute_standard_scores("f1", p, y, Decision(positive, 0.3), weights)
    assert check_and_get_values(scores) == pytest.approx(expected) and next(iter(scores)) == "f1"


@pytest.mark.parametrize("seed", range(4))
def test_multiclass_scores_are_macro_averages(seed):
    p, y, weights = make_classification(seed, [0.6, 0.3, 0.1])
    selected, w = p.argmax(axis=1), {"sample_weight": weights}
    expected = {
        "accuracy": sk.accuracy_score(y, selected, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, selected, **w),
        "f1": sk.f1_score(y, selected, average="macro", **w),
        "roc_auc": sk.roc_auc_score(y, p, multi_class="ovr", **w),
        "average_precision": sk.average_precision_score(np.eye(3)[y], p, **w),
        "log_loss": sk.log_loss(y, p, **w),
    }
    assert check_and_get_values(
        compute_standard_scores("log_loss", p, y, Decision(), weights)
    ) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_regression_scores(seed):
    rng = np.random.default_rng(seed)
    y = rng.lognormal(size=200)
    p = y + rng.normal(size=200)
    w = {"sample_weight": rng.random(200) if seed % 2 else None}
    expected = {
        "r2": sk.r2_score(y, p, **w),
        "rmse": sk.root_mean_squared_error(y, p, **w),
        "mae": sk.mean_absolute_error(y, p, **w),
        "rmsle": sk.root_mean_squared_log_error(y, p.clip(0), **w),
    }
    scores = compute_standard_scores("r2", p[:, None], y, Decision(), w["sample_weight"])
    assert check_and_get_values(scores) == pytest.approx(expected)
    assert "rmsle" not in compute_standard_scores("r2", p[:, None], y - 1, Decision())


@pytest.mark.parametrize("priors", [[0.7, 0.3], [0.5, 0.3, 0.2]])
@pytest.mark.parametrize(
    "name", [n for n, m in ALL_METRICS.items() if isinstance(m, ProportionMetric)]
)
def test_a_rows_influence_agrees_with_finite_differences(name, priors):
    (p, y, _), metric = make_classification(0, priors, 40), ALL_METRICS[name]
    weights = np.random.default_rng(0).uniform(0.5, 2, 40)
    score = metric.score(p, y, weights)
    numeric = [(metric.score(p, y, weights + step) - score) / 1e-6 for step in 1e-6 * np.eye(40)]
    assert metric.compute_gradient(p, y, weights) == pytest.approx(numeric, abs=1e-6)
    assert np.average(metric.compute_row_losses(p, y, weights), weights=weights) == pytest.approx(
        1 - score
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["balanced_accuracy", "f1"])
def test_selected_threshold_is_optimal(name, seed):
    p, y, weights = make_classification(seed, [0.1, 0.9])

    def score_at(threshold):
        return METRICS[name].with_decision(Decision(0, threshold)).score(p, y, weights)

    best = max(map(score_at, p[:, 0]))
    selected = ThresholdCounts.from_probabilities(p, y, 0, weights).find_best_threshold(
        METRICS[name].score_thresholds
    )
    assert score_at(selected) == pytest.approx(best)
    validation_value = (
        METRICS[name].with_decision(Decision(0)).compute_validation_score(p, y, weights)
    )
    assert validation_value == pytest.approx(best)


def test_threshold_separates_adjacent_float32_values():
    high = np.float32([np.nextafter(np.float32(0.25), 1), 0.25])
    assert METRICS["f1"].compute_validation_score(np.c_[1 - high, high], np.array([1, 0])) == 1


@pytest.mark.parametrize("priors", [[0.98, 0.02], [0.9, 0.08, 0.02]])
def test_balanced_accuracy_decision_generalizes(priors):
    metric, new = METRICS["balanced_accuracy"], make_classification(2, priors, 20_000)
    tuned = metric.with_decision(metric.fit_decision(*make_classification(0, priors, 5000)))
    assert tuned.score(*new) > metric.score(*new) + 0.1


def test_recall_threshold_achieves_expected_recall():
    rng, recalls = np.random.default_rng(0), []
    for _ in range(500):
        p = rng.random(19)  # a fraction 1 − t of new positive rows exceeds t
        recalls.append(1 - find_threshold_for_recall(p, 0.8))
    assert np.mean(recalls) == pytest.approx(0.8, abs=0.012)
    assert find_threshold_for_recall(p, 1.0) == p.min()


def test_curves():
    p, y, weights = make_classification(1, [0.8, 0.2], 2000)
    curve = summaries.compute_precision_recall(p, y, 1, weights)
    precision, recall, thresholds = sk.precision_recall_curve(y, p[:, 1], sample_weight=weights)
    indices = np.searchsorted(thresholds, curve.thresholds)
    assert curve.precision == pytest.approx(precision[indices]) and curve.recall[-1] == 1
    assert curve.recall == pytest.approx(recall[indices])
    observed, predicted = calibration_curve(y, p[:, 1], n_bins=10)
    bins = summaries.compute_calibration(p, y, 1)
    assert [b.observed for b in bins] == pytest.approx(observed)
    assert [b.predicted for b in bins] == pytest.approx(predicted)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [[0], [1], [0, 0, 0], [1, 1, 0], [2, 1, 0], [2, 2]])
@pytest.mark.parametrize("blocked", [False, True])
def test_few_rows_one_class_and_unseen_classes_give_finite_scores(y, blocked):
    y = np.array(y)
    p = np.tile([0.25, 0.75, 1e-7], (len(y), 1))
    blocks = np.arange(len(y)) % 2 if blocked and len(y) > 1 else None
    for name, metric in METRICS.items():
        arguments = (p, y) if metric.task == "classification" else (p[:, :1], y.astype(float))
        scores = compute_standard_scores(name, *arguments, Decision(1), None, blocks)
        assert np.isfinite([[s.value, *s.interval] for s in scores.values()]).all()
        assert check_and_get_values(scores)
