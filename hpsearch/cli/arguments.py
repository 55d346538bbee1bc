"""The argument parser."""

import argparse
from contextlib import suppress
from typing import Any, NoReturn

from hpsearch._utils.options import get_declared_options, to_flag
from hpsearch._utils.text import format_suggestion
from hpsearch._utils.validation import Number, validate_boolean
from hpsearch._version import __version__
from hpsearch.config.code_options import CodeOptions
from hpsearch.config.registry import OPTIONS
from hpsearch.config.search_options import ExecutionOptions, SearchOptions, TrainingOptions
from hpsearch.data.data_options import DataOptions
from hpsearch.data.read.file_options import FileOptions
from hpsearch.exceptions import InputError

FILE_OPTIONS = list(get_declared_options(FileOptions))
RUN_OPTION_GROUPS = {
    "data": [name for name in get_declared_options(DataOptions) if name not in FILE_OPTIONS],
    "file format (detected by default)": FILE_OPTIONS,
    "network training": list(get_declared_options(TrainingOptions)),
    "your code (--metric names the score that a command prints)": [
        name for name in get_declared_options(CodeOptions) if name != "metric"
    ],
    "search": list(get_declared_options(SearchOptions)),
    "execution and storage": list(get_declared_options(ExecutionOptions)),
}
DESCRIPTION = "Hyperparameter search for your own code, or for a neural network on a table."
POSITIONAL_ARGUMENTS = ("subcommand", "study", "directory", "file", "name")
EXPERIMENT_OPTIONS = ["data", "target", "task", "drop", "seed", "out", *FILE_OPTIONS]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help.")


def parse_arguments(arguments: list[str]) -> dict[str, Any]:
    parsed, unknown = _build_parser().parse_known_args(arguments)
    if unknown:
        argument = unknown[0].split("=")[0]
        if not argument.startswith("-"):
            raise InputError(f'Unexpected argument "{argument}"; quote values that contain spaces.')
        known = [to_flag(name) for name in vars(parsed) if name not in POSITIONAL_ARGUMENTS]
        raise InputError(f"Unknown option {argument}{format_suggestion(argument, known)}")
    return {name: value for name, value in vars(parsed).items() if value is not None}


def _build_parser() -> _Parser:
    parser = _Parser(prog="hpsearch", description=DESCRIPTION)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")

    def add_command(name: str, help_text: str, usage: str) -> argparse.ArgumentParser:
        usage = f"hpsearch {name} {usage} [options]"
        return commands.add_parser(name, help=help_text, description=help_text, usage=usage)

    run = add_command("run", "start or resume a hyperparameter search", "[STUDY]")
    run.add_argument(
        "study",
        nargs="?",
        metavar="STUDY",
        help="a TOML file, or a preset: reference, compare or own-data",
    )
    for title, names in RUN_OPTION_GROUPS.items():
        _add_options(run.add_argument_group(title), names)

    predict = add_command("predict", "predict new rows with a search's best model", "FOLDER FILE")
    predict.add_argument("directory", metavar="FOLDER")
    predict.add_argument("file", metavar="FILE")
    predict.add_argument("--out", metavar="CSV", help="the output file (default: standard output)")
    predict.add_argument(
        "--include", metavar="COL", action="append", help="copy a column, such as an id, verbatim"
    )
    for name, metavar, help_text in [
        ("threshold", "P", "predict the positive class at or above this probability"),
        ("recall", "R", "choose the threshold that reaches this recall of the positive class"),
        ("interval", "LEVEL", "add prediction intervals with this coverage, such as 0.9"),
    ]:
        predict.add_argument(to_flag(name), metavar=metavar, type=_parse_number, help=help_text)
    _add_options(predict, FILE_OPTIONS)

    refit = add_command("refit", "retrain a model's configurations on all rows", "FOLDER --out DIR")
    refit.add_argument("directory", metavar="FOLDER")
    refit.add_argument(
        "--data", metavar="PATH", help="the training data (default: the search's data)"
    )
    refit.add_argument(
        "--out", metavar="DIR", required=True, help="the new model's output directory"
    )
    _add_options(refit, ["storage", *FILE_OPTIONS])

    export = add_command("export", "export a model to ONNX", "FOLDER MODEL.onnx")
    export.add_argument("directory", metavar="FOLDER")
    export.add_argument("file", metavar="MODEL.onnx")

    report = add_command("report", "rebuild the report and the leaderboard from storage", "FOLDER")
    report.add_argument("directory", metavar="FOLDER")
    _add_options(report, ["storage"])

    experiment = add_command("experiment", "show why a network learns or does not", "[NAME]")
    experiment.add_argument("name", nargs="?", metavar="NAME", help="omit to list the experiments")
    _add_options(experiment, EXPERIMENT_OPTIONS)
    return parser


def _add_options(parser: Any, names: list[str]) -> None:
    for name in names:
        option = OPTIONS[name]
        keywords: dict[str, Any] = {"metavar": option.metavar}
        if option.check is validate_boolean:
            keywords = {"action": argparse.BooleanOptionalAction}
        elif option.repeatable:
            keywords["action"] = "append"
        elif isinstance(option.check, Number):
            keywords["type"] = _parse_number
        parser.add_argument(to_flag(name), help=option.help, **keywords)


def _parse_number(text: str) -> int | float | str:
    """Return non-numeric text unchanged, so that the option's validator reports it."""
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return text
