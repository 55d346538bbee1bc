"""Limits on the size of the input. docs/data.md lists them for users."""

import zipfile
from pathlib import Path

from hpsearch.exceptions import InputError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000  # rows × columns of a file
MAX_ENCODED_CELLS = 1_000_000_000  # rows × inputs, four bytes each
MAX_BYTES = 4_000_000_000  # uncompressed
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_CLASSES = 1_000
MAX_WEIGHTS = 20_000_000
MIN_ROWS = 20


def check_limit(limit: int, size: int, unit: str, source: str, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{source} has {size:,} {unit}, and the limit is {limit:,}; {remedy}.")


def check_shape(row_count: int, column_count: int, source: str) -> None:
    check_limit(MAX_COLUMNS, column_count, "columns", source, "keep fewer")
    check_limit(MAX_ROWS, row_count, "rows", source, "search on a sample of them")
    check_limit(
        MAX_CELLS, row_count * column_count, "cells", source, "search on a sample of the rows"
    )


def get_uncompressed_size(path: Path) -> int:
    """Return the uncompressed bytes of a zip archive, such as an .xlsx or .npz, from its index."""
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
