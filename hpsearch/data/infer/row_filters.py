"""Drops totals, extra header rows, and rows without a usable target, with a note for each."""

import re

import numpy as np

from hpsearch._utils.text import format_count, format_list
from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.feature import Feature, describe_column, get_unparsed_mask
from hpsearch.data.infer.missing_values import format_option_value, parse_option_values
from hpsearch.data.infer.outliers import find_outliers, find_sentinels, is_common_sentinel
from hpsearch.data.read.cell_parsing import (
    NUMERIC_MISSING_TOKENS,
    are_mostly_numbers_or_dates,
    format_cells,
    is_number_or_date,
    normalize_text,
)
from hpsearch.data.read.columns import Column, Labels, Values
from hpsearch.data.read.table import Table
from hpsearch.data.read.units import count_units
from hpsearch.exceptions import InputError

MAX_UNREADABLE_FRACTION = 0.2
MAX_SUBHEADING_ROWS = 4
_GENERATED_NAME = re.compile(r"\d+|Unnamed: \d+|.* \(\d+\)")


def drop_totals_row(table: Table, notes: list[str]) -> Table:
    if not _ends_with_totals(table):
        return table
    notes.append(f"Excluded from {table.source}: the totals in {table.unit} {table.lines[-1]}.")
    return table.take(np.arange(len(table) - 1))


def _ends_with_totals(table: Table) -> bool:
    """Return True if the last row has a label such as "Total" that is unique in its column."""
    if not len(table):
        return False
    last = np.array([len(table) - 1])
    for column in list(table.columns.values())[:3]:
        for cell in column.get_texts(last):
            if re.fullmatch(r"(grand )?(totals?|sum|average|합계):?", normalize_text(cell)):
                labels = column.to_labels()
                return bool(labels.count_rows()[labels.codes[-1]] == 1)
    return False


def check_target_sentinels(
    numbers: np.ndarray,
    target: Feature,
    table: Table,
    options: DataOptions,
    *,
    is_test: bool = False,
) -> None:
    """Raise if the target has likely sentinels: a wrong guess would invalidate every score."""
    sentinels = find_sentinels(numbers, parse_option_values(options.not_missing, target))
    if is_test:  # a test file may legitimately exceed the range of the data
        sentinels = list(filter(is_common_sentinel, sentinels))
    if not sentinels:
        return
    is_sentinel = np.isin(numbers, sentinels)
    words = list(map(format_option_value, sentinels))
    missing, not_missing = (
        " ".join(f"{flag} {word}" for word in words) for flag in ("--missing", "--not-missing")
    )
    rows, valid = format_count(int(is_sentinel.sum()), "row"), numbers[~is_sentinel]
    raise InputError(
        f"{describe_column(target.name, table)} is {' or '.join(words)} in {rows} "
        f"({_format_lines(table, table.lines[is_sentinel], 3)}), far from its other values "
        f"({np.nanmin(valid):g} to {np.nanmax(valid):g}). If that denotes "
        f"a missing value, pass {missing}; if it is valid, pass {not_missing}."
    )


def drop_unlabelled_rows(
    table: Table,
    target: Feature,
    y: Values,
    options: DataOptions,
    notes: list[str],
    *,
    is_test: bool = False,
) -> tuple[Table, Values]:
    """Drop the rows whose target is missing or an outlier, and report them in `notes`.

    With `is_test`, outliers are kept, because dropping the hardest rows would inflate the score.
    """
    labelled = y.codes > 0 if isinstance(y, Labels) else ~np.isnan(y)
    reasons, unreadable_count = [], len(table.malformed)
    if table.malformed:
        lines = _format_lines(table, np.array(table.malformed))
        reasons.append(
            f"{format_count(unreadable_count, 'row')} with the wrong number of fields ({lines})"
        )
    if not labelled.all():
        reason, unparsed_count = _describe_unlabelled_rows(table, target, np.flatnonzero(~labelled))
        reasons.append(reason)
        unreadable_count += unparsed_count
    total = len(table) + len(table.malformed)
    if unreadable_count > max(3, MAX_UNREADABLE_FRACTION * total) or (total and not labelled.any()):
        raise InputError(
            f"Too many of the {total:,} rows of {table.source} are unusable: "
            f"{' and '.join(reasons)}. Fix or remove them, declare missing-value markers "
            "with --missing, or check --target and --separator."
        )
    notes += [f"Excluded from {table.source}: {reason}." for reason in reasons]

    if not isinstance(y, Labels):
        for value in find_outliers(y, parse_option_values(options.not_missing, target)):
            lines, word = _format_lines(table, table.lines[y == value]), format_option_value(value)
            found = f'{lines}, where "{target.name}" is {word}, far from all its other values.'
            if is_test:
                notes.append(
                    f"In {table.source}: {found} If it is an error, pass --missing {word}."
                )
                continue
            labelled &= y != value
            notes.append(
                f"Excluded from {table.source}: {found} If it is valid, pass --not-missing {word}."
            )
    if labelled.all():
        return table, y
    return table.take(np.flatnonzero(labelled)), y[labelled]


