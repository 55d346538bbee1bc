"""Loads a study file or a preset, and detects options below a table header."""

import tomllib
from pathlib import Path
from typing import Any

from hpsearch._utils.redaction import redact_command
from hpsearch._utils.text import format_suggestion
from hpsearch._utils.validation import validate_mapping
from hpsearch.config.code_options import PLACEHOLDER
from hpsearch.config.registry import KEYS, OPTIONS
from hpsearch.exceptions import InputError

PRESETS = {path.stem: path for path in (Path(__file__).parent / "presets").glob("*.toml")}
# Unlike epochs, seed or workers, these are unlikely to be parameters of the user's code.
SEARCH_ONLY_KEYS = {"trials", "samplers", "pruner", "trial_timeout", "refine", "dask"}


def check_key_positions(
    file_name: str, from_file: dict[str, Any], provided: dict[str, Any], *, is_user_code: bool
) -> None:
    """Refuse an option typed below a table header, which TOML makes a key of that table."""
    values = from_file | provided
    parameters, entries = from_file.get("parameters"), from_file.get("try_first")
    parameters = parameters if isinstance(parameters, dict) else {}
    placeholders = PLACEHOLDER.findall(str(values.get("command", "")))

    def check_table(header: str, table: Any, *, accepts_any_name: bool) -> None:
        for name, value in table.items() if isinstance(table, dict) else ():
            key = name.replace("-", "_")
            if key not in KEYS or name in placeholders:
                continue
            if accepts_any_name and not _is_search_option(key, value, values):
                continue
            hint = ""
            if header == "[parameters]" and "command" in values:
                hint = f" If it is an option of the script, add --{name}={{{name}}} to command."
            raise InputError(
                f"{name} in {file_name} is below {header}, so it would be read as a parameter. "
                f"Move it to the top of the file, above the first table header.{hint}"
            )

    check_table("[parameters]", parameters, accepts_any_name=is_user_code)
    for name, dimension in parameters.items():
        check_table(f"[parameters.{name}]", dimension, accepts_any_name=False)
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict):
            # An objective has no [parameters]; there, a key also set at the top is a parameter.
            known = from_file if "objective" in values else values.get("parameters")
            unknown = {
                k: v for k, v in entry.items() if not isinstance(known, dict) or k not in known
            }
            check_table("[[try_first]]", unknown, accepts_any_name="objective" in values)


def _is_search_option(key: str, value: Any, values: dict[str, Any]) -> bool:
    """Whether `key = value`, among the parameters of the user's code, is meant for the search."""
    if key == "direction":  # but not "forward"
        return isinstance(value, str) and value.strip().lower().startswith(("min", "max"))
    if key == "metric":
        return "command" in values and "metric" not in values
    if key not in SEARCH_ONLY_KEYS:
        return key == "try_first"
    try:
        OPTIONS[key].check(key, value)
    except InputError:
        return False  # such as pruner = "magnitude"
    return True


def load_study_file(study: str) -> dict[str, Any]:
    path = PRESETS.get(study) or Path(study).expanduser()
    if not path.is_file():
        suggestion = "." if path.suffix else format_suggestion(study, sorted(PRESETS))
        raise InputError(
            f'"{redact_command(study)}" is neither a study file nor a preset{suggestion}'
        )
    try:
        values = validate_mapping(path.name, tomllib.loads(path.read_text("utf-8-sig")), KEYS)
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        hint = "" if path.suffix.lower() == ".toml" else " For a table, use --data."
        raise InputError(f"{path.name} is not a readable TOML study file: {error}.{hint}") from None
    for key in values.keys() & {"data", "test"}:
        if not isinstance(values[key], str):
            raise InputError(
                f"{key} in {path.name} must be a path, not {type(values[key]).__name__}."
            )
        values[key] = str(path.parent / Path(values[key]).expanduser())
    file, _, name = str(values.get("objective")).rpartition(":")
    if file.endswith(".py"):
        values["objective"] = f"{path.parent / Path(file).expanduser()}:{name}"
    if "command" in values:
        values["directory"] = str(path.parent)
    return values
