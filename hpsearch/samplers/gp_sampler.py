"""The Gaussian process sampler."""

import zlib
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch._utils.blas import limit_blas_threads
from hpsearch.samplers.acquisition import Acquisition, maximize
from hpsearch.samplers.encoding import Axis
from hpsearch.samplers.forecast import compute_squared_distances
from hpsearch.samplers.history import History, infer_search_space

MAX_RUNNING = 100  # the latest ones are modeled
MAX_CHOICE_ATTEMPTS, RETRY_DELAY = 3, 8
DESIGN_CANDIDATES = 30
DESIGN_MARGIN = 0.05  # of each range, which the startup trials avoid
MIN_SQUARED_DISTANCE = 1e-10  # a nearer point is a duplicate


class GPSampler(optuna.samplers.BaseSampler):
    """Bayesian optimization with a Gaussian process, on NumPy and SciPy.

    It learns which parameters are conditional, forecasts the final values of pruned trials from
    their curves, avoids failed and infeasible regions, and keeps away from running trials. A
    proposal depends only on `seed`, the trial's number and the study's trials.

    Args:
        seed: the random seed. The default, None, draws one.
        n_startup_trials: how many trials fill the space before the model is used. Default 3.
        cost_aware: maximize the expected improvement per second of a trial's predicted duration.
            Results then depend on timing. Default False.

    Raises:
        ValueError: on sampling, if the study has several objectives.
    """

    def __init__(
        self, *, seed: int | None = None, n_startup_trials: int = 3, cost_aware: bool = False
    ) -> None:
        self._entropy = np.random.SeedSequence(seed).generate_state(2).tolist()
        self._startup_count, self._is_cost_aware = n_startup_trials, cost_aware

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return infer_search_space(
            [t for t in study.get_trials(deepcopy=False) if t.number != trial.number]
        )

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """The center of each range in the first trial, and otherwise a random value."""
        axis, name_hash = Axis(param_distribution), zlib.crc32(ascii(param_name).encode())
        rng = np.random.default_rng([*self._entropy, trial.number, name_hash])
        return axis.decode(rng.random() if trial.number or axis.is_categorical else 0.5)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """A value for every parameter, also for those that are predicted to be inactive."""
        if not search_space:
            return {}
        with limit_blas_threads():  # faster on small matrices, and the same on any machine size
            history, rng = (
                History(study, search_space),
                np.random.default_rng([*self._entropy, trial.number]),
            )
            others = study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
            running = [t.params for t in others if t.params and t.number != trial.number]
            points = self._rank_points(history, running[-MAX_RUNNING:], trial.number, rng)
            return _select_untried(points, history)

    def _rank_points(
        self, history: History, running: list[dict[str, Any]], number: int, rng: np.random.Generator
    ) -> np.ndarray:
        encoder = history.encoder
        if (retry := _find_point_to_retry(history, number)) is not None:
            return np.where(
                np.isnan(retry) | ~encoder.is_categorical, rng.random(len(retry)), retry
            )[None]
        encoder.infer_conditions(history.trials, history.points)
        running_points = encoder.snap_points(encoder.encode_params(running))
        tried = encoder.compute_features(np.vstack([history.points, running_points])).coordinates
        losses = history.losses[history.is_complete]

        if len(history.trials) < self._startup_count or len(np.unique(losses)) < 2:
            points = rng.random((DESIGN_CANDIDATES, len(encoder.axes)))
            if not len(tried):
                return np.where(encoder.is_categorical, points, 0.5)
            points = np.where(
                encoder.is_categorical, points, DESIGN_MARGIN + (1 - 2 * DESIGN_MARGIN) * points
            )
            # Trying another choice matters more than moving along a range.
            weights = np.where(encoder.is_categorical, 2, 1)[encoder.coordinate_owners]
            coordinates = encoder.compute_features(encoder.snap_points(points)).coordinates
            distances = compute_squared_distances(coordinates * weights, tried * weights).min(
                axis=1
            )
            return points[np.argsort(-distances, kind="stable")]

        acquisition = Acquisition(history, running_points, number, uses_cost=self._is_cost_aware)

        def evaluate_points(points: np.ndarray) -> np.ndarray:
            features = encoder.compute_features(encoder.snap_points(points))
            distances = compute_squared_distances(features.coordinates, tried).min(axis=1)
            return np.where(
                distances < MIN_SQUARED_DISTANCE, -np.inf, acquisition.evaluate(features)
            )

        return maximize(evaluate_points, acquisition.starts, encoder.is_categorical, rng)


def _find_point_to_retry(history: History, number: int) -> np.ndarray | None:
    """That of a choice whose few trials all ended early, and so may have hidden its parameters."""
    is_continuous = np.array([not axis.step for axis in history.encoder.axes.values()])
    has_reports = np.array([bool(trial.intermediate_values) for trial in history.trials], bool)
    is_explored = history.is_complete | (
        has_reports & ~np.isnan(history.points[:, is_continuous]).all(axis=1)
    )
    for column in history.points[:, history.encoder.is_categorical].T:
        for choice in np.setdiff1d(column[~np.isnan(column)], column[is_explored]):
            rows = np.flatnonzero(column == choice)
            # At intervals, so that concurrent trials do not all retry it.
            delay = number - history.trials[rows[-1]].number
            is_due = delay % (RETRY_DELAY * len(rows)) == 0
            if is_due and len(rows) < MAX_CHOICE_ATTEMPTS:
                return history.points[rows[-1]]
    return None


def _select_untried(points: np.ndarray, history: History) -> dict[str, Any]:
    """The model may have seen only a sample of the trials. If all are duplicates, the first."""
    encoder = history.encoder
    if len(history.trials) < len(history.all_trials) and all(a.step for a in encoder.axes.values()):
        tried = {tuple(map(trial.params.get, encoder.axes)) for trial in history.all_trials}
        for point, snapped in zip(points, encoder.snap_points(points)):
            params = encoder.decode_point(point)
            active = (None if np.isnan(x) else value for value, x in zip(params.values(), snapped))
            if tuple(active) not in tried:
                return params
    return encoder.decode_point(points[0])
