"""95% confidence intervals of test scores. scripts/benchmark/intervals.py measures coverage."""

from functools import lru_cache

import numpy as np

from hpsearch.metrics.statistics import (
    SIGNIFICANCE_LEVEL,
    Z_95,
    Interval,
    compute_t_quantile,
    import_scipy_special,
)

RESAMPLE_COUNT, MAX_RESAMPLED_TERMS = 1000, 1000
TIME_BLOCK_COUNT = 8  # few, so that each block is longer than the errors' autocorrelation


def assign_blocks(groups: np.ndarray | None, order: np.ndarray | None) -> np.ndarray | None:
    """Return each row's block index: its group, or its time period.

    `groups` and `order` are zero-based. Returns None if rows are assumed independent, or if there
    is only one block, which gives no variance estimate.
    """
    blocks = groups
    if order is not None:
        if groups is not None:  # assign each group to one block, by its mean time
            times = np.bincount(groups, order) / np.bincount(groups)
            order = times.argsort(kind="stable").argsort()[groups]
        rows = np.bincount(order)
        periods = (rows.cumsum() - rows) * TIME_BLOCK_COUNT // len(order)
        blocks = np.unique(periods[order], return_inverse=True)[1]
    return blocks if blocks is not None and blocks.any() else None


def sum_by_block(values: np.ndarray, blocks: np.ndarray | None) -> np.ndarray:
    return values if blocks is None else np.bincount(blocks, values)


def compute_effective_sample_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def compute_wilson_interval(proportion: float, rows: float) -> Interval:
    centre = proportion + Z_95**2 / (2 * rows)
    half_width = Z_95 * (proportion * (1 - proportion) / rows + (Z_95 / (2 * rows)) ** 2) ** 0.5
    low, high = ((centre + side * half_width) / (1 + Z_95**2 / rows) for side in (-1, 1))
    return max(0.0, min(low, proportion)), min(1.0, max(high, proportion))


def compute_proportion_interval(
    score: float, influences: np.ndarray, rows: float, blocks: np.ndarray | None
) -> Interval:
    """Return an interval for a score in [0, 1] whose error is about the sum of `influences`.

    It is a Student's t interval on the log-odds scale. Half a success and half a failure are added
    to `rows`, as in Jeffreys' interval, to allow for outcomes not yet observed in a rare class.
    """
    if not rows:
        return 0.0, 1.0
    variance, quantile = float(influences @ influences), Z_95
    if blocks is not None and variance > 0:
        leverages = sum_by_block(np.abs(influences), blocks) / np.abs(influences).sum()
        sums = _adjust_for_leverage(sum_by_block(influences, blocks), leverages)
        inflation = max(1.0, float(sums @ sums) / variance)
        variance, rows = variance * inflation, rows / inflation
        quantile = compute_t_quantile(
            min(_count_effective_blocks(blocks) - 1, _estimate_degrees_of_freedom(sums))
        )
    elif variance > 0:
        quantile = compute_t_quantile(max(_estimate_degrees_of_freedom(influences), 20))
    centre = (score * rows + 0.5) / (rows + 1)
    added = (centre**2 + (1 - centre) ** 2) / 2
    standard_error = (variance * rows**2 + added) ** 0.5 / (rows + 1)
    half_width = quantile * standard_error / (centre * (1 - centre))
    scipy_special = import_scipy_special()
    low, high = scipy_special.expit(
        scipy_special.logit(centre) + np.array([-half_width, half_width])
    )
    return min(float(low), score), max(float(high), score)


def compute_ratio_interval(
    numerators: np.ndarray, denominators: np.ndarray, blocks: np.ndarray | None = None
) -> Interval:
    """Return an interval for sum(numerators)/sum(denominators), all terms non-negative.

    Uses a studentized bootstrap of the log ratio: losses are skewed, and a percentile bootstrap
    undercovers on small samples.
    """
    if not numerators.any() or not denominators.any():
        return 0.0, 0.0
    rows, ratio = len(numerators), numerators.sum(dtype=float) / denominators.sum(dtype=float)
    numerators, denominators = (
        sum_by_block(terms / terms.sum(dtype=float), blocks) for terms in (numerators, denominators)
    )
    influences, floor = numerators - denominators, Z_95
    if blocks is not None:
        influences = _adjust_for_leverage(influences, np.maximum(numerators, denominators))
        floor = compute_t_quantile(_count_effective_blocks(blocks) - 1)
    standard_error = np.linalg.norm(influences)
    lower, upper = _compute_pivot_quantiles(numerators, denominators)
    # Small samples underestimate their tails, hence the floor and the slight widening.
    widening = 1 + 3 / rows
    quantiles = np.array([max(upper, floor), min(lower, -floor)]) * widening
    # Without clipping, one outlier among tiny losses would make the interval infinite.
    low, high = ratio * np.exp(-np.clip(quantiles * standard_error, -5, 5))
    return float(low), float(high)


def _compute_pivot_quantiles(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Return bootstrap quantiles of log ratio / standard error. Each argument sums to 1."""
    if len(numerators) > MAX_RESAMPLED_TERMS:  # random pooling preserves the total's skew
        pools = np.random.default_rng(0).permutation(len(numerators)) % MAX_RESAMPLED_TERMS
        numerators, denominators = np.bincount(pools, numerators), np.bincount(pools, denominators)
    terms = np.array(
        [
            numerators,
            denominators,
            numerators * numerators,
            numerators * denominators,
            denominators * denominators,
        ]
    )
    a, b, aa, ab, bb = terms @ _draw_resample_counts(len(numerators))
    with np.errstate(all="ignore"):
        variances = aa / a**2 - 2 * ab / (a * b) + bb / b**2
        pivots = np.log(a / b) / np.sqrt(variances)
    pivots = pivots[np.isfinite(pivots) & (variances > 1e-14)]
    return (
        np.quantile(pivots, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2])
        if pivots.size
        else np.zeros(2)
    )


@lru_cache(maxsize=1)
def _draw_resample_counts(terms: int) -> np.ndarray:
    """Return (terms, RESAMPLE_COUNT): the count of each term in each resample."""
    drawn = np.random.default_rng(0).integers(terms, size=(terms, RESAMPLE_COUNT))
    flat_indices = drawn * RESAMPLE_COUNT + np.arange(RESAMPLE_COUNT)
    return (
        np.bincount(flat_indices.ravel(), minlength=flat_indices.size)
        .reshape(flat_indices.shape)
        .astype(float)
    )


def _count_effective_blocks(blocks: np.ndarray) -> float:
    return max(2.0, compute_effective_sample_size(np.bincount(blocks)))


def _estimate_degrees_of_freedom(terms: np.ndarray) -> float:
    """Satterthwaite's estimate for the sum of squared `terms`; low if a few terms dominate."""
    squares = np.square(terms)
    spread = len(terms) * float(squares.var())
    return max(2.0, 2 * float(squares.sum()) ** 2 / spread) if spread else np.inf


def _adjust_for_leverage(influences: np.ndarray, leverages: np.ndarray) -> np.ndarray:
    """Approximate leave-one-block-out influences: a large block masks its influence."""
    return influences / (1 - leverages.clip(max=0.5))
