"""Validators of single values, shared by study files, options and Python arguments."""

import math
import numbers
import os
from dataclasses import dataclass
from typing import Any

from hpsearch._utils.text import format_suggestion
from hpsearch.exceptions import InputError


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    is_integer: bool = False
    allow_auto: bool = False  # "auto" is allowed too

    def __call__(self, key: str, value: Any) -> Any:
        if self.allow_auto and value == "auto":
            return value
        number_type = numbers.Integral if self.is_integer else numbers.Real
        if isinstance(value, number_type) and not isinstance(value, bool):
            number = int(value) if self.is_integer else float(value)  # type: ignore[call-overload]
            if self.low <= number <= self.high and math.isfinite(number):
                return number
        bounds = [f"{b:,}" if self.is_integer else f"{b:g}" for b in (self.low, self.high)]
        expected = "an integer" if self.is_integer else "a number"
        raise InputError(f"{key} must be {expected} from {' to '.join(bounds)}, not {value!r}.")


@dataclass(frozen=True)
class OneOf:
    choices: tuple[str, ...]

    def __call__(self, key: str, value: Any) -> str:
        normalized = {choice.replace("-", "_"): choice for choice in self.choices}
        if choice := normalized.get(str(value).strip().lower().replace("-", "_")):
            return choice
        raise InputError(f'{key} cannot be "{value}"{format_suggestion(str(value), self.choices)}')


def validate_boolean(key: str, value: Any) -> bool:
    if isinstance(value, bool):
        return value
    raise InputError(f"{key} must be true or false, not {value!r}.")


def validate_string(key: str, value: Any) -> str:
    if isinstance(value, str | int) and not isinstance(value, bool) and str(value):
        return str(value)
    raise InputError(f"{key} must be a non-empty string, not {value!r}.")


def validate_strings(key: str, value: Any) -> tuple[str, ...]:
    return tuple(
        validate_string(key, v) for v in (value if isinstance(value, list | tuple) else [value])
    )


def validate_mapping(name: str, value: Any, known_keys: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a table of names and values, not {value!r}.")
    for key in value:
        if key not in known_keys:
            raise InputError(
                f'Unknown key "{key}" in {name}{format_suggestion(str(key), known_keys)}'
            )
    return value


def validate_path(key: str, value: Any) -> str:
    return validate_string(key, os.fspath(value) if isinstance(value, os.PathLike) else value)


def create_integer_validator(low: int, high: int, *, allow_auto: bool = False) -> Number:
    return Number(low, high, is_integer=True, allow_auto=allow_auto)
