"""Each trial's final score, normalized for regression and imputed for pruned trials.

A pruned trial's last value is biased toward fast learners, which need not end best. Omitting pruned
trials is biased too: a parameter value that is always pruned would seem to have no effect. So, from
the latest pruning step back to the first, final values are regressed on the parameters and the
value at that step among the trials that survived it, and predicted for the others.
"""

from collections.abc import Sequence

import numpy as np

from hpsearch.analysis.overflow import MAX_MAGNITUDE
from hpsearch.search.trial import Trial, TrialState

MAX_STEPS = 12  # a trial pruned between two of these is imputed from the earlier one
RIDGE_PENALTIES = np.geomspace(0.03, 300, 9)
MIN_SURVIVORS = 4
STARTUP_TRIALS = 10  # sampled before a sampler adapts, so they represent the whole space


def estimate_final_values(trials: Sequence[Trial], design: np.ndarray, sign: int) -> np.ndarray:
    """Higher is better; a diverged trial gets the worst value; NaN if there is no estimate.

    `design` is (trials, terms), and describes each trial's parameters.
    """
    results, numbers = [t.result for t in trials], np.array([t.number for t in trials])
    finals = np.array([sign * r.score if r.is_complete else np.nan for r in results])
    if np.isnan(finals).all():
        return finals
    finals = _normalize_scores(finals, numbers)
    step_counts = np.array([len(r.curve) for r in results])
    pruned = np.array([r.state is TrialState.PRUNED for r in results])
    for step in _select_pruning_steps(step_counts[pruned & (step_counts > 0)])[::-1]:
        survivors = (step_counts >= step) & ~np.isnan(finals)
        to_impute = (step_counts >= step) & np.isnan(finals) & pruned
        if survivors.sum() >= MIN_SURVIVORS:
            masked = zip(results, survivors | to_impute)
            step_values = np.array(
                [sign * r.curve[step - 1] if used else np.nan for r, used in masked]
            )
            is_finite = np.isfinite(step_values)
            if is_finite.any():
                step_values = _normalize_scores(np.where(is_finite, step_values, np.nan), numbers)
            # A reported NaN or infinity counts as the worst value.
            predicted = _predict_ridge(
                np.where(is_finite, step_values, -1), design, finals, survivors
            )
            finals[to_impute] = predicted[to_impute]
    finals[[r.state is TrialState.DIVERGED for r in results]] = np.nanmin(finals)
    return finals


def _select_pruning_steps(step_counts: np.ndarray) -> np.ndarray:
    steps = np.unique(step_counts)
    if len(steps) <= MAX_STEPS:
        return steps
    return np.unique(np.quantile(step_counts, np.linspace(0, 1, MAX_STEPS), method="lower"))


def _normalize_scores(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Map the best value to 0 and clip at −1, so that outliers do not dominate the fit."""
    values = values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    gaps = np.nanmax(values) - values
    suboptimal = np.flatnonzero(gaps > 0)
    if not len(suboptimal):
        return -gaps
    early = suboptimal[np.argsort(numbers[suboptimal], kind="stable")[:STARTUP_TRIALS]]
    typical_gap = max(np.quantile(gaps[early], 0.7, method="lower"), np.median(gaps[suboptimal]))
    return -np.minimum(gaps, 2.5 * typical_gap) / (2.5 * typical_gap)


def _predict_ridge(
    step_values: np.ndarray, design: np.ndarray, finals: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Ridge regression, with the penalty chosen by leave-one-out cross-validation."""
    step_values = (step_values - step_values[known].mean()) / (step_values[known].std() or 1)
    terms = np.column_stack([step_values, design - design[known].mean(axis=0)])
    u, s, vt = np.linalg.svd(terms[known], full_matrices=False)
    mean = finals[known].mean()
    centered = finals[known] - mean
    projection = u.T @ centered

    def compute_leave_one_out_error(penalty: float) -> float:
        shrinkage = s**2 / (s**2 + penalty)
        leverages = u**2 @ shrinkage + 1 / len(centered)
        return float(np.square((centered - u @ (shrinkage * projection)) / (1 - leverages)).sum())

    penalty = min(RIDGE_PENALTIES, key=compute_leave_one_out_error)
    return (mean + terms @ (vt.T @ (projection * s / (s**2 + penalty)))).clip(-1, 0)
