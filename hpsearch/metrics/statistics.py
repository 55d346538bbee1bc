"""Hypothesis tests and confidence intervals.

These use scipy.special only. scipy.stats has equivalents of most, but takes over twice as long to
import.
"""

import math
from types import ModuleType

import numpy as np

Z_95 = 1.959963984540054  # the 97.5% quantile of the standard normal distribution
SIGNIFICANCE_LEVEL = 0.05

Interval = tuple[float, float]


def import_scipy_special() -> ModuleType:
    """Import scipy.special lazily: it is too slow to load in workers and for --help."""
    import scipy.special

    return scipy.special


def compute_t_quantile(degrees_of_freedom: float) -> float:
    """Return the critical value of a two-sided 95% Student's t interval."""
    return float(import_scipy_special().stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2))


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return one-based ranks; tied values get their mean rank."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[indices]


def compute_mean_interval(values: np.ndarray) -> Interval | None:
    """Return the 95% Student's t interval of the mean, or None for fewer than 2 values."""
    if len(values) < 2:
        return None
    if not np.ptp(values):
        return float(values[0]), float(values[0])
    half_width = compute_t_quantile(len(values) - 1) * _compute_standard_error(values)
    return float(values.mean() - half_width), float(values.mean() + half_width)


def run_t_test(differences: np.ndarray) -> float:
    """Return the p-value of the one-sided paired t-test that the mean difference is above 0."""
    if np.ptp(differences) <= 1e-12 * np.abs(differences).max():  # t is undefined at zero variance
        return run_sign_test(differences)
    t = differences.mean(dtype=float) / _compute_standard_error(differences)
    return float(import_scipy_special().stdtr(len(differences) - 1, -t))


def run_sign_test(differences: np.ndarray) -> float:
    """Return the exact one-sided (above 0) p-value; on binary outcomes this is McNemar's test."""
    positive_count, nonzero_count = int((differences > 0).sum()), int(np.count_nonzero(differences))
    return (
        float(
            import_scipy_special().betainc(positive_count, nonzero_count - positive_count + 1, 0.5)
        )
        if positive_count
        else 1.0
    )


def run_signed_rank_test(differences: np.ndarray) -> tuple[float, int]:
    """Return Wilcoxon's exact two-sided p-value, and the sign of the larger rank sum.

    With ties, scipy.stats.wilcoxon is exact only by enumerating all 2ⁿ sign assignments, and scores
    on small samples often tie.
    """
    differences = differences[differences != 0]
    doubled_ranks = np.rint(2 * compute_ranks(np.abs(differences))).astype(int)
    probabilities = np.zeros(doubled_ranks.sum() + 1)  # null distribution of the rank sum
    probabilities[0] = 1
    for rank in doubled_ranks:
        probabilities = (probabilities + np.roll(probabilities, rank)) / 2
    positive, negative = (doubled_ranks[side * differences > 0].sum() for side in (1, -1))
    p_value = min(1.0, 2 * float(probabilities[: min(positive, negative) + 1].sum()))
    return p_value, int(np.sign(positive - negative))


def run_f_test(gain: float, gain_terms: int, residual: float, residual_terms: int) -> float:
    """Return the p-value of regression terms that explain `gain` of the sum of squares.

    Uses Paulson's normal approximation, so that a search of user code does not import SciPy.
    """
    if gain_terms < 1 or residual_terms < 1 or gain <= 0:
        return 1.0
    ratio = (gain / gain_terms) / max(residual / residual_terms, 1e-12)
    root, a, b = ratio ** (1 / 3), 2 / (9 * gain_terms), 2 / (9 * residual_terms)
    z = ((1 - b) * root - (1 - a)) / math.sqrt(b * root**2 + a)
    return math.erfc(z / math.sqrt(2)) / 2


def _compute_standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1, dtype=float) / len(values) ** 0.5)
