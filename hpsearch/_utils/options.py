"""Options, each declared once as a field of a frozen dataclass.

The command line, study files, `tune` and the resume check are derived from the declaration.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum, auto
from typing import Any

Validator = Callable[[str, Any], Any]  # (key, raw value) -> validated value


class Effect(Enum):
    """What an option affects, and so whether a stored run can resume with a different value."""

    RESULTS = auto()  # cannot resume
    DATA = auto()  # can resume if the data's fingerprint is unchanged
    BUDGET = auto()  # can resume; affects only how long the run continues
    NOTHING = auto()  # can resume; omitted from a command that reproduces the run


@dataclass(frozen=True)
class Option:
    check: Validator
    metavar: str
    help: str
    effect: Effect
    repeatable: bool  # on the command line; other lists are one comma-separated argument


def declare_option(
    check: Validator,
    metavar: str,
    help: str,
    *,
    default: Any = MISSING,
    effect: Effect = Effect.RESULTS,
    repeatable: bool = False,
    secret: bool = False,
) -> Any:
    """Return a dataclass field. Without a `default`, the value comes from the preset."""
    declared = {"option": Option(check, metavar, help, effect, repeatable)}
    return field(default=default, metadata=declared, repr=not secret)


def to_flag(name: str) -> str:
    """Return the command-line flag of the option `name`."""
    return "--" + name.replace("_", "-")


def get_declared_options(options_class: Any) -> dict[str, Option]:
    """Return the options that a dataclass or its instance declares, by name."""
    return {
        member.name: member.metadata["option"]
        for member in fields(options_class)
        if member.metadata
    }


def build_options[T](values: Mapping[str, Any], options_class: type[T]) -> T:
    """Instantiate `options_class` from those validated `values` that are its fields."""
    names = [member.name for member in fields(options_class)]  # type: ignore[arg-type]
    return options_class(**{name: values[name] for name in names if name in values})


def get_identity_values(*option_groups: Any) -> dict[str, Any]:
    """Return the values that a stored run must match in order to resume."""
    return {
        name: getattr(group, name)
        for group in option_groups
        for name, declared in get_declared_options(group).items()
        if declared.effect is Effect.RESULTS
    }
