"""Notes that tell the user which cells were reinterpreted while parsing."""

from collections.abc import Sequence

import numpy as np

from hpsearch._utils.text import format_count, format_list
from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.feature import Feature
from hpsearch.data.infer.missing_values import format_option_value, parse_option_values
from hpsearch.data.infer.schema import describe_unparsed_cells
from hpsearch.data.read.cell_parsing import format_cells
from hpsearch.data.read.columns import Labels, Values, format_date
from hpsearch.data.read.table import Table

MAX_NOTES_PER_KIND = 8


def build_file_notes(table: Table, decimal: str, options: DataOptions) -> list[str]:
    """Report unusual detected file properties, and the options that override them."""
    notes = []
    if decimal == "," and not options.decimal:
        notes.append("Read with decimal commas; --decimal overrides.")
    if table.separator and not table.named and options.header is None:
        notes.append("Found no header, so columns are numbered; --header overrides.")
    return notes


def build_input_notes(
    table: Table, features: Sequence[Feature], values: Sequence[Values], options: DataOptions
) -> list[str]:
    unparsed, merges = [], []
    columns_by_sentinel: dict[str, list[str]] = {}
    for feature, column in zip(features, values):
        unparsed += describe_unparsed_cells(table, feature, column)
        merges += describe_merged_spellings(feature.name, column)
        for sentinel in _list_detected_sentinels(feature, column, options):
            columns_by_sentinel.setdefault(sentinel, []).append(feature.name)
    sentinel_notes = [
        f"Read as missing: {sentinel} in {format_cells(names)}. "
        f"If it is valid, pass --not-missing {sentinel}."
        for sentinel, names in columns_by_sentinel.items()
    ]
    return truncate_notes(sentinel_notes) + truncate_notes(unparsed) + truncate_notes(merges)


def describe_merged_spellings(name: str, values: Values) -> list[str]:
    if not isinstance(values, Labels) or not values.merged_spellings:
        return []
    groups = [
        " = ".join(format_cells([word]) for word in group[:4]) for group in values.merged_spellings
    ]
    return [f'Read as one value in "{name}": {format_list(groups, 4)}.']


def _list_detected_sentinels(feature: Feature, values: Values, options: DataOptions) -> list[str]:
    if isinstance(values, Labels):
        # "NA" is the only missing-value marker that is also a common label.
        declared = "na" in feature.missing_keys
        return [
            word for word in values.missing_spellings if word.casefold() == "na" and not declared
        ][:1]
    if not feature.missing_values:
        return []
    detected = np.setdiff1d(feature.missing_values, parse_option_values(options.missing, feature))
    return list(
        map(format_date if feature.kind == "date" else format_option_value, detected.tolist())
    )


def truncate_notes(notes: list[str]) -> list[str]:
    if len(notes) <= MAX_NOTES_PER_KIND + 1:
        return notes
    more = format_count(len(notes) - MAX_NOTES_PER_KIND, "similar note")
    return [*notes[:MAX_NOTES_PER_KIND], f"Omitted {more}."]
