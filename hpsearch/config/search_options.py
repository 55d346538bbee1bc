"""The options of the search, of its execution, and of the network's training."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from hpsearch._utils.options import Effect, declare_option
from hpsearch._utils.validation import (
    Number,
    OneOf,
    create_integer_validator,
    validate_boolean,
    validate_path,
    validate_string,
    validate_strings,
)
from hpsearch.pruners import PRUNERS
from hpsearch.samplers import SAMPLERS

MAX_TRIALS = 100_000  # per study

extent_option = partial(declare_option, effect=Effect.BUDGET)
runtime_option = partial(declare_option, default=None, effect=Effect.NOTHING)


def _check_samplers(key: str, value: Any) -> tuple[str, ...]:
    names = [name for part in validate_strings(key, value) for name in part.split(",")] or [""]
    return tuple(sorted({OneOf(tuple(SAMPLERS))(key, name) for name in names}))


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    trials: int = extent_option(
        create_integer_validator(1, MAX_TRIALS), "N", "total trials per sampler and repeat"
    )
    samplers: tuple[str, ...] = extent_option(
        _check_samplers, "NAMES", f"one or more of {','.join(SAMPLERS)}"
    )
    repeats: int = extent_option(
        create_integer_validator(1, 200), "R", "independent searches per sampler", default=1
    )
    seed: int = declare_option(
        create_integer_validator(0, 2**63 - 1),
        "S",
        "random seed for the split, samplers and trials",
        default=0,
    )
    pruner: str = declare_option(OneOf(tuple(PRUNERS)), "NAME", f"one of {', '.join(PRUNERS)}")
    refine: bool = extent_option(
        validate_boolean, "", "run a second round in ranges around the best trials", default=False
    )
    timeout: float | None = runtime_option(
        Number(0.001, 1e9), "SECONDS", "approximate time limit for the whole run"
    )
    lookahead: int = declare_option(
        create_integer_validator(1, 10_000),
        "L",
        "maximum pending trials per study (default: 8; for your code, the number of workers)",
        default=8,
    )
    report: bool = runtime_option(
        validate_boolean,
        "",
        "write report.html and reevaluate the best trial on new seeds",
        default=True,
    )


@dataclass(frozen=True, kw_only=True)
class ExecutionOptions:
    """Where trials run and where their results are stored."""

    out: str | None = runtime_option(
        validate_path, "DIR", "the output directory (default: under studies/)"
    )
    storage: str | None = runtime_option(
        validate_string,
        "URL",
        "a database URL to use instead of study.db: postgresql+psycopg://...",
        secret=True,
    )
    workers: int | None = runtime_option(
        create_integer_validator(1, 1024),
        "W",
        "worker processes (default: one per core; for your code, 1)",
    )
    dask: str | None = runtime_option(
        validate_string, "ADDRESS", "run trials on this Dask scheduler's workers"
    )


@dataclass(frozen=True)
class Invocation:
    """The user's arguments, from which reports build the commands that repeat a run."""

    study: str | None
    options: dict[str, Any]  # None stands for a value in memory
    directory: str | None = None  # the working directory, which is the base of relative paths


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    epochs: int | str = declare_option(
        create_integer_validator(1, 10_000, allow_auto=True),
        "E",
        "epochs per trial (with --data, a budget in steps)",
    )
    ensemble: bool = declare_option(
        validate_boolean,
        "",
        "save an ensemble of trials instead of only the best",
        effect=Effect.BUDGET,
    )
