"""Table columns, and their conversion to numbers, dates or labels."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hpsearch.data.read.cell_parsing import MAX_EXACT_INTEGER, format_exact_number, to_label_key
from hpsearch.data.read.units import SECONDS_PER_UNIT


@dataclass(frozen=True)
class Labels:
    """Row i has the label `keys[codes[i]]`. Keys are sorted, and the first is "", for missing."""

    codes: np.ndarray
    keys: list[str]
    spellings: list[str]  # the most frequent spelling of each key
    merged_spellings: list[list[str]] = field(
        default_factory=list
    )  # the spellings that share a key
    missing_spellings: list[str] = field(default_factory=list)  # spellings read as missing values

    @classmethod
    def from_texts(
        cls, codes: np.ndarray, texts: Sequence[str], literal: Collection[str] = ()
    ) -> Labels:
        """Merge the `texts` that have the same key. See `to_label_key` for `literal`."""
        text_keys = [to_label_key(text, literal) for text in texts]
        spellings: dict[str, dict[str, None]] = {"": {}}  # by key, most frequent first
        for i in np.bincount(codes, minlength=len(texts)).argsort(kind="stable")[::-1].tolist():
            spellings.setdefault(text_keys[i], {})[" ".join(texts[i].split())] = None
        keys = sorted(spellings)
        key_to_code = {key: i for i, key in enumerate(keys)}
        return cls(
            np.array([key_to_code[key] for key in text_keys], np.int32).take(codes),
            keys,
            ["", *(next(iter(spellings[key])) for key in keys[1:])],
            [list(spellings[key]) for key in keys[1:] if len(spellings[key]) > 1],
            list(spellings[""]),
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Labels:
        return Labels(
            self.codes[rows],
            self.keys,
            self.spellings,
            self.merged_spellings,
            self.missing_spellings,
        )

    def find_key(self, key: str) -> slice:
        """Return the position of `key` in `keys` as a slice, which is empty if it is absent."""
        return slice(bisect_left(self.keys, key), bisect_right(self.keys, key))

    def mask_keys(self, keys: Collection[str]) -> Labels:
        """Return a copy in which the labels in `keys` are missing values."""
        is_masked = np.array([key in keys for key in self.keys])
        return replace(self, codes=np.where(is_masked[self.codes], 0, self.codes))

    def concatenate(self, other: Labels) -> Labels:
        """Append the rows of `other`. A key that occurs in both keeps the spelling in `self`."""
        spelling = dict(zip(other.keys, other.spellings)) | dict(zip(self.keys, self.spellings))
        keys = sorted(spelling)
        key_to_code = {key: i for i, key in enumerate(keys)}
        codes = [
            np.array([key_to_code[key] for key in part.keys], np.int32)[part.codes]
            for part in (self, other)
        ]
        return Labels(np.concatenate(codes), keys, [spelling[key] for key in keys])

    def count_rows(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.keys))


# A parsed column: labels, pixels (rows, n), or numbers or days since 1970 with NaN if missing.
Values = np.ndarray | Labels


def concatenate_values(first: Values, second: Values) -> Values:
    if isinstance(first, Labels) and isinstance(second, Labels):
        return first.concatenate(second)
    return np.concatenate([np.asarray(first), np.asarray(second)])


def mask_infinities(numbers: np.ndarray) -> np.ndarray:
    """Replace with NaN infinities and sentinels such as 1e300, whose squares overflow."""
    if np.fmax.reduce(numbers, initial=0) > 1e100 or np.fmin.reduce(numbers, initial=0) < -1e100:
        return np.where(np.abs(numbers) > 1e100, np.nan, numbers)
    return numbers


def has_long_integers(integers: np.ndarray) -> bool:
    bounds = np.fmin.reduce(integers, initial=0), np.fmax.reduce(integers, initial=0)
    return any(abs(float(bound)) >= MAX_EXACT_INTEGER for bound in bounds)


@dataclass(frozen=True)
class Dates:
    days: np.ndarray  # since 1970, in local time
    order: str | None = None  # the order of day and month, for formats that allow both
    utc_offsets: np.ndarray | None = None  # in hours; NaN for a time with no zone


@dataclass(eq=False, repr=False)
class Column:
    """A column whose type is declared by the source."""

    values: np.ndarray
    kind: str = "number"  # or date or pixels
    unit: str | None = None
    utc_offsets: np.ndarray | None = None  # in hours, for timezone-aware values

    def take(self, rows: np.ndarray) -> Column:
        offsets = None if self.utc_offsets is None else self.utc_offsets[rows]
        return Column(self.values[rows], self.kind, self.unit, offsets)

    def get_texts(self, rows: np.ndarray) -> list[str]:
        """Return the cells in `rows`, or an empty list if this is not a text column."""
        return []

    def to_source_texts(self) -> list[str]:
        """Return every cell as written in the source, with "" for an empty cell."""
        if self.kind == "date":
            return [format_date(day) for day in self.values]
        return ["" if value != value else str(value).removesuffix(".0") for value in self.values]

    def to_numbers(self, decimal: str, unit: str | None = None) -> np.ndarray:
        numbers = mask_infinities(np.ascontiguousarray(self.values, float))
        if self.unit in SECONDS_PER_UNIT and unit in SECONDS_PER_UNIT:
            return numbers / (SECONDS_PER_UNIT[unit] / SECONDS_PER_UNIT[self.unit])
        return numbers

    def to_dates(self, order: str | None, fallback: str | None) -> Dates:
        """`order` is the --dates option; `fallback` applies if the values are ambiguous."""
        return Dates(self.values, None, self.utc_offsets)

    def to_labels(self, literal: Collection[str] = ()) -> Labels:
        distinct, codes = np.unique(self.values, return_inverse=True)
        texts = [format_exact_number(float(v)) if math.isfinite(v) else "" for v in distinct]
        return Labels.from_texts(codes, texts, literal)


def format_date(days: float) -> str:
    if math.isnan(days):
        return ""
    timestamp = str(np.datetime64(round(days * 86_400), "s"))
    return timestamp.removesuffix("T00:00:00").replace("T", " ")
