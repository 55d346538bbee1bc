"""Infers the type of each column from a sample of its rows."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.feature import Feature, create_text_column, find_units
from hpsearch.data.infer.time_column import detect_date_unit
from hpsearch.data.read.cell_parsing import (
    DATE_PATTERN,
    MAX_EXACT_INTEGER,
    MAX_VALUE_LENGTH,
    NUMERIC_MISSING_TOKENS,
    UNIT_SYMBOLS,
    normalize_text,
    parse_number,
    to_label_key,
)
from hpsearch.data.read.columns import Column
from hpsearch.data.read.table import Table
from hpsearch.data.read.units import DURATIONS, count_units, parse_quantity, split_unit

SAMPLE_CELLS = 20_000
MAX_LEVELS = 20
_PLAIN_NUMBERS = re.compile(r"(?:\n*+-?\d{1,7}+(?:\.\d++)?+(?![^\n]))*+\n*")
_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):[\d:.]+|24:00(?::00)?")


def infer_features(table: Table, target: str, options: DataOptions) -> dict[str, Feature]:
    """Infer an initial `Feature` for every column, applying --categorical and --numeric."""
    kinds = {table.resolve_column(name): "category" for name in options.categorical}
    kinds |= {table.resolve_column(name): "number" for name in options.numeric}
    sample, missing = sample_inference_rows(table), options.get_missing_keys()
    features = {}
    for name, column in table.columns.items():
        feature = infer_feature(name, column, sample, missing)
        # A numeric target stays numeric, so that unparsable cells do not become classes.
        stays_numeric = name == target and feature.kind == "number"
        if name in kinds and feature.kind != "pixels" and not stays_numeric:
            feature = replace(feature, kind=kinds[name], date_unit=None)
        features[name] = feature if feature.kind == "number" else replace(feature, unit=None)
    return features


def sample_inference_rows(table: Table) -> np.ndarray:
    return table.sample_rows(min(1000, max(100, SAMPLE_CELLS // len(table.columns))))


def infer_feature(name: str, column: Column, rows: np.ndarray, missing: Collection[str]) -> Feature:
    """Infer the type of `column` from `rows`. `missing` holds the label keys of --missing."""
    if column.kind == "pixels":
        return Feature(name, "pixels", pixels=column.values.shape[1])
    if column.kind in ("date", "category"):
        return Feature(name, column.kind)
    if column.unit:
        return Feature(name, "number", unit=column.unit)
    if column.kind == "number":
        sample = column.take(rows)
        large = (sample.values > 19_000_000).any()
        if large and _are_dates([cell for cell in sample.to_source_texts() if cell]):
            return Feature(name, "date")
        return _infer_number_or_date(name, column, sample.values[~np.isnan(sample.values)].tolist())

    texts = column.get_texts(rows)
    if _PLAIN_NUMBERS.fullmatch("\n".join(texts)) and any(texts):  # fast path for the common case
        cells = [text for text in texts if text]
        if _are_section_numbers(cells):
            return Feature(name, "category")
        return _infer_number_or_date(name, column, [float(cell) for cell in cells[:25]])
    cells = _drop_missing_cells(texts, missing)
    if len(cells) < 20:  # a sparse column needs all of its rows
        cells = _drop_missing_cells(column.to_labels().spellings, missing)[:1000]
    return _infer_from_text(name, column, cells) if cells else Feature(name, "category")


def _infer_from_text(name: str, column: Column, cells: list[str]) -> Feature:
    unit = _find_common_unit(count_units(cells))
    durations = unit in DURATIONS and not all(
        _TIME_OF_DAY.fullmatch(cell) for cell in cells if split_unit(cell)[0] == unit
    )
    if not durations and _are_dates(cells):
        return Feature(name, "date")
    parsable = {cell for cell in set(cells) if not np.isnan(parse_quantity(cell, ".", unit))}
    numbers = [cell for cell in cells if cell in parsable]
    # Text among a few distinct numbers, as in 2, 4, "more", is a level, not an invalid cell.
    few_levels = len(parsable) <= min(MAX_LEVELS, len(numbers) / 2)
    mostly_numeric = len(numbers) > (0.9 if few_levels else 0.5) * len(cells)
    mixed_unit_levels = len(parsable) <= MAX_LEVELS and unit and len(find_units(cells)) > 1
    if not mostly_numeric or mixed_unit_levels or _are_section_numbers(numbers):
        return Feature(name, "category", unit=unit)
    if unit:
        return Feature(name, "number", unit=unit)
    feature = _infer_number_or_date(
        name, column, [parse_number(cell, ".") for cell in numbers[:25]]
    )
    too_long = [
        cell
        for cell in numbers
        if cell.lstrip("-").isdecimal() and abs(int(cell)) > MAX_EXACT_INTEGER
    ]
    if feature.kind == "number" and 2 * len(too_long) > len(numbers):
        return Feature(name, "category")  # identifiers, which would collide as floats
    return feature


def _drop_missing_cells(cells: list[str], missing: Collection[str]) -> list[str]:
    missing_cells = {
        cell
        for cell in set(cells)
        if normalize_text(cell) in NUMERIC_MISSING_TOKENS
        or (missing and to_label_key(cell) in missing)
    }
    return [cell.strip()[: 2 * MAX_VALUE_LENGTH] for cell in cells if cell not in missing_cells]


def _infer_number_or_date(name: str, column: Column, sample_numbers: list[float]) -> Feature:
    unit = detect_date_unit(name, column, sample_numbers)
    return Feature(name, "date", date_unit=unit) if unit else Feature(name, "number")


def _are_dates(cells: list[str]) -> bool:
    date_cells = {cell for cell in set(cells) if re.search(DATE_PATTERN, cell)}
    if sum(cell in date_cells for cell in cells) < 0.8 * len(cells):
        return False
    # Seasons such as 2017-18 and versions such as 3.0.12 only look like dates.
    days = create_text_column(cells).to_dates("day-first", None).days
    return bool(np.isnan(days).mean() <= 0.2)


def _find_common_unit(units: Counter[str]) -> str | None:
    """Return the most common unit. If most numbers are bare, only a sign like $ or % counts."""
    for unit, cells in units.most_common():
        if unit and (cells >= units[""] or unit in UNIT_SYMBOLS):
            return unit
    return None


def _are_section_numbers(cells: list[str]) -> bool:
    """Detect 1.8, 1.9, 1.10, where the part after the point is a counter and not a fraction."""
    distinct = set(cells)
    tenths = [cell.removesuffix("10") for cell in distinct if cell.endswith(".10")]
    if not any(stem + "9" in distinct or stem + "1" in distinct for stem in tenths):
        return False
    parts = {cell.partition(".")[2] for cell in distinct} - {""}
    if not all(part.isdecimal() and str(int(part)) == part for part in parts):
        return False
    return all(str(int(part) - 1) in parts for part in parts if int(part) > 10)