def _describe_unlabelled_rows(table: Table, target: Feature, rows: np.ndarray) -> tuple[str, int]:
    """Return a description of `rows`, and the number whose target is unparsable, not missing."""
    labels = table.columns[target.name].take(rows).to_labels(NUMERIC_MISSING_TOKENS)
    counts = labels.count_rows()
    codes_by_count = [code for code in np.argsort(-counts, kind="stable") if code]
    lines = _format_lines(table, table.lines[rows])
    reason = f'{format_count(len(rows), "row")} with no usable "{target.name}" ({lines})'
    if codes_by_count:
        reason += (
            f", where it is {format_cells([labels.spellings[code] for code in codes_by_count], 4)}"
        )
        reason += " or empty" if counts[0] else ""
    if "na" in labels.keys and target.kind == "category" and "na" not in target.missing_keys:
        reason += "; --not-missing NA makes that a class"
    return reason, int(counts[get_unparsed_mask(labels, target)].sum())


def _format_lines(table: Table, lines: np.ndarray, max_items: int = 6) -> str:
    return f"{table.unit}{'s' if len(lines) > 1 else ''} {format_list(lines.tolist(), max_items)}"


def drop_subheadings(table: Table, notes: list[str]) -> tuple[Table, dict[str, list[str]]]:
    """Drop extra header rows, such as survey questions or units.

    Returns the remaining table and, by column, the cells that identified the dropped rows.
    """
    body = table.sample_rows(1000)
    body = body[body >= MAX_SUBHEADING_ROWS]
    found: dict[str, list[str]] = {}
    row = 0
    while table.named and len(body) >= 10 and row < MAX_SUBHEADING_ROWS:
        words = _find_mismatched_cells(table, row, body)
        if not words:
            break
        for name, word in words.items():
            found.setdefault(name, []).append(normalize_text(word))
        notes.append(
            f"Excluded from {table.source}: {table.unit} {table.lines[row]}, which continues the "
            f"header with {format_cells(dict.fromkeys(words.values()), 3)}."
        )
        row += 1
    return (table.take(np.arange(row, len(table))) if row else table), found


def _find_mismatched_cells(table: Table, row: int, body: np.ndarray) -> dict[str, str]:
    """Return the cells of `row` that do not match their columns, or {} if any clearly matches."""
    mismatched, filled_count, in_unnamed_column = {}, 0, False
    for name, column in table.columns.items():
        if column.kind == "pixels":
            return {}
        cell, next_cell = map(str.strip, column.take(np.array([row, row + 1])).to_source_texts())
        if normalize_text(cell) in NUMERIC_MISSING_TOKENS:
            continue
        matches = _matches_column(cell, column, body)
        if matches:
            return {}
        # The first value of a sorted table may not recur in `body`, but repeats in the next row.
        if matches is not None and cell != next_cell:
            mismatched[name] = cell
        filled_count += 1
        in_unnamed_column |= bool(_GENERATED_NAME.fullmatch(name))
    # A single mismatch counts only if it is the row's only cell or the header has unnamed columns.
    is_only_cell = filled_count == 1 and len(table.columns) > 2
    return mismatched if len(mismatched) > 1 or is_only_cell or in_unnamed_column else {}


def _matches_column(cell: str, column: Column, body: np.ndarray) -> bool | None:
    """Return None if undecidable, as for a column of names or a checkbox with a single label."""
    if column.kind not in ("text", "category"):
        return True
    labels = column.take(body).to_labels()
    counts = labels.count_rows()[1:]
    keys = [normalize_text(spelling) for spelling in labels.spellings[1:]]
    if normalize_text(cell) in keys:
        return len(keys) > 1 or None
    if are_mostly_numbers_or_dates(keys[:50]):
        return is_number_or_date(cell)
    if is_number_or_date(cell) or count_units([cell]):
        return True
    closed_set = len(keys) and np.count_nonzero(counts == 1) <= 0.01 * counts.sum()
    return False if closed_set else None
