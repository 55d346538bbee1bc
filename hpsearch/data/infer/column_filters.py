"""Selects and parses the input columns, dropping IDs, free text and constant columns."""

import re
from collections.abc import Mapping

import numpy as np

from hpsearch._utils.text import format_list
from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.feature import Feature, find_units
from hpsearch.data.infer.missing_values import fit_input_feature
from hpsearch.data.read.columns import Labels, Values
from hpsearch.data.read.table import Table
from hpsearch.data.threads import map_in_threads
from hpsearch.exceptions import InputError

ID_WORDS = {"id", "uuid", "guid", "key"}
COUNTER_WORDS = ID_WORDS | {"no", "nr", "number", "num", "index", "row", "unnamed", "serial"}
MIN_FREQUENT_ROWS = 5  # a label in at least this many rows is frequent


def select_features(
    table: Table,
    candidates: Mapping[str, Feature],
    decimal: str,
    options: DataOptions,
    dropped: dict[str, str],
) -> tuple[list[Feature], list[Values]]:
    """Return the usable features and their values. Add the others to `dropped` with a reason."""
    kept = {
        table.resolve_column(name) for name in options.keep + options.categorical + options.numeric
    }
    sample = table.sample_rows(5000)

    def parse_or_reject(name: str) -> tuple[Values, Feature] | str:
        """Return the values and the fitted feature, or the reason to drop the column."""
        column, feature = table.columns[name], candidates[name]
        may_drop = name not in kept
        if name in table.unreadable and may_drop:
            return table.unreadable[name]
        if feature.kind == "category" and may_drop:
            labels = column.take(sample).to_labels()
            if reason := _detect_id_or_free_text(labels):
                units = find_units(labels.spellings[1:])
                return f"mixed units: {format_list(units)}" if len(units) > 1 else reason
        values, feature = fit_input_feature(feature, table, decimal, options)
        reason = None if feature.kind == "pixels" else _detect_constant(values)
        if not reason and feature.kind == "number" and may_drop:
            is_first_column = name == next(iter(table.columns))
            reason = _detect_id_or_counter(
                name, np.asarray(values), is_first_column=is_first_column
            )
        return reason or (values, feature)

    names = [name for name in candidates if name not in dropped]
    results = dict(
        zip(names, list(map_in_threads(parse_or_reject, names, parallel=len(table) > 50_000)))
    )
    dropped |= {name: result for name, result in results.items() if isinstance(result, str)}
    usable = [result for result in results.values() if not isinstance(result, str)]
    if not usable:
        reasons = format_list(f"{name} ({reason})" for name, reason in dropped.items())
        raise InputError(f"{table.source} has no usable column: {reasons}. Override with --keep.")
    return [feature for _, feature in usable], [values for values, _ in usable]


def split_column_name(name: str) -> list[str]:
    """Split a name such as "customerID" or "order_no" into lowercase words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _detect_id_or_free_text(labels: Labels) -> str | None:
    counts = labels.count_rows()[1:]
    distinct, filled = np.count_nonzero(counts), counts.sum()
    if not distinct:
        return None
    frequent_fraction = counts[counts >= MIN_FREQUENT_ROWS].sum() / filled
    if frequent_fraction >= 0.2 and np.count_nonzero(counts == 1) > max(20, 0.15 * filled):
        return None  # the frequent labels are informative despite the long tail
    words = np.mean([len(key.split()) for key in labels.keys[1:]])
    if words >= 4 and distinct >= 8 and distinct > 0.15 * filled:
        return "free text"
    mostly_distinct = distinct > 0.5 * filled and distinct > min(20, 0.9 * len(labels))
    if mostly_distinct and frequent_fraction < 0.2:
        return "free text" if words >= 3 else "id"
    return None


def _detect_constant(values: Values) -> str | None:
    if isinstance(values, Labels):
        counts = values.count_rows()
        empty = counts[0] == len(values)
        constant = np.count_nonzero(counts) == 1
    else:
        missing = np.count_nonzero(np.isnan(values))
        empty = missing == len(values)
        # One number among many missing values is a checkbox, which is informative.
        constant = missing < 0.05 * len(values) and np.fmin.reduce(values) == np.fmax.reduce(values)
    if empty:
        return "empty"
    return "constant" if constant else None


def _detect_id_or_counter(name: str, values: np.ndarray, *, is_first_column: bool) -> str | None:
    values = values[:100_000]
    values = values[~np.isnan(values)]
    if len(values) < 10 or (values != np.round(values)).any():
        return None
    distinct = len(np.unique(values))
    unique = distinct > 0.95 * len(values)
    steps = np.diff(values)
    # A counter may restart, but hours and days of the month restart too often to be one.
    if (np.abs(steps) == 1).mean() >= 0.9 and (unique or distinct > max(60, len(values) / 10)):
        return "row counter"
    last_word = (split_column_name(name) or [""])[-1]
    if last_word in ID_WORDS and distinct > min(50, len(values) / 2):
        return "id"
    dense = np.ptp(values) < 1.5 * len(values)
    increasing = (steps > 0).all()
    if unique and (last_word in COUNTER_WORDS or (is_first_column and (dense or increasing))):
        return "id"
    return None
