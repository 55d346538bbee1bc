"""Building the dataset, the problem and the search space from the user's options."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import msgspec

from hpsearch._utils.options import get_identity_values
from hpsearch.config.search_options import TrainingOptions
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import Dataset, load_dataset
from hpsearch.metrics import METRICS, Decision, Metric
from hpsearch.nn.hyperparameters import HYPERPARAMETER_CHECKS
from hpsearch.problems.tabular.parameters import (
    drop_inactive_parameters,
    get_default_epochs,
    get_range_limits,
    load_initial_configs,
    parse_network_space,
    resolve_space,
)
from hpsearch.problems.tabular.problem import TableProblem
from hpsearch.problems.tabular.records import TableFacts
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.space import Params, Space
from hpsearch.search.trial import Direction

KIND = "table"


@dataclass(frozen=True)
class TableSetup:
    dataset: Dataset
    problem: TableProblem
    space: Space
    try_first: tuple[Params, ...]
    ensemble: bool


def create_table_setup(
    data: DataOptions, training: TrainingOptions, parameters: Any, try_first: Any
) -> TableSetup:
    """`parameters` and `try_first` are unvalidated user input."""
    space = parse_network_space(parameters)  # before the data, which may take long to read
    dataset = load_dataset(data)
    folds, explicit_epochs = dataset.folds, training.epochs != "auto"
    full_space = resolve_space(space, folds, explicit_epochs=explicit_epochs)
    space = drop_inactive_parameters(full_space, folds)
    if try_first == "auto":
        initial_configs = load_initial_configs(space, folds)
    else:
        entries = full_space.parse_try_first(try_first, HYPERPARAMETER_CHECKS)
        initial_configs = tuple(
            {k: v for k, v in entry.items() if k in space.searched} for entry in entries
        )
    training = (
        training if explicit_epochs else replace(training, epochs=get_default_epochs(space, folds))
    )
    metric = METRICS[dataset.metric].with_decision(Decision(dataset.positive))
    spec = _build_problem_spec(dataset, metric, data, training)
    problem = TableProblem(spec, folds, dataset.metric, metric, int(training.epochs))
    return TableSetup(dataset, problem, space, initial_configs, training.ensemble)


def _build_problem_spec(
    dataset: Dataset, metric: Metric, data: DataOptions, training: TrainingOptions
) -> ProblemSpec:
    return ProblemSpec(
        kind=KIND,
        value_name=f"val_{dataset.metric}",
        direction=Direction(metric.direction),
        identity=get_identity_values(data, training) | _get_data_identity(dataset),
        steps=int(training.epochs),
        coarse=metric.is_discrete,
        trivial=dataset.folds.score_constant_baseline(metric, validation=True).score,
        limits=get_range_limits(),
        facts=msgspec.to_builtins(TableFacts(dataset.metric, dataset.facts)),
    )


def _get_data_identity(dataset: Dataset) -> dict[str, Any]:
    """Every property of the data that a trial or the saved model depends on."""
    facts = dataset.facts
    return {
        "metric": dataset.metric,
        "target": facts.target,
        "task": facts.task,
        "classes": facts.classes,
        "positive class": facts.positive,
        "features": facts.features,
        "kinds": facts.kinds,
        "data": f"{facts.rows:,} rows with fingerprint {facts.fingerprint}",
        "split": facts.split,
        "folds": facts.folds,
        "held-out rows": facts.split_fingerprint,
        "training rows": facts.train_rows,
        "the way the file is read": asdict(dataset.schema),
    }
