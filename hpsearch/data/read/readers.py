"""Dispatch from a source to its reader. Readers with slow dependencies are imported lazily."""

import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from gzip import BadGzipFile
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch._utils import limits
from hpsearch.data.read.arrays import (
    build_target_column,
    from_arrays,
    is_sparse,
    read_idx_pair,
    read_npz,
)
from hpsearch.data.read.table import ReadOptions, Table, make_column_names
from hpsearch.exceptions import InputError

UNSUPPORTED_SUFFIXES = {
    ".xls",
    ".ods",
    ".numbers",
    ".json",
    ".jsonl",
    ".zip",
    ".npy",
    ".pkl",
    ".pdf",
}
PARQUET_SUFFIXES = (".parquet", ".pq")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def read_table(source: Any, options: ReadOptions) -> Table:
    """Read a path, DataFrame, array or (x, y) pair as one table, and check the size limits."""
    (table,) = read_parts(source, options, single_table=True)
    limits.check_shape(len(table), len(table.columns), table.source)
    return table


def read_parts(source: Any, options: ReadOptions, *, single_table: bool = False) -> Iterator[Table]:
    """Yield the rows of `source` in order, in tables of bounded size if the format allows it."""
    if not is_path(source):
        yield _read_in_memory(source)
        return
    path = Path(source).expanduser()
    try:
        yield from _read_file(path, options, single_table)
    except (EOFError, BadGzipFile, zlib.error) as error:
        raise InputError(f"{path.name} is damaged: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def read_companion_test_table(source: Any) -> Table | None:
    """Read the test set in a directory of IDX files. Return None if `source` has none."""
    if is_path(source) and (directory := Path(source).expanduser()).is_dir():
        return read_idx_pair(directory, test=True)
    return None


def _read_file(path: Path, options: ReadOptions, single_table: bool) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if parts := _list_parquet_parts(path):
        from hpsearch.data.read.parquet import read_parquet

        yield from read_parquet(path, parts, options, single_table=single_table)
    elif path.is_dir():
        table = read_idx_pair(path, test=False) or read_idx_pair(path, test=True)
        if table is None:
            raise InputError(
                f"{path} is a directory with no Parquet parts and no pair of IDX image and label "
                "files; pass the path of a file."
            )
        yield table
    elif not path.stat().st_size:
        raise InputError(f"{path.name} is empty.")
    elif suffix == ".npz":
        yield read_npz(path)
    elif suffix in (".xlsx", ".xlsm"):
        from hpsearch.data.read.workbook import read_workbook

        yield read_workbook(path, options, single_table=single_table)
    elif suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{suffix} files are not read; save {path.name} as CSV, xlsx or Parquet.")
    else:
        from hpsearch.data.read.delimited import read_delimited

        yield from read_delimited(path, options, single_table=single_table)


def _list_parquet_parts(path: Path) -> list[Path]:
    """List the file itself, or a directory's parts in order, except "_*" and ".*" metadata."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in PARQUET_SUFFIXES and path.stat().st_size else []
    parts = []
    for entry in sorted(path.iterdir(), key=_to_natural_sort_key):
        if not entry.name.startswith((".", "_")) and ("=" in entry.name or entry.is_file()):
            parts += _list_parquet_parts(entry)
    return parts


def _to_natural_sort_key(path: Path) -> str:
    """Zero-pad numbers, so that part.2 sorts before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _read_in_memory(source: Any) -> Table:
    if isinstance(source, tuple) and len(source) == 2:
        table = _read_in_memory(source[0])
        name = make_column_names([*table.columns, str(getattr(source[1], "name", None) or "y")])[-1]
        y = build_target_column(source[1], len(table), table.source)
        return replace(table, columns=table.columns | {name: y})
    if is_sparse(source) or (isinstance(source, np.ndarray) and not source.dtype.names):
        return from_arrays(source, None, "the data")
    from hpsearch.data.read.frames import from_frame, from_record

    if getattr(source, "ndim", 0) == 1 and hasattr(source, "to_dict"):  # a row of a DataFrame
        source = source.to_dict()
    if isinstance(source, dict) and all(map(_is_scalar, source.values())):
        source = [source]
    if isinstance(source, list) and len(source) == 1 and _is_record(source[0]):
        return from_record(source[0], "the data")
    return from_frame(source, "the data")


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | float | int) or not np.ndim(value)


def _is_record(row: object) -> bool:
    return isinstance(row, dict) and bool(row) and all(isinstance(name, str) for name in row)
