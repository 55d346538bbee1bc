"""Retraining a model's configurations into a new output directory that records their origin."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hpsearch._utils import output_files
from hpsearch._utils.blas import limit_blas_threads
from hpsearch._utils.files import compute_checksum, locate_file, write_text
from hpsearch._utils.options import get_declared_options
from hpsearch._utils.text import format_count, format_list
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import DIGITS_NAME, Dataset, load_dataset
from hpsearch.data.infer.schema import Schema
from hpsearch.data.read.file_options import FileOptions
from hpsearch.data.read.table import ReadOptions
from hpsearch.exceptions import InputError
from hpsearch.metrics import METRICS
from hpsearch.problems.tabular.model import Model, load_model
from hpsearch.problems.tabular.records import Evaluation, TableFacts
from hpsearch.problems.tabular.retraining import get_training_configs, retrain_model

FORMAT = 1
SOURCE_KEYS = ("data", "test")


@dataclass(frozen=True)
class RefitOrigin:
    """The search that selected a model's configurations. Stored in the summary for later refits."""

    folder: str  # the search's output directory
    metric: str
    test: float | None  # the test score of the search's model
    seed: int
    epochs: int | None  # of its trials
    options: dict[str, Any]  # the serialized `DataOptions` of the latest data
    output_directory: str | None = None  # absolute, of the refit that stored `options`


@dataclass(frozen=True)
class RefitSummary:
    format: int
    refit: RefitOrigin


def refit_model(
    model_directory: Path,
    data: Any,
    output_directory: Path,
    log: Callable[[str], None],
    storage: str | None = None,
    **read_options: Any,
) -> str:
    """Return a message with the note that is saved. `data=None` uses the previous model's files."""
    ReadOptions.from_options(read_options)
    model_directory, output_directory = model_directory.expanduser(), output_directory.expanduser()
    previous_model = load_model(model_directory)
    model_directory = model_directory.parent if model_directory.is_file() else model_directory
    _check_output_directory(output_directory)
    is_search = output_files.contains_run(model_directory)
    origin = (
        _read_search_origin(model_directory, storage)
        if is_search
        else _read_refit_origin(model_directory)
    )
    options = _build_data_options(origin, previous_model.schema, data, read_options)
    if data is None:
        for path in filter(None, (options.data, options.test)):
            log(f"Reading {path}.")
    with limit_blas_threads():
        dataset = load_dataset(options, previous_model.schema)
        for message in [*dataset.facts.notes, *_describe_changes(previous_model, dataset)]:
            log(message)
        configs = get_training_configs(previous_model.ensemble.members, origin.epochs)
        row_count = len(dataset.folds.y)
        log(
            f"Training {format_count(len(configs), 'configuration')} "
            f"on {format_count(row_count, 'row')}."
        )
        model = retrain_model(configs, dataset, origin.seed)

    source = dataset.facts.source + ("" if options.test is None else " and its test file")
    note = _format_note(origin, source, row_count)
    origin = replace(
        origin,
        options=_make_sources_absolute(options.to_json()),
        output_directory=str(output_directory.resolve()),
    )
    summary = {
        "format": FORMAT,
        "note": note,
        "metric": origin.metric,
        "data": {"source": source, "rows": row_count, "classes": model.classes},
        "model": {"test": None, "threshold": model.threshold},
        "refit": msgspec.to_builtins(origin),
    }
    model.save(output_directory / output_files.MODEL)
    write_text(output_directory / output_files.REFIT_README, note + "\n")
    write_text(
        output_directory / output_files.SUMMARY,
        json.dumps(summary, indent=2, ensure_ascii=False) + "\n",
    )
    return f"Wrote {output_directory / output_files.MODEL}.\n{note}"


def _check_output_directory(output_directory: Path) -> None:
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"--out {output_directory} is a file; pass a directory.")
    for name in (
        output_files.MODEL,
        output_files.SUMMARY,
        output_files.REFIT_README,
        *output_files.STORAGE,
    ):
        if (output_directory / name).exists():
            raise InputError(
                f"--out {output_directory} already contains {name}. "
                "Nothing was changed; choose another directory."
            )


