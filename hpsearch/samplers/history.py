"""A study's finished trials as arrays, for the sampler's and the pruner's models."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.samplers import forecast
from hpsearch.samplers.encoding import Encoder
from hpsearch.samplers.forecast import Calibration, Curve, LossWarp, StepModel

MAX_TRIALS = 300  # that are modeled; the time grows with the cube of their number
MAX_CURVES = 60  # that a forecast is fitted on
MAX_PARAMETERS = 200
MAX_FORECAST_STEPS = 16
MAX_LOSS = 1e150  # differences and squares of larger ones overflow


def infer_search_space(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """All parameters of recent trials in order of declaration, each with its widest range."""
    space: dict[str, BaseDistribution] = {}
    for trial in trials[-MAX_TRIALS:]:
        for name, distribution in trial.distributions.items():
            if _get_width(distribution) > _get_width(space.setdefault(name, distribution)):
                space[name] = distribution
    return {name: distribution for name, distribution in space.items() if not distribution.single()}


def _get_width(distribution: BaseDistribution) -> float:
    attributes = vars(distribution)
    is_categorical = isinstance(distribution, CategoricalDistribution)
    return len(attributes["choices"]) if is_categorical else attributes["high"] - attributes["low"]


class History:
    """The best and the latest trials, and an even sample of the rest.

    Attributes:
        losses: of complete trials, whichever the study's direction, and NaN for the others.
        points: the trials' parameters in the unit cube of `encoder`.
    """

    def __init__(self, study: optuna.Study, space: Mapping[str, BaseDistribution]) -> None:
        if len(study.directions) > 1:
            raise ValueError("GPSampler and PredictivePruner take a study with one objective.")
        self.sign = 1 if study.direction is optuna.study.StudyDirection.MINIMIZE else -1
        states = TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL
        self.all_trials = trials = study.get_trials(deepcopy=False, states=states)
        values = [t.values[0] if t.state is TrialState.COMPLETE else math.nan for t in trials]
        losses = (self.sign * np.array(values, float)).clip(-MAX_LOSS, MAX_LOSS)
        rows = _select_rows(losses, MAX_TRIALS)
        self.trials, self.losses = [trials[row] for row in rows], losses[rows]
        counts = Counter(name for trial in self.trials for name in trial.params)
        frequent = set(sorted(space, key=lambda name: -counts[name])[:MAX_PARAMETERS])
        self.encoder = Encoder({name: space[name] for name in space if name in frequent})
        self.points = self.encoder.encode_params([trial.params for trial in self.trials])
        self.features = self.encoder.compute_features(self.points)
        self.is_complete = ~np.isnan(self.losses)
        self.is_feasible = np.array(
            [all(value <= 0 for value in trial.constraints.values()) for trial in self.trials], bool
        )
        self.is_ranked = self.is_complete & self.is_feasible

    @cached_property
    def warp(self) -> LossWarp:
        return LossWarp.fit(self.losses[self.is_complete])

    @cached_property
    def curves(self) -> dict[int, Curve]:
        """Those of the complete trials that forecasts are fitted on, by row."""
        has_curve = np.array([bool(trial.intermediate_values) for trial in self.trials], bool)
        rows = np.flatnonzero(self.is_complete & has_curve)
        return {
            row: self.get_curve(row) for row in rows[_select_rows(self.losses[rows], MAX_CURVES)]
        }

    @cached_property
    def calibration(self) -> Calibration | None:
        if not self.curves:
            return None
        losses = self.losses[list(self.curves)]
        return Calibration.fit(list(self.curves.values()), losses, self.warp, self.sign)

    def get_curve(self, row: int) -> Curve:
        return Curve.from_reports(self.trials[row].intermediate_values)

    def scale_coordinates(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates / (forecast.LENGTH_SCALE * math.sqrt(max(1, len(self.encoder.axes))))

    def fit_step_model(self, step: float) -> StepModel | None:
        """From the complete trials that reached `step`. None if there is none."""
        rows = [row for row, curve in self.curves.items() if curve.steps[-1] >= step]
        if not rows or not self.calibration:
            return None
        x = self.scale_coordinates(self.features.coordinates[rows])
        curves, finals = [self.curves[row] for row in rows], self.warp.apply(self.losses[rows])
        return StepModel(step, self.calibration, curves, x, finals)

    def estimate_final_losses(self) -> tuple[np.ndarray, np.ndarray]:
        """Warped, with their variances. Forecast for pruned trials, and NaN for failed ones."""
        means = np.where(self.is_complete, self.warp.apply(self.losses), math.nan)
        variances = np.zeros(len(means))
        last_steps = np.array([_get_pruned_step(trial) for trial in self.trials], float)
        steps = np.unique(last_steps[last_steps >= 0])
        # A trial that was pruned between two of these steps is forecast from the earlier one.
        for step in steps[:: -(-len(steps) // MAX_FORECAST_STEPS) or 1][::-1]:
            rows = np.flatnonzero((last_steps >= step) & np.isnan(means))
            if len(rows) and (model := self.fit_step_model(step)):
                x = self.scale_coordinates(self.features.coordinates[rows])
                locations, scales = model.predict(list(map(self.get_curve, rows.tolist())), x)
                # It was pruned as unlikely to be the best, so it must not look like that.
                means[rows], variances[rows] = np.maximum(locations, scales / 2), np.square(scales)
        return means, variances


def _get_pruned_step(trial: FrozenTrial) -> int:
    """-1 unless it was pruned at a finite value."""
    step = trial.last_step if trial.state is TrialState.PRUNED else None
    return step if step is not None and math.isfinite(trial.intermediate_values[step]) else -1


def _select_rows(losses: np.ndarray, count: int) -> np.ndarray:
    rows = np.arange(len(losses))
    if len(rows) <= count:
        return rows
    kept = np.union1d(np.argsort(losses, kind="stable")[: count // 3], rows[-(count // 3) :])
    others = np.setdiff1d(rows, kept)
    return np.union1d(kept, others[np.linspace(0, len(others) - 1, count - len(kept)).astype(int)])
