"""Readers for NumPy arrays, .npz files and MNIST-style directories of IDX files."""

import gzip
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch._utils import limits
from hpsearch.data.read.columns import Column, has_long_integers
from hpsearch.data.read.table import Table
from hpsearch.exceptions import InputError

MIN_PIXELS = 256  # a 2-D uint8 array at least this wide is read as images


def is_sparse(source: object) -> bool:
    """Detect a SciPy sparse matrix without importing SciPy."""
    return hasattr(type(source), "toarray")


def from_arrays(x: Any, y: Any, source: str) -> Table:
    """x is (rows, ...) and y is (rows,) or None. uint8 images become one column of pixels."""
    if is_sparse(x) and x.ndim == 2:
        limits.check_shape(x.shape[0], x.shape[1], f"The sparse matrix in {source}")
        x = x.toarray()
    x = np.asarray(x)
    if x.ndim < 2 or not x.size:
        raise InputError(f"x in {source} has shape {x.shape}; it must be (rows, features).")
    flat = x.reshape(len(x), -1)
    if x.dtype == np.uint8 and (x.ndim > 2 or flat.shape[1] >= MIN_PIXELS):
        columns = {"x": Column(flat, "pixels")}
    else:
        limits.check_shape(0, flat.shape[1], source)
        columns = {str(i + 1): build_array_column(values) for i, values in enumerate(flat.T)}
    if y is not None:
        columns["y"] = build_target_column(y, len(x), source)
    return Table(source, columns, np.arange(len(x)) + 1, named=False)


def build_target_column(y: Any, row_count: int, source: str) -> Column:
    if np.shape(y) not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"y in {source} has shape {np.shape(y)}; it must be ({row_count},), or a column's name."
        )
    has_pandas_dtype = hasattr(y, "to_numpy") or hasattr(y, "categories")
    return build_array_column(y if has_pandas_dtype else np.ravel(y))


def build_array_column(values: Any) -> Column:
    kind = values.dtype.kind if isinstance(values, np.ndarray) else "O"
    if kind == "f" or (kind in "iu" and not has_long_integers(values)):
        return Column(values)
    from hpsearch.data.read.frames import to_column  # pandas is slow to import

    return to_column(values)


def read_npz(path: Path) -> Table:
    try:
        size = limits.get_uncompressed_size(path)
        limits.check_limit(limits.MAX_BYTES, size, "bytes unpacked", path.name, "save fewer rows")
        with np.load(path, allow_pickle=False) as file:
            if {"format", "shape", "data"} <= set(file.files):
                raise InputError(
                    f"{path.name} is a SciPy sparse matrix, with no target; pass the matrix and y "
                    "to hpsearch.tune, or save them with savez(path, x=matrix.toarray(), y=y)."
                )
            arrays = {name.lower(): file[name] for name in file.files if name.lower() in ("x", "y")}
    except InputError:
        raise
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a readable .npz file: {error}.") from None
    if "x" not in arrays:
        raise InputError(f'{path.name} has no array "x"; save it with savez(path, x=..., y=...).')
    return from_arrays(arrays["x"], arrays.get("y"), path.name)


def read_idx_pair(directory: Path, *, test: bool) -> Table | None:
    """Read the training or test images and labels. Return None if either file is absent."""
    paths = {}
    for path in sorted(directory.iterdir(), reverse=True):
        name = path.name.lower()
        is_idx = "idx" in name and path.is_file() and not name.startswith(".")
        if is_idx and test == ("t10k" in name or "test" in name):
            paths["labels" if "label" in name else "images"] = path
    if len(paths) < 2:
        return None
    return from_arrays(_read_idx(paths["images"]), _read_idx(paths["labels"]), directory.name)


def _read_idx(path: Path) -> np.ndarray:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not magic[3]:
            raise InputError(f"{path.name} is not an IDX file of unsigned bytes.")
        shape = [int.from_bytes(file.read(4), "big") for _ in range(magic[3])]
        limits.check_shape(shape[0], math.prod(shape[1:]), path.name)
        values = np.frombuffer(file.read(math.prod(shape)), np.uint8)
    if len(values) < math.prod(shape):
        raise InputError(f"{path.name} is truncated: it has too few values for shape {shape}.")
    return values.reshape(shape)
