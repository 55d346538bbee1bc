"""Classifies a trial's outcome from its learning curves and one forward pass."""

from enum import StrEnum

from hpsearch.nn.activations import Activation
from hpsearch.nn.learner import Learner
from hpsearch.nn.training import FitResult, FitStatus

PROBE_ROWS = 64
INACTIVE_THRESHOLD = 0.75


class Diagnosis(StrEnum):
    """The values are stored, and shown on the leaderboard."""

    HEALTHY = "healthy"
    STILL_IMPROVING = "still improving"
    OVERFITTING = "overfitting"
    BARELY_MOVED = "barely moved"
    UNSTABLE = "unstable"
    DEAD_UNITS = "dead units"
    SATURATED_UNITS = "saturated units"
    DIVERGED = "diverged"
    STOPPED_EARLY = "stopped early"  # too few epochs to classify
    FAILED = "failed"


def diagnose(fit: FitResult) -> Diagnosis:
    if fit.status is not FitStatus.COMPLETE:
        return Diagnosis.DIVERGED if fit.status is FitStatus.DIVERGED else Diagnosis.STOPPED_EARLY
    learner = fit.learner
    # Epochs after the selected one are ignored. Losses are relative to the constant baseline's.
    baseline = learner.folds.score_constant_baseline(learner.metric, validation=False).loss
    train = fit.final_train_scores.loss
    validation = [scores.loss for scores in fit.validation[: fit.selected_epoch + 1]]
    if train > 0.5 * baseline and (diagnosis := _detect_inactive_units(learner)):
        return diagnosis
    if (
        train
        > 1.5 * min(scores.loss for scores in fit.train[: fit.selected_epoch + 1]) + 0.25 * baseline
    ):
        return Diagnosis.UNSTABLE
    if train > 0.9 * baseline:
        return Diagnosis.BARELY_MOVED
    if validation[-1] > max(1.1 * min(validation) + 0.02 * baseline, train):
        return Diagnosis.OVERFITTING
    last_fifth = validation[-max(2, len(validation) // 5 + 1) :]
    if len(validation) == learner.epochs and last_fifth[0] - last_fifth[-1] > 0.02 * baseline:
        return Diagnosis.STILL_IMPROVING
    return Diagnosis.HEALTHY


def _detect_inactive_units(learner: Learner) -> Diagnosis | None:
    """Return a diagnosis if most of a layer in the first fold's network passes no gradient."""
    rows = learner.folds.train[0]
    x = learner.inputs[None, rows[:: max(1, len(rows) // PROBE_ROWS)]]
    for layer in learner.network.layers:
        x = layer.forward(x, False)
        if (
            isinstance(layer, Activation)
            and layer.compute_inactive_fraction(x[0]) >= INACTIVE_THRESHOLD
        ):
            return Diagnosis.SATURATED_UNITS if layer.saturates else Diagnosis.DEAD_UNITS
    return None
