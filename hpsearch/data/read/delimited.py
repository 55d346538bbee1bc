"""Block-wise reader for CSV, TSV and space-aligned text, plain or gzipped."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpsearch._utils import limits
from hpsearch.data.read.columns import Column
from hpsearch.data.read.file_scan import (
    MAX_LINE_LENGTH,
    check_size,
    count_lines,
    describe_encoding,
    detect_encoding,
    detect_separator,
    get_delimiter,
    normalize_csv_text,
    open_file,
    reject_other_formats,
    scan_file,
    split_rows,
)
from hpsearch.data.read.layout import Block, Layout, drop_non_data_rows, find_layout
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.data.read.text_column import TextColumn
from hpsearch.data.threads import map_in_threads
from hpsearch.exceptions import InputError

BLOCK_SIZE = 1 << 21
HEAD_LINES = 200


def read_delimited(path: Path, options: ReadOptions, *, single_table: bool) -> Iterator[Table]:
    """Yield one table if `single_table` is true, and otherwise one table per block."""
    line_count, sample = scan_file(path, check_limit=single_table)
    encoding = options.encoding or detect_encoding(sample, options, path)
    try:
        with open_file(path, "rt", encoding=encoding) as file:
            head = _read_head(file, path)
            if options.rules > 1:
                reject_other_formats(head, path)
            separator = options.separator or detect_separator(head, options)
            rows, starts = split_rows(head, separator)
            layout = find_layout(rows, options, path.name, keep_empty=not single_table)
            if single_table:
                check_size(path, encoding, line_count, starts[layout.first_row], layout.width)
            blocks = _iter_blocks(file, head, starts[layout.first_row], separator, layout.width)
            parse = partial(
                _parse_block, separator=get_delimiter(separator), layout=layout, path=path
            )
            parts = map_in_threads(parse, blocks)
            notes = [] if options.encoding else describe_encoding(sample, encoding)
            named = layout.header is not None
            template = Table(path.name, {}, np.empty(0), named, "line", [], encoding, separator)
            for cells, lines, malformed in [_concatenate_blocks(parts)] if single_table else parts:
                columns: dict[str, Column] = dict(zip(layout.names, map(TextColumn, cells.columns)))
                yield replace(
                    template, columns=columns, lines=lines, malformed=malformed, notes=notes
                )
    except UnicodeError:
        raise InputError(
            f"{path.name} is not valid {encoding} text; specify its encoding with --encoding."
        ) from None


def _read_head(file: IO[str], path: Path) -> list[str]:
    lines: list[str] = []
    while len(lines) < HEAD_LINES and (line := file.readline(MAX_LINE_LENGTH + 1)):
        limits.check_limit(
            MAX_LINE_LENGTH, len(line), "characters or more in a line", path.name, "is it a table?"
        )
        lines.append(line.lstrip("\ufeff"))
    return lines


def _iter_blocks(
    file: IO[str], head: list[str], skip_lines: int, separator: str, width: int
) -> Iterator[tuple[bytes, range]]:
    """Yield blocks of complete rows, each with its range of line numbers."""
    # Each block costs a call per column, so wide tables use larger blocks.
    size = BLOCK_SIZE * min(32, 1 + width // 250)
    text, line = "".join(head[skip_lines:]) + file.read(size), skip_lines + 1
    while True:
        text += file.readline()
        inside_quotes = '"' in text and text.count('"') % 2
        for continuation in islice(file, 1000 if inside_quotes else 0):
            text += continuation
            if continuation.count('"') % 2:
                break
        next_text = file.read(size)
        if not next_text:
            text = text.rstrip("\n") + "\n"
        data = normalize_csv_text(text, separator).encode()
        lines = range(line, line + count_lines(data))
        yield data, lines
        if not next_text:
            return
        text, line = next_text, lines.stop


def _parse_block(block: tuple[bytes, range], separator: str, layout: Layout, path: Path) -> Block:
    data, line_numbers = block
    rejected: dict[int, str] = {}

    def reject_row(row: Any) -> str:
        rejected[row.number - 1] = row.text
        return "skip"

    cells = pa.csv.read_csv(
        pa.py_buffer(data),
        pa.csv.ReadOptions(use_threads=False, column_names=layout.names, block_size=len(data) + 1),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=reject_row,
        ),
        pa.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(layout.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    is_valid = np.ones(len(cells) + len(rejected), bool)
    is_valid[list(rejected)] = False
    spans = np.ones(len(is_valid), int)
    if len(is_valid) != len(line_numbers):  # some quoted cells contain line breaks
        for column in cells.columns:
            spans[is_valid] += pc.count_substring(column, "\n").fill_null(0).to_numpy()
        spans[~is_valid] += np.array([row.count("\n") for row in rejected.values()], int)
    lines = line_numbers.start + np.cumsum(spans) - spans
    has_long_invalid_row = spans[~is_valid].max(initial=1) > 2
    if has_long_invalid_row or (spans.max() > 1 and data.count(b'"') % 2):
        line = lines[spans.argmax()]
        raise InputError(f"Line {line} of {path.name} opens a quotation that is not closed.")
    blank_characters = " \t\x1a" + ("" if layout.keep_empty else separator)
    malformed = [int(lines[i]) for i, row in rejected.items() if row.strip(blank_characters)]
    lines = lines[is_valid]
    if layout.keep_empty and (layout.width > 1 or data == b"\n"):
        # A line of separators is a row of empty cells, but a blank line is not a row.
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        is_row = np.diff(ends, prepend=-1)[lines - line_numbers.start] > 1
        cells, lines = (cells, lines) if is_row.all() else (cells.filter(is_row), lines[is_row])
    return drop_non_data_rows(cells, lines, malformed, layout)


def _concatenate_blocks(parts: Iterator[Block]) -> Block:
    cells, lines, malformed = zip(*parts)
    return pa.concat_tables(cells), np.concatenate(lines), [n for part in malformed for n in part]
