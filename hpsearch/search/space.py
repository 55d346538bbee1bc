"""The search space: which parameters are fixed, and the ranges of the others."""

import math
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from hpsearch._utils.options import Validator
from hpsearch._utils.redaction import redact_parameter
from hpsearch._utils.validation import Number, validate_boolean, validate_mapping
from hpsearch.exceptions import InputError

Params = dict[str, Any]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None  # None means 1 for integers, and continuous for floats

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int)

    def to_unit(self, value: float) -> float:
        """A value's position on the range's own scale: 0 at `low` and 1 at `high`."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def from_unit(self, position: float) -> float:
        if self.log:
            return self.low * (self.high / self.low) ** position
        return self.low + position * (self.high - self.low)


class Choices(tuple[Any, ...]):
    """Distinct choices. 1, 1.0 and True differ here, as they do to scikit-learn."""

    def __new__(cls, values: Iterable[Any]) -> Self:
        return super().__new__(cls, {(type(value), value): value for value in values}.values())

    def index(self, value: Any, *_: Any) -> int:
        """The index of the choice of that type and value, or else of the first equal one."""
        first = super().index(value)
        exact = (i for i in range(first, len(self)) if type(self[i]) is type(value))
        return next((i for i in exact if self[i] == value), first)


Dimension = Range | tuple[Any, ...]  # the tuple is a `Choices`


def count_values(dimension: Dimension) -> float:
    """The number of distinct values; infinite for a continuous range."""
    if isinstance(dimension, tuple):
        return len(dimension)
    if not dimension.is_integer and not dimension.step:
        return math.inf if dimension.low < dimension.high else 1
    return round((dimension.high - dimension.low) / (dimension.step or 1)) + 1


def contains_value(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, tuple):
        return value in dimension
    if not isinstance(value, int | float) or not dimension.low <= value <= dimension.high:
        return False
    if not dimension.is_integer and not dimension.step:
        return True
    steps = (value - dimension.low) / (dimension.step or 1)
    return abs(steps - round(steps)) < 1e-8


def get_value_at(dimension: Dimension, index: int) -> Any:
    """The value at `index` of a discrete dimension."""
    if isinstance(dimension, tuple):
        return dimension[index]
    return min(dimension.low + index * (dimension.step or 1), dimension.high)


def snap_value(dimension: Dimension, value: Any) -> Any:
    """The dimension's nearest value. Raises `ValueError` if `value` is outside the dimension."""
    if isinstance(dimension, tuple):
        return dimension[dimension.index(value)]
    if not isinstance(value, int | float) or not dimension.low <= value <= dimension.high:
        raise ValueError(f"{value!r} is outside {dimension}")
    if not dimension.is_integer and not dimension.step:
        return float(value)
    return get_value_at(dimension, round((value - dimension.low) / (dimension.step or 1)))


def sample_value(dimension: Dimension, rng: random.Random) -> Any:
    """A random value, uniform on the dimension's own scale."""
    size = count_values(dimension)
    if isinstance(dimension, tuple) or (size < math.inf and not dimension.log):
        return get_value_at(dimension, rng.randrange(int(size)))
    return snap_value(dimension, min(dimension.from_unit(rng.random()), dimension.high))


def merge_dimensions(known: Dimension, other: Dimension) -> Dimension:
    """One dimension for a parameter whose range differs from trial to trial."""
    if isinstance(known, tuple) and isinstance(other, tuple):
        return Choices([*known, *other])
    if isinstance(known, tuple) or isinstance(other, tuple):
        return known
    number = int if known.is_integer and other.is_integer else float
    low, high = number(min(known.low, other.low)), number(max(known.high, other.high))
    merged = Range(low, high, known.log and other.log, known.step)
    on_one_grid = known.step == other.step and all(
        contains_value(merged, r.low) for r in (known, other)
    )
    return merged if on_one_grid else replace(merged, step=None)


def to_entry(dimension: Dimension) -> Any:
    """The dimension in the notation of a study file."""
    if isinstance(dimension, tuple):
        return list(dimension)
    return {key: value for key, value in vars(dimension).items() if value is not None}


@dataclass(frozen=True)
class Space:
    fixed: Params
    searched: dict[str, Dimension]

    @classmethod
    def parse(cls, table: Any, checks: Mapping[str, Validator]) -> Space:
        """From a user's [parameters], in the order of `checks`, which names all that may occur."""
        space = cls({}, {})
        table = validate_mapping("[parameters]", table, checks)
        for name, check in checks.items():
            if name not in table:
                continue
            values = _parse_dimension(name, table[name], check)
            if isinstance(values, tuple) and len(values) == 1:
                space.fixed[name] = values[0]
            else:
                space.searched[name] = values
        return space

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Space:
        """The reverse of `to_table`."""
        space = cls({}, {})
        for name, value in table.items():
            if isinstance(value, list):
                space.searched[name] = Choices(value)
            elif isinstance(value, dict):
                space.searched[name] = Range(**value)
            else:
                space.fixed[name] = value
        return space

    def to_table(self) -> dict[str, Any]:
        return {name: to_entry(values) for name, values in self.searched.items()} | self.fixed

    def count_configurations(self) -> float:
        """How many distinct configurations there are; infinite if any range is continuous."""
        return math.prod(map(count_values, self.searched.values()))

    def parse_try_first(self, entries: Any, checks: Mapping[str, Validator]) -> tuple[Params, ...]:
        """Each entry has values inside the space for some or all searched parameters."""
        entries = entries if isinstance(entries, list | tuple) else [entries]
        return tuple(self._parse_entry(entry, checks) for entry in entries)

    def _parse_entry(self, entry: Any, checks: Mapping[str, Validator]) -> Params:
        params = {}
        for name, given in validate_mapping("try_first", entry, self.to_table()).items():
            key = f"try_first.{name}"
            value = checks[name](key, given)
            values = self.searched[name] if name in self.searched else (self.fixed[name],)
            if isinstance(values, Range):
                value = Number(values.low, values.high, values.is_integer)(key, value)
            elif value not in values:
                choices, shown = redact_parameter(name, values), redact_parameter(name, value)
                raise InputError(f"{key} must be one of {choices}, not {shown!r}.")
            else:
                value = snap_value(values, value)
            if name in self.searched:
                params[name] = value
        return params


def _parse_dimension(name: str, given: Any, check: Validator) -> Dimension:
    if isinstance(given, list | tuple):
        if not given:
            raise InputError(f"{name} has an empty list of choices.")
        return Choices(check(name, choice) for choice in given)
    if not isinstance(given, dict):
        return (check(name, given),)
    if not isinstance(check, Number):
        raise InputError(f"{name} is not a number, so it takes a list of choices and no range.")
    validate_mapping(f"the range of {name}", given, ("low", "high", "log"))
    if "low" not in given or "high" not in given:
        raise InputError(f"The range of {name} needs both low and high.")
    bound = Number(check.low, check.high, check.is_integer)
    low, high = bound(f"{name}.low", given["low"]), bound(f"{name}.high", given["high"])
    log = validate_boolean(f"{name}.log", given.get("log", False))
    if low > high:
        raise InputError(f"{name}.low ({low:g}) is above {name}.high ({high:g}).")
    if log and low <= 0:
        raise InputError(f"{name}.low must be above 0 in a log range.")
    return Range(low, high, log) if low < high else (low,)
