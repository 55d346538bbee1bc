"""The `Table` that all readers return, and the `ReadOptions` that they take."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hpsearch._utils.options import get_declared_options
from hpsearch._utils.text import format_suggestion
from hpsearch.data.read.cell_parsing import detect_decimal_mark, normalize_text
from hpsearch.data.read.columns import Column
from hpsearch.data.read.file_options import FileOptions
from hpsearch.data.read.units import DURATIONS, split_unit
from hpsearch.exceptions import InputError

# The version of the reading rules. A model parses new rows with the version it was trained with.
# In version 1, hidden sheets are eligible, INT96 times overflow, long integers are rounded, zoned
# times are converted to UTC, and an ARFF file is read as delimited text.
RULES_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class ReadOptions(FileOptions):
    """File options, plus hints that only break ties, which are common in a one-row file."""

    likely_names: Sequence[str] = ()
    likely_encoding: str | None = None
    likely_header: bool = True
    # By column name, the normalized texts that identify an extra header row.
    subheadings: Mapping[str, list[str]] = field(default_factory=dict)
    rules: int = RULES_VERSION

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Validate the user's file options. Raise InputError for an unknown key or a bad value."""
        known = get_declared_options(FileOptions)
        for key in options.keys() - known.keys():
            raise InputError(f'Unknown argument "{key}"{format_suggestion(key, known)}')
        return cls(**{k: known[k].check(k, v) for k, v in options.items() if v is not None})


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    lines: np.ndarray  # each row's 1-based line number in the source
    named: bool = True  # false if the columns are only numbered
    unit: str = "row"
    malformed: list[int] = field(default_factory=list)  # lines with too few or too many fields
    encoding: str | None = None
    separator: str | None = None
    unreadable: dict[str, str] = field(default_factory=dict)  # column name to reason
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: np.ndarray) -> Table:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def sample_rows(self, max_rows: int) -> np.ndarray:
        """Return a fixed sample of row indices, random to avoid aliasing with periodic data."""
        if len(self) <= max_rows:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), max_rows, replace=False))

    def find_column(self, name: str) -> str | None:
        if name in self.columns:
            return name
        return next(
            (column for column in self.columns if normalize_name(column) == normalize_name(name)),
            None,
        )

    def resolve_column(self, name_or_position: str) -> str:
        """Return the name of the column with this name or 1-based position."""
        if name := self.find_column(name_or_position):
            return name
        names = list(self.columns)
        if not name_or_position.isdecimal():
            hint = format_suggestion(name_or_position, names)
            if not self.named:
                hint = self._describe_positions()
        elif 1 <= int(name_or_position) <= len(names):
            return names[int(name_or_position) - 1]
        else:
            hint = self._describe_positions()
        raise InputError(f'{self.source} has no column "{name_or_position}"{hint}')

    def _describe_positions(self) -> str:
        hint = "" if self.named else " It seems to have no header; if it has, pass --header."
        return f"; positions run from 1 to {len(self.columns)}.{hint}"

    def infer_decimal_mark(self, fallback: str | None, units: Mapping[str, str | None]) -> str:
        """Infer one decimal mark for the table: "0,5" in one column disambiguates "1,234" in all.

        `units` maps the columns to examine to their units.
        """
        rows = self.sample_rows(max(20, 10_000 // len(self.columns)))

        def get_number_texts(name: str) -> list[str]:
            texts = self.columns[name].get_texts(rows)
            if units[name] is None or units[name] in DURATIONS:
                return texts
            return [split_unit(text)[1] for text in texts]

        detected, ambiguous = detect_decimal_mark(map(get_number_texts, units))
        if mark := detected or fallback:
            return mark
        # Only in a comma-separated file is a comma certainly a thousands separator.
        ambiguous_comma = "," in (ambiguous or "") and self.separator != ","
        if ambiguous and (ambiguous_comma or self.separator == ";"):
            raise InputError(
                f'In {self.source}, "{ambiguous.strip()}" could have a decimal mark or a thousands '
                'mark; pass --decimal "," or --decimal "." to name the decimal one.'
            )
        return "."


def normalize_name(name: str) -> str:
    return normalize_text(re.sub(r"[_\ufeff]|^# ", " ", name))


def make_column_names(header: Sequence[str]) -> list[str]:
    """Return unique names with normalized whitespace. An empty name becomes its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or str(position)
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
