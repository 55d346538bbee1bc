"""Parsing of durations and of numbers with a unit or currency."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from hpsearch.data.read.cell_parsing import MAX_VALUE_LENGTH, parse_number, parse_number_candidates

# Durations in text are measured in hours, and DataFrame timedeltas in seconds.
HOURS, SECONDS = "h:mm:ss", "timedelta"
HOURS_MINUTES = "h:mm"  # a separate unit, because it could also mean minutes and seconds
DURATIONS = (HOURS, HOURS_MINUTES)
SECONDS_PER_UNIT = {HOURS: 3600, SECONDS: 1}
CURRENCY_ALIASES = {"us$": "$", "usd": "$", "eur": "€", "gbp": "£"}
# In a column of values such as 1.2k, a bare 900 has a different scale.
MAGNITUDE_SUFFIXES = {
    "k",
    "M",
    "b",
    "bn",
    "mn",
    "thousand",
    "million",
    "billion",
    "lakh",
    "cr",
    "万",
}

_LETTER = r"[^\W\d_]"
_SYMBOL = "[$¢£¤¥֏؋৳฿៛₠-⃀]"
# The digits that a unit may have, as in m2, s-1, x10^9/L, l/100km, /5 and "out of 5".
_UNIT_DIGITS = rf"(?<={_LETTER})-?[23]|(?<={_LETTER})-1|10\^\d+|(?<=/)(?:100?|5)|(?<=of )\d+"
_QUANTITY = re.compile(
    rf"(?P<open>[-+(]?) ?(?P<before>{_LETTER}{{0,3}} ?{_SYMBOL}|{_LETTER}{{1,3}}[./]?)? ?"
    r"(?P<number>[-+(]?[.,]?\d(?:[.,]?\d|['’ ]\d{3})*(?:[eE][-+]?\d+)?)(?:[.,]-+)?(?P<sign>[-)]?) ?"
    rf"(?P<after>(?:{_LETTER}|{_SYMBOL}|[%‰°/\"'′])(?:[^\d()]|{_UNIT_DIGITS}){{0,19}})?"
    r"(?P<close>\)?)"
)
# Other letter prefixes mark a code, as in "Q1" or "SKU 12", unless the number looks like money.
_CURRENCY = re.compile(
    rf"(?i).*{_SYMBOL}|(?:rs|rp|rm|kr|zł|kč|ft|lei|ksh|aed|ars|aud|brl|cad|chf|clp|cny|cop|czk|dkk|egp"
    r"|eur|gbp|hkd|huf|idr|ils|inr|jpy|kes|krw|mxn|myr|ngn|nok|nzd|php|pkr|pln|rmb|ron|rub|sar|sek"
    r"|sgd|thb|try|twd|uah|usd|vnd|zar)\.?"
)
_MONEY = re.compile(r"[ .]\(?-?\d+[.,]\d\d$|\d[.,' ]\d{3}(?!\d)|[A-Z]{3}\d+[.,]\d\d$")
_BRACKETED_UNIT = re.compile(r"(?<=\d) ?[(\[]([^\d()][^()]*)[)\]]$")
_DURATION = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
)


def split_unit(text: str) -> tuple[str, str]:
    """Split a cell into its unit ("" if none) and number: "(US$12)" gives "$" and "(12)"."""
    if len(text) > MAX_VALUE_LENGTH:
        return "", text
    text = " ".join(unicodedata.normalize("NFKC", text).replace("−", "-").split())
    if ":" in text and (duration := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = (float(part or 0) for part in duration.groups())
        unit = HOURS if duration["seconds"] else HOURS_MINUTES
        return unit, f"{24 * days + hours + minutes / 60 + seconds / 3600:.16e}"
    match = _QUANTITY.fullmatch(_BRACKETED_UNIT.sub(r"\1", text))
    if not match:
        return "", text
    prefix, suffix = match["before"] or "", match["after"] or ""
    number = "".join(match.group("open", "number", "sign", "close"))
    if prefix and not (_CURRENCY.fullmatch(prefix) or _MONEY.search(text)):
        return "", text
    unit = _normalize_unit(prefix + suffix)
    return CURRENCY_ALIASES.get(unit, unit), number


def _normalize_unit(unit: str) -> str:
    """Ignore case, spaces, periods and plurals, but keep mW distinct from MW."""
    unit = unit.replace(" ", "").replace(".", "")
    if len(unit) > 2:
        return unit.casefold().removesuffix("s")
    return unit[0] + unit[1:].casefold() if unit.startswith("M") else unit.casefold()


def parse_quantity(text: str, decimal: str, unit: str | None) -> float:
    """Parse a cell that has `unit` or no unit. Return NaN for any other unit."""
    if unit is None:
        return parse_number(text, decimal)
    cell_unit, number = split_unit(text)
    if cell_unit == HOURS and unit in SECONDS_PER_UNIT:
        return float(number) * (SECONDS_PER_UNIT[HOURS] / SECONDS_PER_UNIT[unit])
    if cell_unit == unit or not (cell_unit or unit in MAGNITUDE_SUFFIXES):
        return parse_number(number, decimal)
    return math.nan


def find_unit_affixes(cells: Iterable[str], unit: str) -> tuple[str, str] | None:
    """Return the prefix and suffix that denote `unit` in the first simple cell that has it."""
    for cell in cells:
        match = re.fullmatch(r"([^\d(+−-]*)\d[\d.,]*+([^()−-]*)", cell[:MAX_VALUE_LENGTH])
        if match and split_unit(f"{match[1]}10.25{match[2]}") == (unit, "10.25"):
            return match[1], match[2]
    return None


def count_units(cells: Iterable[str]) -> Counter[str]:
    """Count the numeric cells by unit. The key "" counts numbers without a unit."""
    units: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        unit, number = split_unit(cell)
        if parse_number_candidates(number):
            units[unit] += count
    return units
