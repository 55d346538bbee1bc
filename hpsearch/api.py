"""The Python API: `tune` and `refit`."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Never

import optuna
import pandas as pd

from hpsearch._utils.text import replace_control_characters
from hpsearch.config.registry import OPTIONS
from hpsearch.config.settings import make_settings
from hpsearch.problems.tabular.model import Model, load_model
from hpsearch.problems.tabular.refit import refit_model
from hpsearch.reporting import result_files
from hpsearch.runner import run_search

StrPath = str | os.PathLike[str]
Columns = str | int | Sequence[str | int]  # names, or positions from 1
Cells = str | float | Sequence[str | float]


@dataclass(frozen=True)
class Tuned:
    """The result of `tune`. It also unpacks as `leaderboard, model`.

    Attributes:
        folder: the output directory.
        leaderboard: the rows of leaderboard.csv, best first.
        model: the saved model, or None for a search on your own code.
        summary: the contents of summary.json.
    """

    folder: Path
    leaderboard: pd.DataFrame = field(repr=False)
    model: Model | None = field(repr=False)
    summary: dict[str, Any] = field(repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.leaderboard, self.model))


def tune(
    data: Any = None,
    target: Any = None,
    *,
    study: StrPath | None = None,
    parameters: dict[str, Any] | None = None,
    try_first: list[dict[str, Any]] | Literal["auto"] | None = None,
    quiet: bool = False,
    # The data
    test: Any = None,
    task: Literal["classification", "regression"] | None = None,
    metric: str | None = None,
    positive: str | float | None = None,
    weight: str | int | None = None,
    drop: Columns | None = None,
    keep: Columns | None = None,
    categorical: Columns | None = None,
    numeric: Columns | None = None,
    missing: Cells | None = None,
    not_missing: Cells | None = None,
    rows: int | None = None,
    split: str | None = None,
    folds: int | Literal["auto"] | None = None,
    # How the file is written
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["day-first", "month-first", "year-first"] | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    # The network
    epochs: int | Literal["auto"] | None = None,
    ensemble: bool | None = None,
    # Your own code
    objective: Callable[[optuna.Trial], float] | str | None = None,
    command: str | None = None,
    direction: Literal["minimize", "maximize"] | None = None,
    trial_timeout: float | None = None,
    gpus: str | int | Sequence[str | int] | None = None,
    keep_scores: bool | None = None,
    # The search
    trials: int | None = None,
    samplers: str | Sequence[str] | None = None,
    repeats: int | None = None,
    seed: int | None = None,
    pruner: Literal["none", "median", "halving", "predictive"] | None = None,
    refine: bool | None = None,
    timeout: float | None = None,
    lookahead: int | None = None,
    report: bool | None = None,
    # Where it runs
    out: StrPath | None = None,
    storage: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
    **unknown: Never,  # so that a misspelt name gets a suggestion
) -> Tuned:
    """Run or resume a search, as `hpsearch run` does.

    An argument left at None takes its value from the study, or else from the default preset.

    Returns:
        The leaderboard, the summary and, for a table, the model.

    Raises:
        InputError: an argument or the data is invalid, or `out` holds a different study.
        HpsearchError: no trial completed, or the storage or the cluster failed.

    Args:
        data: a path, a DataFrame, an array or an (x, y) pair (default: the bundled digits)
        target: a column's name or position from 1, or the targets (default: the last column)
        study: a study file, or a preset: reference, compare or own-data
        parameters: the ranges and fixed values, as in a study file's [parameters]
        try_first: configurations to try before the sampler's
        quiet: print nothing
        metric: what trials are ranked by; with `command`, the name of the score that it prints
    """
    options = dict(locals())
    for name in ("study", "quiet", "unknown"):
        del options[name]
    settings = make_settings(study, options | unknown)
    run_report = run_search(settings, quiet=quiet)
    names, cells = result_files.build_leaderboard(run_report)
    leaderboard = pd.DataFrame(cells, columns=names).astype({"rank": "Int64"})
    searched = run_report.space.searched.values()
    for index, dimension in enumerate(searched, len(names) - len(searched)):
        if isinstance(dimension, tuple) and {int, float} <= set(map(type, dimension)):
            # pandas would turn the choice 1 into 1.0.
            leaderboard.isetitem(index, pd.Series([row[index] for row in cells], dtype=object))
    model = None if settings.code else load_model(run_report.output_directory)
    return Tuned(
        run_report.output_directory, leaderboard, model, result_files.build_summary(run_report)
    )


def _document_options(function: Callable[..., Any]) -> None:
    """The other arguments are described where they are declared."""
    text = inspect.getdoc(function) or ""
    names = [name for name in inspect.signature(function).parameters if name in OPTIONS]
    lines = [f"    {name}: {OPTIONS[name].help}" for name in names if f" {name}: " not in text]
    function.__doc__ = "\n".join([text, *lines]).replace("may be repeated", "may be a list")


_document_options(tune)


def refit(
    folder: StrPath,
    data: Any = None,
    *,
    out: StrPath,
    storage: str | None = None,
    quiet: bool = False,
    **reading: Any,
) -> Model:
    """Train a model's configurations again on all rows, with no search, as `hpsearch refit` does.

    Args:
        folder: the output directory of a search or of an earlier refit
        data: a path, a DataFrame or an (x, y) pair (default: the earlier model's files)
        out: the output directory for the new model
        storage: the URL of the search's database, if it needs a password
        quiet: print nothing
        reading: how the file is written: encoding, separator, decimal, dates, header or sheet

    Returns:
        The new model, which is also saved in `out`.

    Raises:
        InputError: `folder` has no model, the data is missing or invalid, or `out` is in use.
        HpsearchError: training diverged on the new rows.
    """

    def print_note(message: str) -> None:
        if not quiet:
            print(replace_control_characters(message), file=sys.stderr)

    print_note(refit_model(Path(folder), data, Path(out), print_note, storage, **reading))
    return load_model(out)
