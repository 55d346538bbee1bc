"""The training loop. The search, the baselines and the experiments all call `fit`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property

import numpy as np

from hpsearch.metrics import Metric
from hpsearch.nn.folds import Folds, Scores
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.learner import Learner

# With `best_epoch`, training stops once this fraction of the epochs has passed since the best one,
# and the validation loss has risen by this ratio.
EARLY_STOPPING_FRACTION, EARLY_STOPPING_LOSS_RATIO = 0.25, 1.02


class FitStatus(StrEnum):
    COMPLETE = auto()
    PRUNED = auto()
    DIVERGED = auto()


@dataclass
class FitResult:
    """A stack of networks, one per fold, and its curves over the rows of all folds."""

    learner: Learner
    status: FitStatus = FitStatus.COMPLETE
    train: list[Scores] = field(default_factory=list)
    validation: list[Scores] = field(default_factory=list)
    selected_epoch: int = 0  # zero-based epoch whose weights a complete fit has

    @property
    def result(self) -> Scores:
        return self.validation[-1 if self.status is FitStatus.PRUNED else self.selected_epoch]

    @cached_property
    def final_train_scores(self) -> Scores:
        return self.learner.score_training_rows()

    def has_overfitted(self) -> bool:
        stalled = (
            len(self.validation) - 1 - self.selected_epoch
            >= EARLY_STOPPING_FRACTION * self.learner.epochs
        )
        return stalled and self.validation[-1].loss > EARLY_STOPPING_LOSS_RATIO * self.result.loss


def fit(
    folds: Folds,
    hyper: Hyperparameters,
    *,
    epochs: int,
    metric: Metric,
    seed: Sequence[int],
    should_stop: Callable[[FitResult], bool] = lambda progress: False,
) -> FitResult:
    """Train the folds as one stack. `should_stop` is called after every epoch but the last."""
    trained = FitResult(Learner(folds, hyper, epochs, metric, np.random.default_rng([*seed, 0])))
    with np.errstate(all="ignore"):  # divergence is detected from non-finite values
        trained.status = _run_epochs(trained, should_stop)
    return trained


def _run_epochs(trained: FitResult, should_stop: Callable[[FitResult], bool]) -> FitStatus:
    learner, weights = trained.learner, None
    folds, hyper = learner.folds, learner.hyper
    for epoch in range(learner.epochs):
        train, is_last = learner.train_epoch(epoch), epoch + 1 == learner.epochs
        with learner.use_averaged_weights():
            predictions = learner.predict_out_of_fold()
            validation = folds.compute_scores(predictions, folds.validation_rows, learner.metric)
            if not math.isfinite(sum(train) + sum(validation)):
                return FitStatus.DIVERGED
            trained.train.append(train)
            trained.validation.append(validation)
            if not hyper.best_epoch or validation.loss <= trained.result.loss:
                trained.selected_epoch = epoch
                weights = learner.network.take_snapshot() if hyper.best_epoch or is_last else None
        if is_last or trained.has_overfitted():
            break
        if should_stop(trained):
            return FitStatus.PRUNED
    assert weights
    learner.network.restore(weights)
    return (
        FitStatus.COMPLETE if math.isfinite(sum(trained.final_train_scores)) else FitStatus.DIVERGED
    )
