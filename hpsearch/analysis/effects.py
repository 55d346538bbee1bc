"""Parameter importance, from one additive regression of the trials' final values.

All parameters are fitted jointly because TPE's good trials cluster in every parameter, irrelevant
ones included, so each would look important in a separate fit. Each fitted curve is evaluated over
its whole range, because the most important parameter varies least among the trials.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hpsearch.analysis.final_values import estimate_final_values
from hpsearch.metrics import statistics
from hpsearch.search.space import Dimension, Space, contains_value
from hpsearch.search.trial import Trial, TrialState

MIN_TRIALS, MIN_RESIDUAL_DOF = 15, 5
MAX_TRIALS = 3000  # the earliest; more would change little
MAX_PARAMETERS = 100  # the time grows with the fourth power of their number


@dataclass(frozen=True)
class ParameterEffect:
    share: float  # of the values' variance over the whole space
    p_value: float
    curve: np.ndarray  # the fitted value along the range, or for each choice; higher is better


@dataclass(frozen=True)
class _Basis:
    """A column per choice, or per knot of a piecewise linear curve."""

    rows: np.ndarray  # (trials, columns); all 0 where a trial lacks the parameter
    grid: np.ndarray  # the same for values spread evenly over the range

    @classmethod
    def from_trials(
        cls, trials: Sequence[Trial], name: str, dimension: Dimension, knot_count: int
    ) -> _Basis:
        sampled = [trial.params.get(name, ...) for trial in trials]
        if isinstance(dimension, tuple):
            indices = np.array([dimension.index(v) if v in dimension else -1 for v in sampled])
            rows = (indices[:, None] == np.arange(len(dimension))).astype(float)
            return cls(rows, np.eye(len(dimension)))
        point_count = (
            min(int(dimension.high - dimension.low) + 1, 50) if dimension.is_integer else 50
        )
        knot_count = min(knot_count, point_count)
        positions = [
            dimension.to_unit(v) if contains_value(dimension, v) else np.inf for v in sampled
        ]
        return cls(
            _evaluate_hat_functions(np.array(positions), knot_count),
            _evaluate_hat_functions(np.linspace(0, 1, point_count), knot_count),
        )

    @property
    def present(self) -> np.ndarray:
        return np.asarray(self.rows.any(axis=1))

    def center_rows(self) -> np.ndarray:
        """Center over the trials that have the parameter, to exclude its branch's effect."""
        return self.present[:, None] * (self.rows - self.rows[self.present].mean(axis=0))

    def estimate_variance(self, curve: np.ndarray, covariance: np.ndarray) -> float:
        """The variance of `curve` over the sampled part of the range, corrected for noise."""
        unsampled = self.rows.sum(axis=0) < 1
        grid = self.grid[~self.grid[:, unsampled].any(axis=1)]
        if not len(grid):
            return 0.0
        grid = grid - grid.mean(axis=0)
        variance = np.square(grid @ curve) - (grid @ covariance * grid).sum(axis=1)
        return max(0.0, float(variance.mean() * self.present.mean()))


def estimate_effects(
    trials: Sequence[Trial], space: Space, sign: int
) -> dict[str, ParameterEffect]:
    """The effects by parameter name; empty if there are too few trials for the regression."""
    trials = [trial for trial in trials if trial.result.state is not TrialState.FAILED]
    trials = sorted(trials, key=lambda trial: trial.number)[:MAX_TRIALS]
    space = _select_frequent_parameters(trials, space)
    if len(trials) < MIN_TRIALS or not (bases := _build_bases(trials, space)):
        return {}
    y = estimate_final_values(
        trials, np.hstack([basis.center_rows() for basis in bases.values()]), sign
    )
    trials = [trial for trial, value in zip(trials, y) if not np.isnan(value)]
    y = y[~np.isnan(y)]
    if len(trials) < MIN_TRIALS or not np.ptp(y) or not (bases := _build_bases(trials, space)):
        return {}
    terms = {name: basis.center_rows() for name, basis in bases.items()}
    coefficients, inverse_gram, residuals, rank = _fit_least_squares(terms.values(), y)
    if (residual_dof := len(y) - rank) < max(MIN_RESIDUAL_DOF, rank):
        return {}
    # A pruned trial's value is a prediction, and so has less noise than an observed one.
    is_observed = np.array([trial.result.state is not TrialState.PRUNED for trial in trials])
    noise = max(residuals @ residuals / residual_dof, np.square(residuals[is_observed]).mean())
    variances, p_values, curves, start = {}, {}, {}, 0
    for name, basis in bases.items():
        columns = slice(start, start := start + basis.rows.shape[1])
        variances[name] = basis.estimate_variance(
            coefficients[columns], noise * inverse_gram[columns, columns]
        )
        curves[name] = np.where(basis.rows.any(axis=0), coefficients[columns], np.nan)
        *_, reduced_residuals, reduced_rank = _fit_least_squares(
            (t for n, t in terms.items() if n != name), y
        )
        gain = reduced_residuals @ reduced_residuals - residuals @ residuals
        p_values[name] = statistics.run_f_test(
            gain, rank - reduced_rank, noise * residual_dof, residual_dof
        )
    total = float(sum(variances.values()) + noise) or 1.0
    return {
        name: ParameterEffect(variances[name] / total, p_values[name], curves[name])
        for name in bases
    }


def _select_frequent_parameters(trials: Sequence[Trial], space: Space) -> Space:
    """At most MAX_PARAMETERS, by trial count. Those tied at the cutoff are all excluded."""
    if len(space.searched) <= MAX_PARAMETERS:
        return space
    counts = Counter(name for trial in trials for name in trial.params)
    cutoff = sorted((counts[name] for name in space.searched), reverse=True)[MAX_PARAMETERS]
    searched = {name: values for name, values in space.searched.items() if counts[name] > cutoff}
    return Space(space.fixed, searched)


def _build_bases(trials: Sequence[Trial], space: Space) -> dict[str, _Basis]:
    knot_count = int(np.clip(len(trials) // (4 * max(1, len(space.searched))), 2, 7))
    bases = {
        name: _Basis.from_trials(trials, name, dimension, knot_count)
        for name, dimension in space.searched.items()
    }
    return {name: basis for name, basis in bases.items() if basis.rows.any()}


def _evaluate_hat_functions(positions: np.ndarray, knot_count: int) -> np.ndarray:
    return (1 - np.abs(positions[:, None] * (knot_count - 1) - np.arange(knot_count))).clip(0)


def _fit_least_squares(
    terms: Iterable[np.ndarray], y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Least squares: the coefficients, (XᵀX)⁺, the residuals and the rank."""
    design = np.hstack([*terms, np.ones((len(y), 1))])
    gram = design.T @ design
    inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
    coefficients = inverse @ (y @ design)
    return coefficients, inverse, y - design @ coefficients, round((inverse * gram).sum())
