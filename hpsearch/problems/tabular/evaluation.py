"""Evaluation of the saved model on the test rows, which influence no selection."""

from contextlib import suppress

import numpy as np

from hpsearch.data.dataset import Dataset
from hpsearch.exceptions import InputError
from hpsearch.metrics import METRICS, Decision, summaries
from hpsearch.metrics.intervals import assign_blocks
from hpsearch.metrics.metric import compute_weighted_mean
from hpsearch.metrics.summaries import compute_standard_scores
from hpsearch.problems.tabular.calibration import fit_decision
from hpsearch.problems.tabular.ensemble import Member, build_ensemble
from hpsearch.problems.tabular.model import Model
from hpsearch.problems.tabular.records import INTERVAL_LEVEL, Evaluation
from hpsearch.search.trial import TrialId

MAX_RESIDUALS = 2000
UNSEEN_CLASS_PROBABILITY = 1e-7  # keeps the log loss finite

Baseline = tuple[np.ndarray, Decision]  # test predictions and decision rule


def evaluate_model(
    model: Model,
    outputs: np.ndarray,
    dataset: Dataset,
    *,
    winner: Member,
    linear: Member | None,
    trial: TrialId,
    checksum: str,
) -> Evaluation:
    """`outputs` are the model's test predictions. Those of the baselines are computed one at a
    time, because each array is large with many classes."""
    y, weights, positive = dataset.test_y, dataset.test_weights, dataset.positive
    blocks, decision = assign_blocks(dataset.test_groups, dataset.test_order), model.get_decision()
    metric, predictions = METRICS[dataset.metric], _pad_unseen_class(outputs, dataset)
    # A model can rank a rare class well yet never predict it, so the significance test uses loss.
    test_metric = METRICS["log_loss"] if dataset.classes else metric

    def score_baseline(
        baseline_outputs: np.ndarray, baseline_decision: Decision
    ) -> tuple[float, float]:
        p_value = test_metric.compute_p_value(predictions, baseline_outputs, y, weights, blocks)
        return metric.with_decision(baseline_decision).score(baseline_outputs, y, weights), p_value

    baseline_results = {"trivial": score_baseline(*_predict_trivial(dataset))}
    if linear:
        baseline_results["linear"] = score_baseline(*_predict_member(linear, dataset, decision))
    confusion, residuals, calibration, precision_recall = [], None, [], None
    trivial_accuracy = coverage = None
    if dataset.classes:
        trivial_accuracy = compute_weighted_mean(
            y == dataset.folds.constant_predictions[0].argmax(), weights
        )
        pairs, rows = np.unique(
            [y, decision.predict_classes(predictions)], axis=1, return_counts=True
        )
        confusion = np.vstack([pairs, rows]).T.tolist()
        calibration = summaries.compute_calibration(predictions, y, positive, weights)
    else:
        step = -(-len(y) // MAX_RESIDUALS)
        residuals = predictions[::step, 0].tolist(), y[::step].tolist()
        with suppress(InputError):  # too few validation rows for an interval
            lower, upper = model.compute_bounds(dataset.test_values, outputs, INTERVAL_LEVEL).T
            coverage = compute_weighted_mean((lower <= y) & (y <= upper), weights)
    if positive is not None:
        precision_recall = summaries.compute_precision_recall(predictions, y, positive, weights)
    scores = compute_standard_scores(dataset.metric, predictions, y, decision, weights, blocks)
    test, members = scores[dataset.metric], model.ensemble.members
    is_winner = len(members) == 1 and members[0] is winner
    return Evaluation(
        trial=trial,
        model=checksum,
        test=test.value,
        test_interval=test.interval,
        baselines={"linear": None} | {name: score for name, (score, _) in baseline_results.items()},
        p_values={name: p_value for name, (_, p_value) in baseline_results.items()},
        confusion=confusion,
        residuals=residuals,
        scores=scores,
        single_test=test.value
        if is_winner
        else score_baseline(*_predict_member(winner, dataset, decision))[0],
        trivial_accuracy=trivial_accuracy,
        interval_coverage=coverage,
        decision=decision,
        precision_recall=precision_recall,
        calibration=calibration,
    )


def _predict_trivial(dataset: Dataset) -> Baseline:
    folds = dataset.folds
    constant = folds.to_original_units(folds.constant_predictions[:1])
    decision = fit_decision(
        np.broadcast_to(constant, (len(folds.validation_rows), folds.outputs)), dataset
    )
    constant = _pad_unseen_class(constant, dataset)
    return np.broadcast_to(constant, (len(dataset.test_y), constant.shape[1])), decision


def _predict_member(member: Member, dataset: Dataset, decision: Decision) -> Baseline:
    """If the model has a fitted threshold, one is fitted for `member` too."""
    ensemble = build_ensemble([member], dataset.folds)
    if decision.threshold is not None:
        decision = fit_decision(ensemble.predict_out_of_fold(dataset.folds), dataset)
    return _pad_unseen_class(ensemble.predict(dataset.test_values), dataset), decision


def _pad_unseen_class(outputs: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Test rows of a class that is absent from the training data count as errors."""
    if not dataset.classes or dataset.test_y.max() < len(dataset.classes):
        return outputs
    return np.pad(outputs, [(0, 0), (0, 1)], constant_values=UNSEEN_CLASS_PROBABILITY)
