"""Detection of the header and the data rows in a text file or worksheet."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpsearch._utils import limits
from hpsearch.data.read.cell_parsing import (
    are_mostly_numbers_or_dates,
    drop_missing,
    is_number_or_date,
    normalize_text,
    parse_number,
)
from hpsearch.data.read.table import ReadOptions, make_column_names, normalize_name
from hpsearch.exceptions import InputError

MAX_TITLE_ROWS = 50  # rows searched for the header
Rows = list[list[str]]
Block = tuple[pa.Table, np.ndarray, list[int]]  # cells, line numbers, malformed line numbers


@dataclass(frozen=True)
class Layout:
    first_row: int  # index of the first row of data
    width: int
    header: list[str] | None
    keep_empty: bool  # prediction needs an output for every row, even an empty one

    @cached_property
    def names(self) -> list[str]:
        return make_column_names(self.header or [""] * self.width)


def find_layout(rows: Rows, options: ReadOptions, source: str, *, keep_empty: bool) -> Layout:
    """Locate the header and the first data row. `rows` are the first few hundred of the file."""
    nonempty = [i for i, row in enumerate(rows) if any(map(str.strip, row))]
    if not nonempty:
        raise InputError(f"{source} is empty.")
    widths = Counter(len(rows[i]) for i in nonempty)
    width = max(widths, key=lambda w: (widths[w] if w > 1 else 0.6 * widths[w], w))
    limits.check_shape(0, width, source)
    index = _find_header_by_names(rows, nonempty, options) if options.header is not False else None
    if index is not None and len(nonempty) < 10 and len(rows[index]) > 1:
        width = len(rows[index])  # too few rows to override a header matched by name
    elif index is None:
        index, is_header = _find_first_row(rows, nonempty, width, options)
        if options.header or (options.header is None and options.likely_header):
            top = _find_top_header_row(rows, index, width, is_header, options)
            index, is_header = top, is_header or top < index
        if not (is_header if options.header is None else options.header):
            while (
                keep_empty
                and index
                and len(rows[index - 1]) == width
                and not count_filled_cells(rows[index - 1])
            ):
                index -= 1
            return Layout(index, width, None, keep_empty)
    header = [cell.strip() for cell in rows[index]]
    body = [rows[i] for i in nonempty if i > index and len(rows[i]) == width]
    if len(header) == width - 1 and any(row[-1].strip() for row in body):
        header.insert(0, "")  # R writes no name for the column of row names
    if count_filled_cells(header[width:]) or len(header) < width - 1:
        raise InputError(
            f"The header of {source} has {len(header)} names but most rows have {width} fields; "
            "look for a separator inside unquoted values."
        )
    layout = Layout(index + 1, width, (header + [""] * width)[:width], keep_empty)
    subheadings = {normalize_name(name): keys for name, keys in options.subheadings.items()}
    for row in rows[index + 1 :] if subheadings else []:
        if not any(
            normalize_text(c) in subheadings.get(normalize_name(n), ())
            for n, c in zip(layout.names, row)
        ):
            break
        layout = replace(layout, first_row=layout.first_row + 1)
    return layout


def _find_top_header_row(
    rows: Rows, index: int, width: int, is_header: bool, options: ReadOptions
) -> int:
    """Return the index of the top row of a multi-row header that ends at `index`."""
    body = [row for row in rows[index + 1 : index + 50] if len(row) == width and row != rows[index]]

    def count_recurring(row: list[str]) -> int:
        return sum(
            any(cell == body_row[c] for body_row in body)
            for c, cell in enumerate(row)
            if cell.strip()
        )

    while index and len(rows[index]) == len(rows[index - 1]) == width:
        row, above = rows[index], rows[index - 1]
        if (
            count_filled_cells(above) < 2
            or any(map(is_number_or_date, above))
            or 2 * count_recurring(above) >= count_filled_cells(above)
        ):
            break
        words = [cell for cell in row if cell.strip()]
        named_only_above = any(
            name.strip() and not cell.strip() and any(body_row[c].strip() for body_row in body)
            for c, (name, cell) in enumerate(zip(above, row))
            if c  # the column of row names often has no heading
        )
        not_names = (
            not is_header or 2 * count_recurring(row) >= len(words) or len(set(words)) < len(words)
        )
        is_forced = options.header and above[-1].strip()  # a title seldom reaches the last column
        if not (is_forced or named_only_above or not_names):
            break
        index -= 1
    return index


def count_filled_cells(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _find_header_by_names(rows: Rows, nonempty: list[int], options: ReadOptions) -> int | None:
    names = {normalize_name(name) for name in options.likely_names if not name.isdecimal()}
    if not names:
        return None
    top = nonempty[:MAX_TITLE_ROWS]
    matches = {i: len(names.intersection(map(normalize_name, rows[i]))) for i in top}
    best = max(top, key=lambda i: (matches[i], count_filled_cells(rows[i])))
    # One match may be a title, or a label in a file that has no header.
    sparse = 2 * count_filled_cells(rows[best]) <= max(count_filled_cells(rows[i]) for i in top)
    is_ambiguous = any(
        matches[i] and rows[i] != rows[best] and count_filled_cells(rows[i]) > 1 for i in top
    )
    min_matches = 2 if sparse or is_ambiguous else 1
    return best if matches[best] >= min_matches else None


def _find_first_row(
    rows: Rows, nonempty: list[int], width: int, options: ReadOptions
) -> tuple[int, bool]:
    """Return the index of the first row that is not a title, and whether it is a header."""
    full_width = [i for i in nonempty if len(rows[i]) == width]
    body = [rows[i] for i in full_width[len(full_width) // 2 :]][: 30 if width < 500 else 7]
    numeric = [c for c in range(width) if are_mostly_numbers_or_dates(row[c] for row in body)]
    max_filled = max(map(count_filled_cells, body))
    wide = [
        i for i in nonempty[:MAX_TITLE_ROWS] if 2 * count_filled_cells(rows[i]) > max_filled
    ] or nonempty

    def has_text_in_numeric_columns(i: int) -> bool:
        cells = drop_missing(rows[i][c] for c in numeric if c < len(rows[i]))
        return 2 * sum(map(is_number_or_date, cells)) < len(cells)

    if numeric:
        data_index = next(
            (i for i in wide if i in full_width and not has_text_in_numeric_columns(i)), len(rows)
        )
        if above := [i for i in wide if i < data_index]:
            return max(above, key=lambda i: count_filled_cells(rows[i])), True
        first, *following = (
            [rows[i][c] for c in numeric] for i in full_width[full_width.index(data_index) :][:6]
        )
        # A word in a numeric column, as in "0, 1, 2, target", permits a weaker test.
        has_word = options.likely_header and not all(map(is_number_or_date, drop_missing(first)))
        is_header_like = _is_increasing if has_word else _is_integer_sequence
        return data_index, is_header_like(first) and not any(map(is_header_like, following))
    # With no numeric columns, a header is a row whose cells do not recur in their columns.
    index = max(wide, key=lambda i: count_filled_cells(rows[i]))
    others = [rows[i] for i in full_width if i > index and rows[i] != rows[index]]
    recurring_count = sum(
        cell in {row[c] for row in others} for c, cell in enumerate(rows[index][:width])
    )
    return index, options.likely_header and 2 * recurring_count < width


def _is_increasing(row: list[str]) -> bool:
    numbers = [parse_number(cell, ".") for cell in row if is_number_or_date(cell)]
    return len(numbers) > 2 and bool((np.diff(numbers) > 0).all())


def _is_integer_sequence(row: list[str]) -> bool:
    """Detect evenly spaced integers, which are column names: years, wavelengths or 0, 1, 2."""
    cells = [cell.strip() for cell in row]
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = set(np.diff([int(cell) for cell in cells]))
    is_evenly_spaced = len(steps) == 1 and min(steps) > 0
    return is_evenly_spaced and (len(cells) > 2 or 1900 < int(cells[0]) < 2100)


def drop_non_data_rows(
    cells: pa.Table, lines: np.ndarray, malformed: list[int], layout: Layout
) -> Block:
    """Remove empty rows, and repeated headers with the title above each."""
    first = _normalize_cells(cells.column(0))
    skipped = [np.array([], int)]
    if not layout.keep_empty:
        skipped.append(_find_matching_rows(cells, first, [""] * layout.width))
    if layout.header:
        repeats = _find_matching_rows(cells, first, layout.header)
        titles = set(lines[repeats] - 1)
        malformed = [line for line in malformed if line not in titles]
        above = np.flatnonzero(np.isin(lines, list(titles))).tolist()
        skipped += [
            repeats,
            np.array([r for r in above if count_filled_cells(_get_row(cells, r)) == 1], int),
        ]
    keep = np.ones(len(lines), bool)
    keep[np.concatenate(skipped)] = False
    return (cells, lines, malformed) if keep.all() else (cells.filter(keep), lines[keep], malformed)


def _get_row(cells: pa.Table, row: int) -> list[str]:
    return [column[row].as_py() or "" for column in cells.columns]


def _find_matching_rows(cells: pa.Table, first: pa.ChunkedArray, texts: list[str]) -> np.ndarray:
    """Return the indices of rows equal to `texts`. Filtering on `first` keeps this cheap."""
    rows = np.flatnonzero(pc.equal(first, pc.ascii_lower(texts[0])).to_numpy())
    for c in range(1, len(texts)):
        if not len(rows):
            break
        candidates = _normalize_cells(cells.column(c).take(rows))
        rows = rows[pc.equal(candidates, pc.ascii_lower(texts[c])).to_numpy()]
    return rows


def _normalize_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_lower(pc.utf8_trim(cells.fill_null(""), " \t\xa0\ufeff"))
