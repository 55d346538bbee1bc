"""Options for loading and splitting a dataset."""

import os
import re
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from hpsearch._utils.options import get_declared_options
from hpsearch._utils.validation import (
    OneOf,
    create_integer_validator,
    validate_path,
    validate_string,
    validate_strings,
)
from hpsearch.data.read.cell_parsing import format_cells, normalize_text, to_label_key
from hpsearch.data.read.file_options import FileOptions, data_option
from hpsearch.data.read.table import ReadOptions
from hpsearch.exceptions import InputError
from hpsearch.metrics import METRICS


def _check_source(key: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return validate_path(key, value)
    if hasattr(value, "__len__"):
        return value
    raise InputError(f"{key} must be a path, a DataFrame or an (x, y) pair, not {value!r}.")


def _check_split(key: str, value: Any) -> str:
    if re.fullmatch("(group|time):.+", validate_string(key, value)):
        return value
    return OneOf(("random", "time", "time:COL", "group:COL"))(key, value)


def _check_cell(key: str, value: Any) -> str:
    """Return a cell value as text. Python callers and study files may pass numbers."""
    return str(value) if isinstance(value, Real | np.bool_) else validate_string(key, value)


def _check_cells(key: str, value: Any) -> tuple[str, ...]:
    return tuple(
        _check_cell(key, cell) for cell in (value if isinstance(value, list | tuple) else [value])
    )


def _declare_columns_option(help: str) -> Any:
    return data_option(validate_strings, "COL", help, default=(), repeatable=True)


def _declare_values_option(help: str) -> Any:
    return data_option(_check_cells, "VALUE", help, default=(), repeatable=True)


@dataclass(frozen=True, kw_only=True)
class DataOptions(FileOptions):
    """If `data` is None, the bundled MNIST digits are used."""

    data: Any = data_option(
        _check_source,
        "PATH",
        "CSV, TSV, text, xlsx, Parquet, npz, or a directory of Parquet or IDX",
    )
    target: str | None = data_option(
        validate_string, "COL", "a name, or a position from 1 (default: the last column)"
    )
    test: Any = data_option(_check_source, "PATH", "test rows (default: a fifth of the data)")
    task: str | None = data_option(
        OneOf(("classification", "regression")), "TASK", "classification or regression"
    )
    metric: str | None = data_option(OneOf(tuple(METRICS)), "NAME", ", ".join(METRICS))
    positive: str | None = data_option(
        _check_cell,
        "LABEL",
        "the positive class for recall, F1 and thresholds (default: the rarer)",
    )
    weight: str | None = data_option(validate_string, "COL", "a column of row weights")
    drop: tuple[str, ...] = _declare_columns_option("exclude a column; may be repeated")
    keep: tuple[str, ...] = _declare_columns_option(
        "use a column that looks like an id or free text"
    )
    categorical: tuple[str, ...] = _declare_columns_option("read a column as categories")
    numeric: tuple[str, ...] = _declare_columns_option("read a column as numbers")
    missing: tuple[str, ...] = _declare_values_option(
        "a value to treat as missing; may be repeated"
    )
    not_missing: tuple[str, ...] = _declare_values_option(
        "a value never to treat as missing; may be repeated"
    )
    rows: int | None = data_option(
        create_integer_validator(10, 10**9), "N", "maximum number of rows in the search"
    )
    split: str | None = data_option(_check_split, "HOW", "random, time, time:COL or group:COL")
    folds: int | str = data_option(
        create_integer_validator(1, 20, allow_auto=True),
        "K",
        "score each trial over K rotating splits",
        default=1,
    )
    seed: int = 0  # the search seed
    hold_out_test: bool = True  # if False, no test set is held out

    def __post_init__(self) -> None:
        if conflicts := set(map(normalize_text, self.missing)) & set(
            map(normalize_text, self.not_missing)
        ):
            raise InputError(
                f"{format_cells(sorted(conflicts))} cannot be both --missing and --not-missing."
            )

    def get_missing_keys(self) -> tuple[str, ...]:
        return tuple(to_label_key(word) or normalize_text(word) for word in self.missing)

    def to_json(self) -> dict[str, Any]:
        """Return the options that are set, as JSON-compatible values. In-memory data is None."""
        values = {name: getattr(self, name) for name in get_declared_options(self)}
        return {
            name: None if name in ("data", "test") and not isinstance(value, str) else value
            for name, value in values.items()
            if value is not None
        }

    def to_read_options(self) -> ReadOptions:
        shared = {f.name: getattr(self, f.name) for f in fields(FileOptions)}
        return ReadOptions(**shared, likely_names=[self.target] if self.target else [])