def _read_search_origin(directory: Path, storage: str | None) -> RefitOrigin:
    from hpsearch.storage.output_directory import read_run  # Optuna is slow to load

    run = read_run(directory, storage)
    manifest, facts, evaluation = run.manifest, TableFacts.from_run(run), Evaluation.from_run(run)
    data, invocation = facts.data, manifest.invocation
    options = _locate_sources(data.options, directory, facts.output_directory, invocation.directory)
    if data.source != DIGITS_NAME:
        options.setdefault("data", None)
    options |= {"task": data.task, "folds": data.folds}
    column_options = {"weight": data.weight, "positive": data.positive}
    options |= {name: value for name, value in column_options.items() if value is not None}
    is_current = evaluation and evaluation.model == compute_checksum(directory / output_files.MODEL)
    test = evaluation.test if evaluation and is_current else None
    seed, epochs = manifest.search.seed, manifest.problem.steps
    return RefitOrigin(str(directory), facts.metric, test, seed, epochs, options)


def _read_refit_origin(directory: Path) -> RefitOrigin:
    try:
        summary = msgspec.json.decode(
            (directory / output_files.SUMMARY).read_bytes(), type=RefitSummary
        )
    except FileNotFoundError, msgspec.DecodeError:
        raise InputError(
            f"{directory} is not a complete output directory of a search or a refit."
        ) from None
    if summary.format > FORMAT:
        raise InputError(f"{directory} has the newer format {summary.format}; upgrade hpsearch.")
    origin = summary.refit
    return replace(
        origin, options=_locate_sources(origin.options, directory, origin.output_directory)
    )


def _locate_sources(
    options: dict[str, Any],
    output_directory: Path,
    recorded_output_directory: str | None,
    recorded_working_directory: str | None = None,
) -> dict[str, Any]:
    locate = partial(
        locate_file,
        output_directory=output_directory,
        recorded_output_directory=recorded_output_directory,
        recorded_working_directory=recorded_working_directory,
    )
    return options | {key: str(locate(options[key])) for key in SOURCE_KEYS if options.get(key)}


def _make_sources_absolute(options: dict[str, Any]) -> dict[str, Any]:
    return options | {
        key: str(Path(options[key]).expanduser().absolute())
        for key in SOURCE_KEYS
        if options.get(key)
    }


def _build_data_options(
    origin: RefitOrigin, schema: Schema, data: Any, read_options: dict[str, Any]
) -> DataOptions:
    """The schema defines how inputs are parsed; these options give the other columns' roles."""
    inherited_keys = ["task", "folds", "weight", "positive", "split", "missing", "not_missing"]
    if data is None:
        inherited_keys += [*SOURCE_KEYS, *get_declared_options(FileOptions)]
        for path in (origin.options[key] for key in SOURCE_KEYS if key in origin.options):
            if path is None or not Path(path).exists():
                cause = f"{path} does not exist" if path else "Its path was not recorded"
                raise InputError(
                    f"A refit needs the training data. {cause}; pass it with --data (or data=)."
                )
    values = {key: origin.options.get(key) for key in inherited_keys}
    values |= {
        key: value for key, value in (read_options | {"data": data}).items() if value is not None
    }
    values |= {"target": schema.target, "metric": origin.metric}
    method, _, column = (values["split"] or "").partition(":")
    if column.isdecimal() and column not in schema.columns:  # an index into the search's file
        values["split"] = f"{method}:{schema.columns[int(column) - 1]}"
    declared = get_declared_options(DataOptions)
    checked = {
        key: declared[key].check(key, value) for key, value in values.items() if value is not None
    }
    return DataOptions(**checked, seed=origin.seed, hold_out_test=False)


def _describe_changes(previous_model: Model, dataset: Dataset) -> list[str]:
    facts = dataset.facts
    empty = [
        name
        for name, fraction in dataset.training_statistics.missing_shares.items()
        if fraction == 1
    ]
    added = [label for label in facts.classes if label not in previous_model.classes]
    removed = [label for label in previous_model.classes if label not in facts.classes]
    changes: dict[str, list[Any]] = {
        "The earlier model lacked the class": added,
        "These rows, and so the new model, lack the class": removed,
        "The new model cannot learn from columns that are empty in every row:": empty,
    }
    return [f"{prefix} {format_list(names)}." for prefix, names in changes.items() if names]


def _format_note(origin: RefitOrigin, source: str, row_count: int) -> str:
    score = "" if origin.test is None else f" ({METRICS[origin.metric].label} {origin.test:.4g})"
    return (
        f"This model has the configurations selected by the search in {origin.folder}, "
        f"retrained on all {row_count:,} rows of {source}.\n"
        f"It has no test score, since no rows were held out. That search's test score{score} "
        "belongs to the earlier model, and not to this one."
    )
