"""The subcommands. Each imports its dependencies lazily, to keep start-up fast."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpsearch._utils import output_files
from hpsearch._utils.files import write_atomically
from hpsearch._utils.text import replace_control_characters
from hpsearch.cli.arguments import parse_arguments
from hpsearch.config.settings import make_settings
from hpsearch.data.read.table import ReadOptions


def dispatch_command(arguments: Sequence[str]) -> None:
    options = parse_arguments(list(arguments))
    commands: dict[str, Any] = {
        "run": handle_run,
        "predict": handle_predict,
        "refit": handle_refit,
        "export": handle_export,
        "report": handle_report,
        "experiment": handle_experiment,
    }
    commands[options.pop("subcommand")](**options)


def handle_run(study: str | None = None, **options: Any) -> None:
    settings = make_settings(study, options)
    from hpsearch.runner import run_search

    run_search(settings, quiet=False)


def handle_predict(
    directory: str,
    file: str,
    out: str | None = None,
    include: Sequence[str] = (),
    threshold: float | None = None,
    recall: float | None = None,
    interval: float | None = None,
    **options: Any,
) -> None:
    from hpsearch.problems.tabular.model import load_model
    from hpsearch.problems.tabular.prediction_table import BatchPredictor, check_replaceable

    read_options, model = ReadOptions.from_options(options), load_model(directory)
    decision = model.get_decision(threshold, recall)
    scoring = BatchPredictor(model, include, decision, interval)
    if out is None:
        scoring.write_csv(file, read_options, sys.stdout.buffer)
        sys.stdout.flush()  # a full disk or a closed pipe must show in the exit status
    else:
        path = Path(out).expanduser().resolve()
        output_files.check_safe_to_overwrite(path, [Path(file).expanduser()])
        check_replaceable(path, model.schema)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            scoring.write_csv(file, read_options, stream)
    if decision.threshold is not None:
        _print_to_stderr(
            f'Predicted "{model.positive}" at a probability of {decision.threshold:.4g} or more.'
        )
    for message in scoring.input_warnings.format_messages():
        _print_to_stderr(f"Warning: {message}")


def handle_refit(directory: str, out: str, data: str | None = None, **options: Any) -> None:
    from hpsearch.problems.tabular.refit import refit_model

    print(
        replace_control_characters(
            refit_model(Path(directory), data, Path(out), _print_to_stderr, **options)
        )
    )


def handle_export(directory: str, file: str) -> None:
    from hpsearch.problems.tabular.export import describe_inputs
    from hpsearch.problems.tabular.model import load_model

    model = load_model(directory)
    model.export(file)
    print(replace_control_characters(f"Wrote {file}. {describe_inputs(model)}"))


def handle_report(directory: str, storage: str | None = None) -> None:
    from hpsearch.reporting.console import Console
    from hpsearch.runner.workflow import rebuild_report

    rebuild_report(Path(directory).expanduser(), storage, Console())


def handle_experiment(name: str | None = None, **options: Any) -> None:
    from hpsearch.experiments.registry import format_experiment_list, run_experiment

    settings = make_settings(None, options)
    print(
        run_experiment(name, settings.data, settings.execution.out)
        if name
        else format_experiment_list()
    )


def _print_to_stderr(message: str) -> None:
    print(replace_control_characters(message), file=sys.stderr)
