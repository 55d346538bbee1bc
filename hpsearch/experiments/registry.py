"""The registry of experiments. Each module's docstring is its description in the listing."""

from dataclasses import replace
from pathlib import Path

from hpsearch._utils import output_files
from hpsearch._utils.files import write_csv
from hpsearch._utils.text import format_suggestion
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from hpsearch.exceptions import InputError
from hpsearch.experiments import (
    activation_statistics,
    batch_norm,
    initialization,
    input_scaling,
    regularization,
)
from hpsearch.experiments.context import SEED_COUNT, ExperimentContext
from hpsearch.problems.tabular.report.model_text import describe_data
from hpsearch.reporting.console import Console

MAX_ROWS = 1250  # bounds the run time on any dataset
EXPERIMENTS = {
    "activations": activation_statistics,
    "initialization": initialization,
    "batch-norm": batch_norm,
    "regularization": regularization,
    "input-scaling": input_scaling,
}


def format_experiment_list() -> str:
    return "\n".join(f"{name:16}{module.__doc__}" for name, module in EXPERIMENTS.items())


def run_experiment(name: str, options: DataOptions, out: str | None) -> str:
    """Write the experiment's figure and CSV file, and return its conclusions as text."""
    if name not in EXPERIMENTS:
        raise InputError(f'Unknown experiment "{name}"{format_suggestion(name, EXPERIMENTS)}')
    dataset = load_dataset(replace(options, rows=MAX_ROWS, folds=1))
    if options.data is not None:
        Console().print_note(*describe_data(dataset.facts))
    output_directory = Path(out).expanduser() if out else Path("studies", f"experiment-{name}")
    figure_path, csv_path = output_directory / f"{name}.png", output_directory / f"{name}.csv"
    inputs = [Path(options.data).expanduser()] if isinstance(options.data, str) else []
    output_files.check_safe_to_overwrite(csv_path, inputs)
    context = ExperimentContext(dataset, options.seed, options.data is None)
    result = EXPERIMENTS[name].run_experiment(context, figure_path)
    write_csv(csv_path, result.header, result.rows)
    footer = (
        f"Medians of {SEED_COUNT} seeds, whose range is shaded in {figure_path}. "
        f"Numbers: {csv_path}"
    )
    return "\n".join([*map(str, result.claims), footer])
