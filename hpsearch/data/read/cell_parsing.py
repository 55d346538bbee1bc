"""Parsing of missing values, numbers and labels in a single cell."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable

from hpsearch._utils.text import format_list

MISSING_TOKENS = frozenset({"", "na", "n/a", "nan", "null", "?", "#n/a", "<na>"})
# These can be real categories, so they count as missing only among numbers and dates.
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {"-", "--", "–", "—", ".", "none", "missing"}
MAX_VALUE_LENGTH = 100  # characters in a number or a date
MAX_EXACT_INTEGER = 2**53  # float64 cannot represent every larger integer
UNIT_SYMBOLS = "%$€£¥₩₹"

_DECORATION = re.compile(rf"^(?:EUR|USD|GBP|CHF|R\$)|(?:EUR|USD|GBP|CHF)$|[\s'’{UNIT_SYMBOLS}]")
_DECIMAL_POINT_NUMBER = re.compile(
    r"[-+]?(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})?(?:\.\d*)?(?:[eE][-+]?\d+)?"
)
_DECIMAL_COMMA_NUMBER = re.compile(
    r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)?(?:,\d*)?(?:[eE][-+]?\d+)?"
)
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}(?:[.,]\d{1,2}|\.\d+)?")

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DAY_MONTH_PATTERN = (
    r"^(?P<first>\d{1,2})(?P<mark>[-/.]) ?(?P<second>\d{1,2})[-/.] ?(?P<last>\d{4}|\d\d)\b"
)
MONTH_YEAR_PATTERN = rf"(?i)^({_MONTH})[- ](\d\d)$"  # Jan-24, as spreadsheets show a month
TIME_PATTERN = r"^\d{1,2}:\d\d(?::\d\d)?(?: ?[aApP][mM])?$"
DATE_PATTERN = "(?i)" + "|".join(
    [
        r"^\d{4}(?:[-/]\d{1,2}$|(?:[-/.년年] ?\d{1,2})(?:[-/.월月] ?\d{1,2}))",
        r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])$",
        r"^\d{1,2}[-/.] ?\d{1,2}[-/.] ?(?:\d{4}|\d\d)(?:$|[ ,T]+\d{1,2}:)",
        rf"^(?:[a-z]+,? )?(?:\d{{1,2}}\w{{0,2}}[-. /]*{_MONTH}|{_MONTH}\.?(?: \d{{1,2}}\w{{0,2}})?)"
        r"[-., /]+(?:\d{4}|\d\d)\b",
        r"^\d{1,2}/\d{4}$",
        TIME_PATTERN,
    ]
)


def normalize_text(text: str) -> str:
    """Normalize Unicode, case and whitespace, so that equivalent texts compare equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def to_label_key(text: str, literal: Collection[str] = ()) -> str:
    """Normalize a label: "" for a missing value, and one key for 1, 1.0, 01 and TRUE.

    Normalized texts in `literal` are kept unchanged, such as a region "na" or a section "1.10".
    """
    key = normalize_text(text)
    if key in literal:
        return key
    key = key.removesuffix(".") or key  # "yes." ends a record in some files
    if _PLAIN_NUMBER.fullmatch(key):
        return format_exact_number(float(key.replace(",", ".")))
    return "" if key in MISSING_TOKENS else {"true": "1", "false": "0"}.get(key, key)


def format_exact_number(value: float) -> str:
    return str(int(value)) if value.is_integer() else repr(value)


def format_cells(cells: Iterable[str], max_items: int = 6) -> str:
    """Quote and truncate `cells` for a message."""
    cells = (" ".join(cell.split()) for cell in cells)
    return format_list(
        (f'"{cell}"' if len(cell) <= 40 else f'"{cell[:39]}…"' for cell in cells), max_items
    )


def parse_number_candidates(text: str) -> dict[str, float]:
    """Return the value of `text` under each valid decimal mark: "1,234" has two."""
    if len(text) > MAX_VALUE_LENGTH and len(text.strip()) > MAX_VALUE_LENGTH:
        return {}
    text = _DECORATION.sub("", unicodedata.normalize("NFKC", text).strip()).replace("−", "-")
    if text.startswith("(") and text.endswith(")"):  # accounting notation for negatives
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not re.match(r"[-+]?[.,]?\d", text):
        return {}
    candidates = {}
    if _DECIMAL_POINT_NUMBER.fullmatch(text):
        candidates["."] = float(text.replace(",", ""))
    if _DECIMAL_COMMA_NUMBER.fullmatch(text):
        candidates[","] = float(text.replace(".", "").replace(",", "."))
    return candidates


def parse_number(text: str, decimal: str) -> float:
    candidates = parse_number_candidates(text)
    return candidates.get(decimal, next(iter(candidates.values()), math.nan))


def is_number_or_date(text: str) -> bool:
    """Detect a number or a date, both of which are rare in a header."""
    return bool(
        _PLAIN_NUMBER.fullmatch(text)
        or parse_number_candidates(text)
        or re.search(DATE_PATTERN, text.strip())
    )


def drop_missing(cells: Iterable[str]) -> list[str]:
    """Return the cells that are not missing-value tokens of a numeric column."""
    return [cell for cell in cells if normalize_text(cell) not in NUMERIC_MISSING_TOKENS]


def are_mostly_numbers_or_dates(cells: Iterable[str]) -> bool:
    cells = drop_missing(cells)
    return 2 * sum(map(is_number_or_date, cells)) > len(cells)


def detect_decimal_mark(columns: Iterable[list[str]]) -> tuple[str | None, str | None]:
    """Return the majority decimal mark of unambiguous cells, and an ambiguous cell, or None."""
    votes: list[str] = []
    ambiguous_cell = None
    for cells in columns:
        max_votes = len(votes) + 5
        for cell in dict.fromkeys(cell for cell in cells if "." in cell or "," in cell):
            candidates = parse_number_candidates(cell)
            if len(set(candidates.values())) == 2:
                ambiguous_cell = cell
            elif len(candidates) == 1:
                votes += candidates
            if len(votes) == max_votes:
                break
        if abs(votes.count(".") - votes.count(",")) > 100:
            break
    return (max(".,", key=votes.count) if votes else None), ambiguous_cell
