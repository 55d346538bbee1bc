"""User options that describe a file's format."""

import io
from dataclasses import dataclass
from functools import partial
from typing import Any

from hpsearch._utils.options import Effect, declare_option
from hpsearch._utils.validation import OneOf, validate_boolean, validate_string
from hpsearch.exceptions import InputError

data_option = partial(declare_option, default=None, effect=Effect.DATA)


def _validate_encoding(key: str, value: Any) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), validate_string(key, value)).encoding
    except LookupError:
        raise InputError(f'{key} "{value}" is not known; try utf-8, cp1252 or cp949.') from None


def _validate_separator(key: str, value: Any) -> str:
    separator = {"tab": "\t", "\\t": "\t", " ": "space"}.get(
        validate_string(key, value), str(value)
    )
    if separator == "space" or (len(separator.encode()) == 1 and separator not in '"\r\n'):
        return separator
    raise InputError(f'{key} must be one character, "tab" or "space", not {value!r}.')


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """An option that is None is detected from the file."""

    encoding: str | None = data_option(_validate_encoding, "NAME", "such as utf-8, cp1252 or cp949")
    separator: str | None = data_option(
        _validate_separator, "CHAR", 'one character, "tab" or "space"'
    )
    decimal: str | None = data_option(OneOf((".", ",")), "CHAR", 'the decimal mark, "." or ","')
    dates: str | None = data_option(
        OneOf(("day-first", "month-first", "year-first")), "ORDER", "day-, month- or year-first"
    )
    header: bool | None = data_option(
        validate_boolean, "", "whether the first row names the columns"
    )
    sheet: str | None = data_option(validate_string, "NAME", "the worksheet (default: the fullest)")
