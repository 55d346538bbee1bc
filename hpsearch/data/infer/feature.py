"""The parsing parameters of one column (`Feature`), and the parser that applies them."""

from dataclasses import dataclass, replace

import numpy as np

from hpsearch.data.read.cell_parsing import NUMERIC_MISSING_TOKENS, format_cells
from hpsearch.data.read.columns import Column, Dates, Labels, Values
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.data.read.units import count_units, parse_quantity
from hpsearch.exceptions import InputError

# Units of dates stored as numbers: (seconds per step, value on 1970-01-01).
DATE_UNITS = {
    "spreadsheet days": (86_400, 25_569),
    "s": (1, 0),
    "ms": (1e-3, 0),
    "us": (1e-6, 0),
    "ns": (1e-9, 0),
}
MAX_DAY = 2_932_897  # the end of the year 9999


@dataclass(frozen=True)
class Feature:
    """Stored with a model. A new field's default must preserve how older models parse."""

    name: str
    kind: str  # number, category, date or pixels
    date_order: str | None = None
    pixels: int = 0
    unit: str | None = None  # of a number column; values in other units are missing
    date_unit: str | None = None  # a key of DATE_UNITS
    utc_offsets: tuple[float, ...] = ()  # in hours, most common first
    missing_values: tuple[float, ...] = ()  # sentinel numbers or days, parsed as missing
    missing_keys: tuple[str, ...] = ()  # label keys that are parsed as missing
    literal_keys: tuple[str, ...] = ()  # see `to_label_key`

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, list):  # from JSON
                object.__setattr__(self, name, tuple(value))


def parse_feature(
    feature: Feature, table: Table, decimal: str, read_options: ReadOptions
) -> tuple[Values, Feature]:
    """Return the column's values, and `feature` with the detected date order and UTC offsets."""
    column = table.columns[feature.name]
    if feature.name in table.unreadable:
        raise InputError(
            f"{describe_column(feature.name, table)} contains {table.unreadable[feature.name]}."
        )
    pixels = column.values.shape[1] if column.kind == "pixels" else 0
    if pixels != feature.pixels:
        raise InputError(
            f"{table.source} has {pixels} pixels per image, but the model expects {feature.pixels}."
        )
    if feature.kind == "pixels":
        return column.values, feature
    if feature.kind == "category":
        if column.kind == "long integer" and read_options.rules == 1:
            column = Column(column.to_numbers(decimal))
        labels = column.to_labels(feature.literal_keys)
        return labels.mask_keys(feature.missing_keys) if feature.missing_keys else labels, feature
    try:
        values, feature = _parse_numbers_or_days(feature, column, decimal, read_options)
    except InputError as error:
        raise InputError(f'In column "{feature.name}" of {table.source}, {error}') from None
    if len(values) > 3 and np.isnan(values).all():
        _check_not_text(feature, table)
    if feature.missing_values:
        values = np.where(np.isin(values, feature.missing_values), np.nan, values)
    return values, feature


def describe_column(name: str, table: Table) -> str:
    """Return the phrase that identifies column `name` in an error message."""
    return f'Column "{name}" of {table.source}'


def _parse_numbers_or_days(
    feature: Feature, column: Column, decimal: str, read_options: ReadOptions
) -> tuple[np.ndarray, Feature]:
    """Parse the values without replacing sentinels."""
    if feature.kind == "number":
        return column.to_numbers(decimal, feature.unit), feature
    if feature.date_unit and column.kind != "date":
        numbers = column.to_numbers(decimal)
        if not np.isnan(numbers).all():
            days = to_days(numbers, feature.date_unit)
            return np.where(np.abs(days) <= MAX_DAY, days, np.nan), feature
    if column.kind == "number":  # such as 20240131, or all missing, in a DataFrame
        column = create_text_column(column.to_source_texts())
    dates = column.to_dates(read_options.dates, feature.date_order)
    if dates.order != feature.date_order:
        feature = replace(feature, date_order=dates.order)
    if dates.utc_offsets is None:
        return dates.days, feature
    offsets = dates.utc_offsets[~np.isnan(dates.utc_offsets)]
    distinct, counts = np.unique(offsets, return_counts=True)
    fitted = replace(feature, utc_offsets=tuple(distinct[np.argsort(-counts)].tolist()))
    hours = _get_zone_adjustment(dates, feature, read_options)
    return np.round(dates.days * 86_400 + hours * 3600) / 86_400, fitted


def to_days(numbers: np.ndarray | float, date_unit: str) -> np.ndarray:
    seconds, start = DATE_UNITS[date_unit]
    return np.asarray(np.round((numbers - start) * seconds) / 86_400)


def _get_zone_adjustment(dates: Dates, feature: Feature, read_options: ReadOptions) -> np.ndarray:
    """Return the hours to add to each time. Only zones unseen in training are converted."""
    offsets = np.asarray(dates.utc_offsets)
    if read_options.rules == 1:
        return -np.nan_to_num(offsets)
    if not feature.utc_offsets:
        return np.zeros(len(offsets))
    difference = feature.utc_offsets[0] - offsets
    # A difference of up to an hour is assumed to be daylight saving time, unless the zone is UTC.
    is_other_zone = (np.abs(difference) > 1) | (offsets == 0)
    return np.where(is_other_zone & ~np.isin(offsets, feature.utc_offsets), difference, 0)


def parse_texts(texts: list[str], feature: Feature) -> np.ndarray:
    """Parse each text as a number or a day according to `feature`; NaN if it is invalid."""
    if feature.kind == "number":
        return np.array([parse_quantity(text, ".", feature.unit) for text in texts])
    feature = replace(feature, date_order=feature.date_order or "day-first")
    return _parse_numbers_or_days(feature, create_text_column(texts), ".", ReadOptions())[0]


def get_unparsed_mask(labels: Labels, feature: Feature) -> np.ndarray:
    """Given labels that were parsed as missing, flag those that are not missing-value markers."""
    declared = NUMERIC_MISSING_TOKENS | set(feature.missing_keys)
    unparsed = np.array([key not in declared for key in labels.keys])
    if feature.missing_values:
        unparsed &= np.isnan(parse_texts(labels.spellings, feature))
    return unparsed


def find_units(cells: list[str]) -> list[str]:
    """Return the units of a column of quantities, most common first; [] for other columns."""
    units = count_units(cells)
    is_quantity = len(units) <= 10 and 2 * units.total() > len(cells)
    return [unit for unit, _ in units.most_common() if unit] if is_quantity else []


def create_text_column(cells: list[str]) -> Column:
    from hpsearch.data.read.text_column import TextColumn  # imports Arrow, which is slow

    return TextColumn.from_texts(cells)


def _check_not_text(feature: Feature, table: Table) -> None:
    """Raise if a column with no valid value holds varied text: it is likely the wrong column."""
    labels = table.columns[feature.name].to_labels()
    if len(labels.keys) > 4:
        unit = f" in {feature.unit}" if feature.unit else ""
        raise InputError(
            f"{describe_column(feature.name, table)} must contain {feature.kind}s{unit}, "
            f"but has values such as {format_cells(labels.spellings[1:2])}."
        )
