"""Forecasting a trial's final loss from its learning curve so far. It needs only NumPy.

At a given step, the change that is still to come is a Gaussian process over the complete trials
that passed that step. Its inputs are the parameters, the current loss and the recent improvement.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

WARP_QUANTILE = 0.4
MAX_WARPED_GAP = 1e4  # in units of the warp; any worse loss counts the same
# Prior variances, relative to that of the term in the parameters
TREND_VARIANCES = 1.5, 0.5, 0.5  # of the constant, the current loss and the recent improvement
NOISE_VARIANCE = 0.03
PERSISTENCE = 0.5  # the prior mean of the remaining change, as a fraction of the recent one
LENGTH_SCALE = 0.3  # times the square root of the number of parameters
PRIOR_COUNT, PRIOR_VARIANCE = 1.0, 0.2  # pseudo-observations of the overall variance


def compute_squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    squares = np.square(left).sum(axis=1)[:, None] + np.square(right).sum(axis=1)
    return np.maximum(squares - 2 * left @ right.T, 0)


def compute_matern(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The Matérn-5/2 correlation between rows, at a length scale of 1."""
    distances = np.sqrt(5 * compute_squared_distances(left, right))
    return (1 + distances * (1 + distances / 3)) * np.exp(-distances)


@dataclass(frozen=True)
class LossWarp:
    """Maps the best loss to 0. It is linear near that, and logarithmic for much worse losses."""

    best: float
    unit: float

    @classmethod
    def fit(cls, losses: np.ndarray) -> Self:
        best = float(losses.min())
        gaps = losses - best
        unit = float(np.quantile(gaps, WARP_QUANTILE)) or float(
            gaps[gaps > 0].min(initial=math.inf)
        )
        return cls(best, unit if unit < math.inf else 1.0)

    def apply(self, losses: np.ndarray) -> np.ndarray:
        """NaN counts as the worst loss."""
        with np.errstate(over="ignore"):
            gaps = np.nan_to_num((losses - self.best) / self.unit, nan=math.inf)
        return np.sign(gaps) * np.log1p(np.minimum(np.abs(gaps), MAX_WARPED_GAP))


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray  # ascending
    values: np.ndarray

    @classmethod
    def from_reports(cls, reports: Mapping[int, float]) -> Self:
        steps, values = np.fromiter(reports, float), np.fromiter(reports.values(), float)
        order = np.argsort(steps)
        return cls(steps[order], values[order])

    def summarize(self, step: float) -> np.ndarray:
        """The values at `step` and halfway to it. Curves need not share their steps."""
        return np.interp([step, (step + self.steps[0]) / 2], self.steps, self.values)


@dataclass(frozen=True)
class Calibration:
    """From a reported value to a warped loss. The reported metric need not be the returned one."""

    slope: float
    intercept: float
    warp: LossWarp

    @classmethod
    def fit(
        cls, curves: Sequence[Curve], losses: np.ndarray, warp: LossWarp, sign: int
    ) -> Self | None:
        """`sign` times a value is a loss. None if the curves say nothing about the losses yet."""
        ends = np.array([[curve.values[0], curve.values[-1]] for curve in curves])
        is_usable = (np.abs(ends) < 1e100).all(axis=1)
        if not is_usable.any():
            return None
        (firsts, lasts), losses = ends[is_usable].T, losses[is_usable]
        spread = max(
            np.median(np.abs(losses - np.median(losses))), np.median(np.abs(firsts - lasts)) / 3
        )
        if np.median(np.abs(sign * lasts - losses)) <= 0.3 * spread:
            return cls(sign, 0.0, warp)
        # Another metric: match the two distributions, in the direction in which their ranks agree.
        if len(losses) < 4 or not np.ptp(lasts) or not np.ptp(losses):
            return None
        correlation = np.corrcoef(lasts.argsort().argsort(), losses.argsort().argsort())[0, 1]
        direction = 1 if correlation > 0 else -1
        reported = LossWarp.fit(direction * lasts)
        slope = direction * warp.unit / reported.unit
        return cls(slope, warp.best - abs(slope) * reported.best, warp)

    def apply(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.warp.apply(self.slope * values + self.intercept)


class StepModel:
    """Forecasts warped final losses from the curves up to one step."""

    def __init__(
        self,
        step: float,
        calibration: Calibration,
        curves: Sequence[Curve],
        x: np.ndarray,
        finals: np.ndarray,
    ) -> None:
        """`x` has the trials' scaled parameters, and `finals` their warped final losses."""
        self.step, self.calibration, self.x = step, calibration, x
        summaries = self._summarize(curves)
        self.center = summaries[:, 0].mean()
        self.terms = self._compute_terms(summaries)
        covariance = (
            self.terms @ self.terms.T + compute_matern(x, x) + NOISE_VARIANCE * np.eye(len(x))
        )
        self.inverse = np.linalg.inv(covariance)
        changes = finals - _extrapolate(summaries)
        self.weights = self.inverse @ changes
        self.degrees_of_freedom = len(x) + PRIOR_COUNT
        squares = changes @ self.weights + PRIOR_COUNT * PRIOR_VARIANCE
        self.variance = squares / self.degrees_of_freedom

    def predict(self, curves: Sequence[Curve], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The location and the scale of Student's t distribution for each trial."""
        summaries = self._summarize(curves)
        terms = self._compute_terms(summaries)
        cross = terms @ self.terms.T + compute_matern(x, self.x)
        explained = np.einsum("ij,ij->i", cross @ self.inverse, cross)
        variances = np.square(terms).sum(axis=1) + 1 + NOISE_VARIANCE - explained
        return _extrapolate(summaries) + cross @ self.weights, np.sqrt(
            self.variance * np.abs(variances)
        )

    def _summarize(self, curves: Sequence[Curve]) -> np.ndarray:
        return self.calibration.apply(np.array([curve.summarize(self.step) for curve in curves]))

    def _compute_terms(self, summaries: np.ndarray) -> np.ndarray:
        current, earlier = summaries.T
        terms = np.column_stack([np.ones(len(current)), current - self.center, current - earlier])
        return terms * np.sqrt(TREND_VARIANCES)


def _extrapolate(summaries: np.ndarray) -> np.ndarray:
    current, earlier = summaries.T
    return current + PERSISTENCE * (current - earlier)
