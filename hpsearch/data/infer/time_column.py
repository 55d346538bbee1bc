"""Detects the column that orders the rows in time, and dates that are stored as numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hpsearch.data.infer.column_filters import COUNTER_WORDS, split_column_name
from hpsearch.data.infer.feature import DATE_UNITS, Feature, to_days
from hpsearch.data.read.cell_parsing import format_exact_number
from hpsearch.data.read.columns import Column, format_date
from hpsearch.exceptions import InputError

MIN_STEPS, MIN_DISTINCT_DATES = 9, 5
EARLIEST_DAY, LATEST_DAY = 7305, 25_567  # 1990 and 2040, in days since 1970
DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "epoch", "unix"}
TIME_WORDS = {"time", "ts", "dt", "day", "week", "month", "period", "when", "created", "updated"}
CODE_WORDS = COUNTER_WORDS | {"code", "zip", "postcode", "invoice"}


@dataclass(frozen=True)
class TimeColumn:
    feature: Feature  # a date or number column; it need not be an input
    times: np.ndarray  # one per row, NaN if missing

    def format_range(self, rows: np.ndarray) -> list[str]:
        """Return the earliest and latest time of `rows` as text, or [] if all are missing."""
        times = self.times[rows]
        if np.isnan(times).all():
            return []
        ends = [float(np.nanmin(times)), float(np.nanmax(times))]
        return list(map(format_date if self.feature.kind == "date" else format_exact_number, ends))


def choose_time_column(dates: Mapping[Feature, np.ndarray], *, required: bool) -> TimeColumn | None:
    """Return the date column that sorts the rows or, if `required`, the only date column."""
    # Columns that hold only times of day are not candidates.
    candidates = [TimeColumn(feature, days) for feature, days in dates.items() if (days > 1).any()]
    for is_ordered in (_is_sorted, _is_sorted_in_runs):
        for time_column in candidates:
            if is_ordered(time_column.times):
                return time_column
    if required and len(candidates) > 1:
        name = candidates[0].feature.name
        raise InputError(f"There are several date columns; choose one, as in --split time:{name}")
    return candidates[0] if required and candidates else None


def _is_sorted(times: np.ndarray) -> bool:
    """Return True if `times` is ascending or descending, tolerating a few exceptions."""
    times = times[~np.isnan(times)]
    if np.count_nonzero(np.diff(times)) < MIN_STEPS:
        return False
    sample = times[:: max(1, len(times) // 1000)]
    strides = (1, len(sample) // 10 + 1, len(sample) // 3 + 1)
    steps = [sample[stride:] - sample[:-stride] for stride in strides]
    return any(all((sign * step >= 0).mean() >= 0.98 for step in steps) for sign in (1, -1))


def _is_sorted_in_runs(times: np.ndarray) -> bool:
    """Detect an order such as shop, then date: far more steps in one direction than by chance."""
    times = times[~np.isnan(times)]
    steps = np.sign(np.diff(times))
    step_count, net_steps = np.count_nonzero(steps), abs(steps.sum())
    is_directional = net_steps > 0.3 * step_count and net_steps > 3 * step_count**0.5
    return bool(is_directional and len(np.unique(times)) >= MIN_DISTINCT_DATES)


def detect_date_unit(name: str, column: Column, sample_numbers: list[float]) -> str | None:
    """Return the `DATE_UNITS` key if the column holds Unix times or spreadsheet serial days.

    Magnitude alone is not sufficient: the column name or the row order must also suggest dates.
    """
    median = sorted(sample_numbers)[len(sample_numbers) // 2] if sample_numbers else 0
    if median < DATE_UNITS["spreadsheet days"][1]:  # common case: too small for any unit
        return None
    unit = next((unit for unit in DATE_UNITS if 0 < to_days(median, unit) < LATEST_DAY), None)
    if unit is None:
        return None
    # "Sales to date", "rent per month" and "day sales" are amounts.
    words = re.sub(r"\b(to|per|since) \w+", "", " ".join(split_column_name(name))).split()
    has_date_word, has_time_word = bool(DATE_WORDS & set(words)), bool(TIME_WORDS & set(words[-1:]))
    earliest = 365 if has_date_word or has_time_word else EARLIEST_DAY
    if to_days(median, unit) < earliest or (not has_date_word and CODE_WORDS & set(words)):
        return None
    days = to_days(column.to_numbers("."), unit)
    plausible = days[(earliest < days) & (days < LATEST_DAY)]
    if len(plausible) < (0.7 if has_date_word else 0.95) * np.count_nonzero(~np.isnan(days)):
        return None
    if has_date_word:
        return unit
    is_ordered = _is_sorted(plausible) or _is_sorted_in_runs(plausible)
    unambiguous = has_time_word or unit != "spreadsheet days"
    return unit if is_ordered and (unambiguous or _has_calendar_steps(plausible)) else None


def _has_calendar_steps(days: np.ndarray) -> bool:
    """Distinguish serial days from similar numbers, such as salaries, by their regular steps."""
    steps = np.diff(np.unique(days))
    typical_step = min(np.median(steps), 14)
    return bool(((steps <= 1) | np.isin(steps, [typical_step, 28, 29, 30, 31])).mean() >= 0.75)
