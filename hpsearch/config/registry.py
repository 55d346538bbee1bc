"""The registry of all options, by key."""

from typing import Any

from hpsearch._utils.options import get_declared_options
from hpsearch.config.code_options import CodeOptions
from hpsearch.config.search_options import ExecutionOptions, SearchOptions, TrainingOptions
from hpsearch.data.data_options import DataOptions
from hpsearch.exceptions import InputError

CODE_OPTIONS = get_declared_options(CodeOptions)
TABLE_OPTIONS = get_declared_options(DataOptions) | get_declared_options(TrainingOptions)
OPTIONS = {
    name: option
    for options_class in (
        CodeOptions,
        DataOptions,
        TrainingOptions,
        SearchOptions,
        ExecutionOptions,
    )
    for name, option in get_declared_options(options_class).items()
}
KEYS = [*OPTIONS, "parameters", "try_first"]


def check_options(values: dict[str, Any], *, is_user_code: bool) -> dict[str, Any]:
    """Validate and convert `values`. Only `metric` is in both CODE_OPTIONS and TABLE_OPTIONS."""
    allowed, other = (
        (CODE_OPTIONS, TABLE_OPTIONS) if is_user_code else (TABLE_OPTIONS, CODE_OPTIONS)
    )
    for key in values:
        if key in other and key not in allowed:
            relation = "cannot be combined with" if is_user_code else "requires"
            raise InputError(f"{key} {relation} objective or command.")
    options = OPTIONS | allowed
    return {
        key: options[key].check(key, value) if key in options else value
        for key, value in values.items()
    }
