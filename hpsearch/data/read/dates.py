"""Parsing of dates from text."""

import re
import threading
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from hpsearch.data.read.cell_parsing import (
    DATE_PATTERN,
    DAY_MONTH_PATTERN,
    MAX_VALUE_LENGTH,
    MONTH_YEAR_PATTERN,
    TIME_PATTERN,
)
from hpsearch.data.read.columns import Dates
from hpsearch.exceptions import InputError

MAX_MONTH_YEAR_VALUES = 5000
MAX_ZONES = 200
ZONE_PATTERN = (
    r"\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?(?P<zone> ?(?:Z|UTC|GMT|(?P<name>[A-Z]{2,3}T)"
    r"|(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?: [A-Z]{3,4})?))$"
)
_WARNING_FILTERS_LOCK = threading.Lock()


def parse_iso_dates(texts: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
    """Cast plain ISO dates to days since 1970. Return None if any text has another format."""
    try:
        if len(texts) > 20:
            texts[:20].cast(pa.timestamp("us"))  # a failed cast is slow, so try a sample first
        return to_epoch_days(texts.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def parse_dates(texts: pa.Array, order: str | None, fallback: str | None) -> Dates:
    """Parse `texts` as dates. Invalid values become NaN."""
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.greater(pc.binary_length(texts), MAX_VALUE_LENGTH), "", texts)
    texts, offsets = _strip_time_zones(texts)
    days = parse_iso_dates(pc.if_else(pc.equal(texts, ""), None, texts))
    if days is None:
        order = order or infer_date_order(texts, fallback)
        days = _parse_days(texts, order)
    return Dates(days, order, offsets)


def _strip_time_zones(texts: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """Return the local times without their zone suffixes, and the UTC offsets in hours."""
    remaining = _to_mask(pc.match_substring_regex(texts, ZONE_PATTERN))
    if not remaining.any():
        return texts, None
    offsets = np.full(len(texts), np.nan)
    for _ in range(MAX_ZONES):  # one zone per pass, since parsing each text is slow
        match = re.search(ZONE_PATTERN, texts[int(remaining.argmax())].as_py())
        if not match or not remaining.any():
            break
        rows = remaining & _to_mask(pc.ends_with(texts, match["zone"]))
        texts = pc.if_else(rows, pc.utf8_slice_codeunits(texts, 0, -len(match["zone"])), texts)
        if not match["name"]:  # abbreviations such as CST are ambiguous
            hours = int(match["hours"] or 0) + int(match["minutes"] or 0) / 60
            offsets[rows] = -hours if match["sign"] == "-" else hours
        remaining &= ~rows
    return texts, offsets


def _to_mask(condition: pa.Array) -> np.ndarray:
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def infer_date_order(texts: pa.Array, fallback: str | None) -> str | None:
    """Infer the field order of dates such as 01/02/2024. Return None if there are none."""
    parts = pc.extract_regex(texts, DAY_MONTH_PATTERN)
    texts, parts = texts.filter(parts.is_valid()), parts.drop_null()
    if not len(texts):
        return None
    first, second, last = (parts.field(i).cast(pa.int16()).to_numpy() for i in (0, 2, 3))
    last_is_a_day = last.max() <= 31 and len(set(last)) > 20
    first_is_a_year = first.min() > 12 and np.ptp(first) < 12
    if last_is_a_day and first_is_a_year:  # as in 24-01-31
        return "year-first"
    day_first, month_first = (first > 12).sum(), (second > 12).sum()
    if day_first != month_first:
        return "day-first" if day_first > month_first else "month-first"
    if parts.field("mark")[0].as_py() == "." or (first == second).all():
        return "day-first"
    if fallback:
        return fallback
    raise InputError(
        f'"{texts[int(np.argmax(first != second))]}" could have the day or the month first; '
        "pass --dates day-first or --dates month-first."
    )


def _parse_days(texts: pa.Array, order: str | None) -> np.ndarray:
    if order == "year-first":
        texts = pc.replace_substring_regex(texts, r"^(\d\d[-/.])", r"20\1")
    if len(texts) < MAX_MONTH_YEAR_VALUES:
        texts = pc.replace_substring_regex(texts, MONTH_YEAR_PATTERN, r"01 \1 \2")
    is_date = _to_mask(pc.match_substring_regex(texts, DATE_PATTERN))
    if any(
        re.search(f"{TIME_PATTERN}|[년年]", text)
        for text in texts.filter(is_date)[:100].to_pylist()
    ):
        for old, new in (
            (f"({TIME_PATTERN})", r"1970-01-01 \1"),
            ("[년年월月] ?", "-"),
            ("[일日]", ""),
        ):
            texts = pc.replace_substring_regex(texts, old, new)
    cells, day_first = texts.to_numpy(zero_copy_only=False), order != "month-first"
    # `dayfirst` would also swap the day and month of 2024-01-02, so parse each group separately.
    is_ambiguous = _to_mask(pc.match_substring_regex(texts, DAY_MONTH_PATTERN))
    days = np.full(len(cells), np.nan)
    for rows, swap in ((is_date & is_ambiguous, day_first), (is_date & ~is_ambiguous, False)):
        if rows.any():
            # pandas warns when it infers a format; the caller reports unparsed values.
            with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
                days[rows] = _parse_with_common_format(cells[rows], swap)
    return days


def _parse_with_common_format(cells: np.ndarray, day_first: bool) -> np.ndarray:
    """Try the first cell's format, which is fast, then the general parser for the rest."""
    common_format = guess_datetime_format(cells[0], dayfirst=day_first) or "mixed"
    days = np.full(len(cells), np.nan)
    for date_format in (common_format, "mixed"):
        unparsed = np.isnan(days)
        if not unparsed.any():
            break
        times = pd.to_datetime(
            cells[unparsed],
            format=date_format,
            dayfirst=day_first,
            errors="coerce",
            utc=True,
            cache=False,
        )
        days[unparsed] = to_epoch_days(times.tz_localize(None).to_numpy())
    return days


def to_epoch_days(times: np.ndarray) -> np.ndarray:
    return (times.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")
