"""Detects extreme values in a column: missing-value sentinels, outliers and placeholder dates."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

MAX_EXTREMES_PER_END = 5
MIN_SENTINEL_ROWS = 3  # a rarer value is an outlier, not a sentinel
SCREENING_SAMPLE_ROWS = 20_000
TEN_YEARS = 3652
_SENTINEL_DIGITS = re.compile(r"99+[0-8]?|9[6-8]|88+|77+|99925")


@dataclass(frozen=True)
class Extreme:
    """One of a column's outermost values, compared with the distinct inner values."""

    value: float
    distance: float  # to the nearest inner value
    span: float  # range of the inner values, less the farthest tenth, which may hold sentinels
    tail: float  # range of the five nearest inner values; wide in a heavy-tailed column
    inner_count: int
    only_negative: bool
    row_count: int
    is_spike: bool  # has at least five times the mean row count of those five values

    def is_sentinel(self) -> bool:
        """Zero is never a sentinel, nor is a clipping limit, which has other values close to it."""
        if not is_common_sentinel(self.value):
            far = self.is_outlier() and self.distance > 10 * self.span
            return far and self.inner_count >= 10 and self.row_count >= MIN_SENTINEL_ROWS
        if self.only_negative and self.inner_count >= 5 and self.distance > self.tail:
            return True
        if self.only_negative and self.inner_count >= 20 and self.is_spike:
            return True
        if self.inner_count < 10:  # no usable tail; 99 may be a price after 9, 19, 29
            return self.distance > (3 if self.only_negative else 8) * self.span
        return self.distance > max(self.span, 10 * self.tail)

    def is_outlier(self) -> bool:
        far = self.distance > max(3 * self.span, 30 * self.tail)
        return far and self.value != 0 and self.inner_count >= 5

    def is_placeholder_date(self) -> bool:
        unusual = self.row_count >= MIN_SENTINEL_ROWS or self.distance > 3 * self.span
        return unusual and self.distance > max(TEN_YEARS, 10 * self.tail)


def is_common_sentinel(value: float) -> bool:
    """Return True for a negative integer, or a value such as 99, 998 or -999.9."""
    digits = f"{abs(value):.7g}".replace(".", "")
    negative = value < 0 and value.is_integer()
    return negative or (abs(value) > 1 and bool(_SENTINEL_DIGITS.fullmatch(digits)))


def find_sentinels(numbers: np.ndarray, exempt: Collection[float]) -> list[float]:
    """Find repeated sentinels such as -200 or 9999, except those in `exempt`."""
    groups = _find_matching_extremes(numbers, Extreme.is_sentinel, exempt)
    repeated = (
        group
        for group in groups
        if any((numbers == sentinel).sum() >= MIN_SENTINEL_ROWS for sentinel in group)
    )
    return [sentinel for group in repeated for sentinel in group]


def find_outliers(numbers: np.ndarray, exempt: Collection[float]) -> list[float]:
    """Find isolated values so extreme that they would outweigh all other rows together."""
    outliers = [
        value
        for group in _find_matching_extremes(numbers, Extreme.is_outlier, exempt)
        for value in group
    ]
    return (
        outliers
        if outliers and np.isin(numbers, outliers).sum() <= max(2, len(numbers) / 100)
        else []
    )


def find_placeholder_dates(days: np.ndarray, exempt: Collection[float]) -> list[float]:
    """Find placeholder dates such as 9999-12-31 or 1900-01-01."""
    return [
        day
        for group in _find_matching_extremes(days, Extreme.is_placeholder_date, exempt)
        for day in group
    ]


def _find_matching_extremes(
    values: np.ndarray, predicate: Callable[[Extreme], bool], exempt: Collection[float]
) -> list[list[float]]:
    """Return the extremes that satisfy `predicate`, as one list for each end that has any."""
    # A sample rules out most columns, which avoids sorting them.
    if len(values) > 3 * SCREENING_SAMPLE_ROWS:
        sample = values[:: len(values) // SCREENING_SAMPLE_ROWS]
        ends = np.repeat([np.fmin.reduce(values), np.fmax.reduce(values)], MIN_SENTINEL_ROWS)
        if not _find_matching_extremes(np.concatenate([sample, ends]), predicate, ()):
            return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    groups: dict[int, list[float]] = {}
    for sign in (1, -1, 1):  # a low sentinel may have masked a high one
        if sign in groups:
            continue
        passing = (
            extremes
            for extremes in _iter_extremes(distinct, counts, sign)
            if all(map(predicate, extremes))
        )
        if found := [extreme.value for extreme in next(passing, [])]:
            remaining = ~np.isin(distinct, found)
            distinct, counts = distinct[remaining], counts[remaining]
            groups[sign] = [value for value in found if value not in exempt]
    return list(groups.values())


def _iter_extremes(distinct: np.ndarray, counts: np.ndarray, sign: int) -> Iterator[list[Extreme]]:
    """Yield shrinking groups of the largest values, or of the smallest if `sign` is -1."""
    inward = distinct[::-sign]
    outer = inward[: MAX_EXTREMES_PER_END + 5].tolist()
    rows = counts[::-sign][: len(outer)].tolist()
    for extreme_count in range(min(MAX_EXTREMES_PER_END, len(distinct) // 3), 0, -1):
        inner_count, nearest = len(distinct) - extreme_count, outer[extreme_count]
        tail = abs(nearest - outer[extreme_count : extreme_count + 5][-1])
        if (
            abs(outer[extreme_count - 1] - nearest) <= tail / 2
            and not outer[extreme_count - 1] < 0 <= nearest
        ):
            continue  # no predicate holds without a gap or a sign change
        spike_threshold = (
            5
            * sum(rows[extreme_count : extreme_count + 5])
            / len(rows[extreme_count : extreme_count + 5])
        )
        span = abs(nearest - float(inward[-1 - round((inner_count - 1) / 10)]))
        yield [
            Extreme(
                value,
                abs(value - nearest),
                span,
                tail,
                inner_count,
                value < 0 <= nearest,
                row_count,
                row_count >= spike_threshold,
            )
            for value, row_count in zip(outer[:extreme_count], rows)
        ]
