"""Per-column statistics of the search rows, used to check rows at prediction time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from hpsearch.data.infer.feature import Feature
from hpsearch.data.read.columns import Labels, Values

RANGE_MARGIN = 0.5  # distance beyond either end that is out of range, as a fraction of the range
MIN_EMPTY_ROWS = 3


@dataclass(frozen=True)
class TrainingStatistics:
    """Each field is keyed by column name. All are empty in a model of format 1."""

    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # number and date columns
    spellings: dict[str, list[str]] = field(default_factory=dict)  # only if unlike the label key
    missing_shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_columns(
        cls, features: Sequence[Feature], values: Sequence[Values], rows: np.ndarray
    ) -> Self:
        ranges, spellings = {}, {}
        for feature, column in zip(features, values):
            if isinstance(column, Labels):
                spellings[feature.name] = _collect_spellings(column[rows])
            elif feature.kind != "pixels":
                numbers = column[rows]
                low, high = float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
                if not np.isnan(low):
                    ranges[feature.name] = low, high
        missing_shares = {
            feature.name: 1 - count_non_missing(column[rows]) / len(rows)
            for feature, column in zip(features, values)
            if feature.kind != "pixels"
        }
        return cls(ranges, spellings, missing_shares)

    def count_out_of_range(self, name: str, values: Values) -> int:
        """Return the number of `values` that lie far outside the column's training range."""
        if name not in self._bounds or isinstance(values, Labels):
            return 0
        low, high = self._bounds[name]
        return int(np.count_nonzero(values < low) + np.count_nonzero(values > high))

    def is_unexpectedly_empty(self, name: str, row_count: int) -> bool:
        """Return True if `row_count` consecutive missing values are improbable for this column."""
        probability = self.missing_shares.get(name, 0.5) ** row_count
        return row_count >= MIN_EMPTY_ROWS and probability < 0.001

    @cached_property
    def _bounds(self) -> dict[str, tuple[float, float]]:
        return {
            name: (low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low))
            for name, (low, high) in self.ranges.items()
        }


def count_non_missing(values: Values) -> int:
    return int(np.count_nonzero(values.codes if isinstance(values, Labels) else ~np.isnan(values)))


def _collect_spellings(labels: Labels) -> list[str]:
    most_common = {labels.spellings[code] for code in np.flatnonzero(labels.count_rows())}
    variants = [
        word for group in labels.merged_spellings if group[0] in most_common for word in group
    ]
    return sorted(most_common.union(variants).difference(labels.keys))
