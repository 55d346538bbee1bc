"""Retraining a model's members so that every row of a dataset is trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpsearch.data.dataset import Dataset
from hpsearch.exceptions import HpsearchError
from hpsearch.metrics import METRICS, Decision
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.predictor import Predictor
from hpsearch.nn.training import FitStatus, fit
from hpsearch.problems.tabular.ensemble import Member, build_ensemble
from hpsearch.problems.tabular.model import Model

MONITORED_ROWS = 1000  # training needs validation rows, if only to detect divergence


@dataclass(frozen=True)
class TrainingConfig:
    """A `Member` without its trained parameters."""

    hyperparameters: Hyperparameters
    epochs: int
    weight: float

    def shorten_to(self, epochs: int) -> TrainingConfig:
        """Compress the learning rate schedule into `epochs`, and keep the last epoch."""
        steps = math.ceil(self.hyperparameters.steps * epochs / self.epochs)
        return TrainingConfig(
            replace(self.hyperparameters, steps=steps, best_epoch=False), epochs, self.weight
        )


def get_training_configs(
    members: Sequence[Member], epochs: int | None = None
) -> list[TrainingConfig]:
    """A model of format 1 is one configuration with a member per fold, and needs `epochs`."""
    if members[0].epochs is None:
        assert epochs
        return [TrainingConfig(members[0].predictor.architecture.hyper, epochs, 1.0)]
    return [
        TrainingConfig(member.predictor.architecture.hyper, member.epochs or 1, member.weight)
        for member in members
    ]


def is_every_row_trained(folds: Folds) -> bool:
    """False with one fold or a time split, where some rows are used only for validation."""
    return len(np.unique(np.concatenate(folds.train))) == len(folds.y)


def retrain_model(configs: Sequence[TrainingConfig], dataset: Dataset, seed: int) -> Model:
    """If the folds leave rows out of training, they are used to find each member's best epoch, the
    threshold and the intervals. One network per member is then trained on all rows."""
    folds = dataset.folds
    metric = METRICS[dataset.metric].with_decision(Decision(dataset.positive))

    def train_member(
        config: TrainingConfig, index: int, training_folds: Folds
    ) -> tuple[Member, int]:
        fit_result = fit(
            training_folds,
            config.hyperparameters,
            epochs=config.epochs,
            metric=metric,
            seed=(seed, index),
        )
        if fit_result.status is not FitStatus.COMPLETE:
            raise HpsearchError("Retraining diverged on this data; run a new search on it.")
        fitted = fit_result.learner.predictor
        predictor = Predictor.from_state(fitted.architecture, fitted.get_state())
        member = Member(dataset.encoding, predictor, config.epochs, config.weight)
        return member, fit_result.selected_epoch + 1

    members, best_epochs = zip(
        *(train_member(config, i, folds) for i, config in enumerate(configs))
    )
    ensemble = build_ensemble(members, folds)
    model = Model.from_ensemble(ensemble, ensemble.predict_out_of_fold(folds), dataset)
    if is_every_row_trained(folds):
        return model
    rows = np.arange(len(folds.y))
    full_fold = replace(folds, train=[rows], validation=[rows[:MONITORED_ROWS]])
    final_members = []
    for index, (config, epochs) in enumerate(zip(configs, best_epochs)):
        predictor = train_member(config.shorten_to(epochs), index, full_fold)[0].predictor
        # Store the original hyperparameters, or each further refit would train for fewer steps.
        architecture = replace(predictor.architecture, hyper=config.hyperparameters)
        final_members.append(
            replace(members[index], predictor=replace(predictor, architecture=architecture))
        )
    return replace(model, ensemble=build_ensemble(final_members, folds))
