"""Merges and validates a run's settings: options override the study file, then the preset."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch._utils.options import Effect, build_options
from hpsearch._utils.redaction import redact_options
from hpsearch._utils.validation import validate_mapping
from hpsearch.config.code_options import CodeOptions, is_higher_better
from hpsearch.config.registry import KEYS, OPTIONS, check_options
from hpsearch.config.search_options import (
    ExecutionOptions,
    Invocation,
    SearchOptions,
    TrainingOptions,
)
from hpsearch.config.study_file import check_key_positions, load_study_file
from hpsearch.data.data_options import DataOptions
from hpsearch.exceptions import InputError
from hpsearch.metrics import METRICS


@dataclass(frozen=True)
class Settings:
    search: SearchOptions
    execution: ExecutionOptions
    data: DataOptions = field(repr=False)
    training: TrainingOptions | None  # exactly one of `training` and `code` is set
    code: CodeOptions | None
    parameters: Any  # this and `try_first` are raw user input, which the problem validates
    try_first: Any
    invocation: Invocation
    explicit_keys: frozenset[str]  # the keys that the user has set


def make_settings(study: str | os.PathLike[str] | None, options: dict[str, Any]) -> Settings:
    """`study` is a preset's name or a study file. Options that are None count as unset."""
    study = os.fspath(study) if study is not None else None
    if np.ndim(options.get("target", 0)):  # tune(x, y)
        options = options | {"data": (options.get("data"), options["target"]), "target": None}
    provided = {key: value for key, value in options.items() if value is not None}
    if "directions" in provided:  # Optuna's argument for multiple objectives
        raise InputError("Multiple objectives are not supported; pass direction, not directions.")
    validate_mapping("the settings", provided, KEYS)
    from_file = load_study_file(study) if study else {}
    if "command" in provided:
        from_file.pop("directory", None)
    is_user_code = bool({"objective", "command"} & {*from_file, *provided})
    if study:
        check_key_positions(Path(study).name, from_file, provided, is_user_code=is_user_code)
    provided = check_options(provided, is_user_code=is_user_code)
    explicit = check_options(from_file, is_user_code=is_user_code) | provided
    preset = "own-code" if is_user_code else "own-data" if "data" in explicit else "reference"
    values = check_options(load_study_file(preset), is_user_code=is_user_code) | explicit
    if not is_user_code:
        _check_option_combinations(values)
    elif "direction" not in explicit and is_higher_better(explicit.get("metric", "")):
        raise InputError(
            f'metric "{explicit["metric"]}" suggests that higher is better, but direction defaults '
            "to minimize. Pass --direction maximize (in a study file or Python, direction = "
            '"maximize"), or minimize if lower is better.'
        )
    return Settings(
        build_options(values, SearchOptions),
        build_options(values, ExecutionOptions),
        build_options(values, DataOptions),
        None if is_user_code else build_options(values, TrainingOptions),
        build_options(values, CodeOptions) if is_user_code else None,
        values.get("parameters"),
        values.get("try_first", []),
        Invocation(study, redact_options(_select_reproducing_options(provided)), str(Path.cwd())),
        frozenset(explicit),
    )


def _check_option_combinations(values: dict[str, Any]) -> None:
    for key in ("target", "test"):
        if key in values and "data" not in values:
            raise InputError(f"{key} requires data; pass your file with --data.")
    if "metric" in values and values.get("task") not in (None, METRICS[values["metric"]].task):
        raise InputError(f'metric "{values["metric"]}" is not valid for task "{values["task"]}".')


def _select_reproducing_options(provided: dict[str, Any]) -> dict[str, Any]:
    """Return the options that a command needs to reproduce the trials."""
    selected = {
        key: value
        for key, value in provided.items()
        if key not in OPTIONS or OPTIONS[key].effect is not Effect.NOTHING
    }
    in_memory = [
        key for key in ("data", "test", "objective") if not isinstance(provided.get(key, ""), str)
    ]
    return selected | dict.fromkeys(in_memory)
