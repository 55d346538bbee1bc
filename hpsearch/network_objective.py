"""The network as an objective for a plain Optuna study."""

import math
import os
from typing import Any

import optuna

from hpsearch._utils.blas import limit_blas_threads
from hpsearch.config.settings import make_settings
from hpsearch.exceptions import InputError
from hpsearch.problems.tabular.problem import TrainingDetails
from hpsearch.problems.tabular.setup import create_table_setup
from hpsearch.search.distributions import suggest_params
from hpsearch.search.trial import TrialState


class Objective:
    """An Optuna objective that trains on the same training and validation rows as `tune`.

    A call returns the validation score in the study's direction: a study that minimizes, Optuna's
    default, gets 1 − accuracy or 1 − R². A pruned or diverged trial raises `optuna.TrialPruned`.

    Args:
        data, target: as in `tune`, with the same defaults
        study: a study file or preset, as in `tune`
        options: further data and study arguments of `tune`

    Raises:
        InputError: for invalid data or options, including `objective` and `command`
    """

    def __init__(
        self,
        data: Any = None,
        target: Any = None,
        *,
        study: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        settings = make_settings(study, options | {"data": data, "target": target})
        if not settings.training:
            raise InputError("Objective does not accept objective or command; pass them to tune.")
        setup = create_table_setup(
            settings.data, settings.training, settings.parameters, settings.try_first
        )
        self.problem, self.space, self.seed = setup.problem, setup.space, settings.search.seed
        self.direction: str = self.problem.description.direction.value

    def __call__(self, trial: optuna.Trial) -> float:
        study = getattr(trial, "study", None)  # a FixedTrial has none
        is_reversed = study is not None and study.direction.name.lower() != self.direction

        def orient_score(score: float) -> float:
            if not is_reversed:
                return score
            return 1 - score if self.direction == "maximize" else -score

        def should_prune(curve: list[float]) -> bool:
            trial.report(orient_score(curve[-1]), len(curve) - 1)
            return trial.should_prune()

        params = suggest_params(trial, self.space) | self.space.fixed
        with limit_blas_threads():
            result, _ = self.problem.train(params, (self.seed, trial.number), should_prune)
        trial.set_user_attr("diagnosis", TrainingDetails.from_result(result).diagnosis.value)
        if result.state is TrialState.DIVERGED:  # pruned, because TPE ignores failed trials
            trial.report(math.nan, len(result.curve))
        if not result.is_complete:
            raise optuna.TrialPruned
        trial.report(orient_score(result.score), len(result.curve) - 1)
        return orient_score(result.score)
