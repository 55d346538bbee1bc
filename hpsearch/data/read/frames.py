"""Readers for DataFrames and similar objects with typed columns."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hpsearch.data.read.cell_parsing import MAX_EXACT_INTEGER
from hpsearch.data.read.columns import Column, has_long_integers
from hpsearch.data.read.dates import to_epoch_days
from hpsearch.data.read.table import Table, make_column_names
from hpsearch.data.read.text_column import TextColumn
from hpsearch.data.read.units import HOURS, SECONDS
from hpsearch.exceptions import InputError


def from_frame(data: Any, source: str, first_row: int = 1) -> Table:
    """`data` is a DataFrame or any input to its constructor, such as a list of dicts."""
    try:
        frame = pd.DataFrame(data).infer_objects()
    except (ValueError, TypeError) as error:
        raise InputError(f"{source} is not a table: {error}") from None
    named = list(frame.columns) != list(range(frame.shape[1]))
    has_date_index = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if named and (any(frame.index.names) or has_date_index):
        frame = frame.reset_index(allow_duplicates=True)  # a named or date index holds data
    names = make_column_names([str(name) for name in frame.columns])
    columns = {
        name: _build_series_column(series) for name, (_, series) in zip(names, frame.items())
    }
    return Table(source, columns, np.arange(len(frame)) + first_row, named)


def from_record(record: dict[str, Any], source: str) -> Table:
    """Build a one-row table directly: a DataFrame would cost far more than the prediction."""
    columns = dict(zip(make_column_names(list(record)), map(_build_cell_column, record.values())))
    return Table(source, columns, np.array([1]))


def _build_cell_column(cell: object) -> Column:
    if isinstance(cell, str | bool):
        return TextColumn.from_texts([str(cell)])
    if cell is None or isinstance(cell, float | np.floating):
        return Column(np.array([cell], float))
    if isinstance(cell, int | np.int64) and abs(int(cell)) < MAX_EXACT_INTEGER:
        return Column(np.array([cell], float))
    return _build_series_column(pd.Series([cell]))


def to_column(values: Any) -> Column:
    """Convert a Series, a one-column DataFrame or a 1-D array."""
    return _build_series_column(pd.DataFrame(values).infer_objects().iloc[:, 0])


def _build_series_column(series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        has_dates = series.cat.categories.dtype.kind == "M"
        return TextColumn(_to_arrow_strings(series), "text" if has_dates else "category")
    if isinstance(getattr(series.dtype, "pyarrow_dtype", None), pa.DictionaryType):
        return TextColumn(_to_arrow_strings(series), "category")
    if isinstance(series.dtype, pd.PeriodDtype):
        return TextColumn(
            _to_arrow_strings(series), "date", typed=_build_date_column(series.dt.start_time)
        )
    if series.dtype.kind == "M":
        return _build_date_column(pd.to_datetime(series, cache=False))
    if series.dtype.kind == "m":
        return Column(series.dt.total_seconds().to_numpy(float, na_value=np.nan), unit=SECONDS)
    if pd.api.types.is_numeric_dtype(series) and series.dtype.kind != "b":
        numbers = Column(series.to_numpy(float, na_value=np.nan))
        if series.dtype.kind in "iu" and has_long_integers(numbers.values):
            return TextColumn(_to_arrow_strings(series.astype(object)), "long integer")
        return numbers
    first = series.loc[series.notna()].iloc[:1].tolist() if series.dtype == object else []
    has_durations = any(isinstance(cell, datetime.timedelta) for cell in first)
    return TextColumn(_to_arrow_strings(series), unit=HOURS if has_durations else None)


def _build_date_column(times: pd.Series) -> Column:
    if times.dt.tz is None:
        return Column(to_epoch_days(times.to_numpy()), "date")
    local, utc = times.dt.tz_localize(None).to_numpy(), times.dt.tz_convert(None).to_numpy()
    return Column(to_epoch_days(local), "date", None, (local - utc) / np.timedelta64(1, "h"))


def _to_arrow_strings(series: pd.Series) -> pa.ChunkedArray:
    if series.dtype == object:
        series = series.map(_cell_to_text, na_action="ignore")
    return pa.table({"cells": series.astype("string[pyarrow]")})["cells"]


def _cell_to_text(cell: object) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
