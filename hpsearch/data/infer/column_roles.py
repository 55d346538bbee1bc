"""Columns that group, order or weight the rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.column_filters import split_column_name
from hpsearch.data.infer.feature import Feature, describe_column, parse_feature
from hpsearch.data.infer.missing_values import fit_input_feature
from hpsearch.data.infer.schema import Schema
from hpsearch.data.infer.time_column import TimeColumn, choose_time_column
from hpsearch.data.read.cell_parsing import format_cells
from hpsearch.data.read.columns import Values
from hpsearch.data.read.table import Table
from hpsearch.exceptions import InputError


def get_split_column(table: Table, options: DataOptions, split_kind: str) -> str | None:
    """Return COL if the option is `--split <split_kind>:COL`, otherwise None."""
    kind, _, name = (options.split or "").partition(":")
    return table.resolve_column(name) if kind == split_kind and name else None


def parse_weights(table: Table, feature: Feature, decimal: str) -> np.ndarray:
    name = feature.name
    column = table.columns[name]
    if column.kind in ("date", "pixels"):
        raise InputError(f"{describe_column(name, table)} must be numeric to be used as --weight.")
    weights = column.to_numbers(decimal, feature.unit)
    if len(invalid_rows := np.flatnonzero(~(weights >= 0))):
        (cell,) = column.take(invalid_rows[:1]).to_source_texts()
        found = format_cells([cell]) if cell else "no value"
        raise InputError(
            f"{describe_column(name, table)} has {found} in {table.unit} "
            f"{table.lines[invalid_rows[0]]}; a --weight must be a number, 0 or more."
        )
    return weights


def find_time_column(
    table: Table,
    inferred: Mapping[str, Feature],
    schema: Schema,
    values: Sequence[Values],
    options: DataOptions,
) -> TimeColumn | None:
    """Find the column for a time split, among both the inputs and the dropped columns."""
    if options.split and not options.split.startswith("time"):
        return None
    inputs = {feature.name: (column, feature) for feature, column in zip(schema.features, values)}

    def parse_column(name: str, kinds: tuple[str, ...]) -> tuple[Feature, np.ndarray] | None:
        if (inputs[name][1] if name in inputs else inferred[name]).kind not in kinds:
            return None
        # Dates that all fall on the first of a month are ambiguous, but sort the same either way.
        candidate = replace(inferred[name], date_order="day-first")
        column, feature = inputs.get(name) or fit_input_feature(
            candidate, table, schema.decimal, options
        )
        return feature, np.asarray(column)

    if name := get_split_column(table, options, "time"):
        found = parse_column(name, ("date", "number")) if name != schema.target else None
        if found is None or np.isnan(found[1]).all():
            raise InputError(
                f"--split {options.split} needs a column of dates or numbers, not the target."
                if name == schema.target
                else f'--split {options.split} needs dates or numbers, and "{name}" has none.'
            )
        return TimeColumn(*found)
    columns = (parse_column(name, ("date",)) for name in inferred)
    time_column = choose_time_column(dict(filter(None, columns)), required=options.split == "time")
    # Without a date column the last rows are held out, unless a year column is descending.
    if time_column is None and options.split == "time":
        years = (
            parse_column(name, ("number",))
            for name in inferred
            if split_column_name(name) == ["year"]
        )
        for feature, times in filter(None, years):
            if times[0] > times[-1] and (np.diff(times) <= 0).all():
                return TimeColumn(feature, times)
    return time_column


def append_test_times(
    time_column: TimeColumn, test: Table, decimal: str, options: DataOptions
) -> TimeColumn:
    """Append the test rows' times. If the test file lacks the column, its row order is used."""
    times = np.full(len(test), np.nan)
    if time_column.feature.name in test.columns:
        with suppress(InputError):
            times = np.asarray(
                parse_feature(time_column.feature, test, decimal, options.to_read_options())[0]
            )
    return replace(time_column, times=np.concatenate([time_column.times, times]))
