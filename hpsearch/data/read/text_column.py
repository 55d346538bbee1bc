"""Text columns. Arrow converts regular cells; each distinct irregular cell is parsed once."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpsearch.data.read.columns import Column, Dates, Labels, mask_infinities
from hpsearch.data.read.dates import parse_dates, parse_iso_dates
from hpsearch.data.read.units import find_unit_affixes, parse_quantity

_EMPTY = pa.scalar("")


class TextColumn(Column):
    """`kind` is "text" unless the source declares a type; `typed` may then hold the values."""

    def __init__(
        self,
        cells: pa.ChunkedArray,
        kind: str = "text",
        unit: str | None = None,
        typed: Column | None = None,
    ) -> None:
        self.cells, self.kind, self.unit, self.typed = cells, kind, unit, typed

    @classmethod
    def from_texts(cls, cells: Sequence[str | None]) -> Self:
        return cls(pa.chunked_array([cells], pa.string()))

    def take(self, rows: np.ndarray) -> Self:
        """`rows` must be ascending. Works per chunk, as Arrow's `take` concatenates all chunks."""
        if len(rows) == len(self.cells):
            return self
        chunks = self.cells.chunks
        starts = np.cumsum([0, *map(len, chunks)])
        parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        chunks = [chunk.take(part - start) for chunk, part, start in zip(chunks, parts, starts)]
        subset = copy(self)
        subset.cells = pa.chunked_array(chunks, self.cells.type)
        subset.typed = self.typed and self.typed.take(rows)
        return subset

    def get_texts(self, rows: np.ndarray) -> list[str]:
        return [cell or "" for cell in self.take(rows).cells.to_pylist()]

    def to_source_texts(self) -> list[str]:
        if self.typed and self.kind == "text":
            return self.typed.to_source_texts()
        return [cell or "" for cell in self.cells.to_pylist()]

    def to_numbers(self, decimal: str, unit: str | None = None) -> np.ndarray:
        if decimal == ".":
            with suppress(pa.ArrowInvalid):
                return _cast_to_floats(self.cells)
        cells = pc.utf8_trim_whitespace(self.cells)
        plain, numbers = _parse_plain_numbers(cells, decimal, unit)
        irregular = pc.invert(plain)
        codes, texts = _dictionary_encode(cells.filter(irregular))
        parsed = np.array([parse_quantity(text, decimal, unit) for text in texts.to_pylist()])
        numbers[irregular.to_numpy()] = mask_infinities(parsed)[codes]
        return numbers

    def to_dates(self, order: str | None, fallback: str | None) -> Dates:
        if self.typed and self.kind == "date":
            return self.typed.to_dates(order, fallback)
        if (days := parse_iso_dates(self.cells)) is not None:
            return Dates(days, order)
        codes, texts = _dictionary_encode(self.cells)
        dates = parse_dates(texts, order, fallback)
        offsets = None if dates.utc_offsets is None else dates.utc_offsets[codes]
        return Dates(dates.days[codes], dates.order, offsets)

    def to_labels(self, literal: Collection[str] = ()) -> Labels:
        codes, texts = _dictionary_encode(self.cells)
        return Labels.from_texts(codes, texts.to_pylist(), literal)


def _parse_plain_numbers(
    cells: pa.ChunkedArray, decimal: str, unit: str | None
) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Return a mask of the cells that are empty or in the column's common format, and values."""
    affixes = find_unit_affixes(cells[:100].drop_null().to_pylist(), unit) if unit else ("", "")
    if affixes is None:
        return cells.is_null(), np.full(len(cells), np.nan)
    prefix, suffix = affixes
    thousands = "," if decimal == "." else "."
    number = rf"-?(\d+|[1-9]\d?\d?([{thousands}]\d\d\d)+)([{decimal}]\d+)?"
    plain = pc.match_substring_regex(cells, f"^{re.escape(prefix)}{number}{re.escape(suffix)}$")
    digits = pc.if_else(plain, cells, None)
    if prefix or suffix:
        digits = pc.utf8_slice_codeunits(digits, len(prefix), -len(suffix) or None)
    digits = pc.replace_substring(digits, thousands, "")
    if decimal == ",":
        digits = pc.replace_substring(digits, ",", ".")
    return plain.fill_null(True), _cast_to_floats(digits)


def _cast_to_floats(cells: pa.ChunkedArray) -> np.ndarray:
    numbers, start = np.empty(len(cells)), 0
    for chunk in cells.chunks:  # one at a time, so that Arrow reuses one small buffer
        numbers[start : start + len(chunk)] = chunk.cast(pa.float64()).to_numpy(False)
        start += len(chunk)
    return mask_infinities(numbers)


def _dictionary_encode(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    if not len(cells):
        return np.array([], np.int32), pa.array([], pa.string())
    filled = cells.fill_null(_EMPTY) if cells.null_count else cells
    encoded = filled.dictionary_encode().combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary
