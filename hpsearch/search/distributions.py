"""Conversion between dimensions and Optuna's distributions."""

import logging

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages import InMemoryStorage
from optuna.trial import BaseTrial

from hpsearch.search.space import Choices, Dimension, Params, Range, Space
from hpsearch.search.trial import Result


def to_distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, tuple):
        distribution = CategoricalDistribution(dimension)
        distribution.choices = Choices(
            dimension
        )  # Optuna's plain tuple finds 1.0 at the index of 1
        return distribution
    if dimension.is_integer:
        step = int(dimension.step or 1)
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log, step)
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


def to_range(distribution: BaseDistribution) -> Range:
    if isinstance(distribution, IntDistribution):
        step = distribution.step if distribution.step != 1 else None
        return Range(distribution.low, distribution.high, distribution.log, step)
    assert isinstance(distribution, FloatDistribution)
    return Range(**vars(distribution))


def suggest_params(trial: BaseTrial, space: Space) -> Params:
    """The searched parameters, from a trial of the user's own Optuna study."""
    params: Params = {}
    for name, distribution in to_distributions(space).items():
        if isinstance(distribution, CategoricalDistribution):
            params[name] = trial.suggest_categorical(name, distribution.choices)
        else:
            suggest_number = (
                trial.suggest_int
                if isinstance(distribution, IntDistribution)
                else trial.suggest_float
            )
            params[name] = suggest_number(name, **vars(distribution))
    return params


def to_distributions(space: Space) -> dict[str, BaseDistribution]:
    return {name: to_distribution(dimension) for name, dimension in space.searched.items()}


def get_constraint_attributes(result: Result) -> dict[str, float]:
    """The system attributes in which Optuna keeps a trial's constraints."""
    return {f"constraints:{name}": value for name, value in result.constraints.items()}


def create_in_memory_study(storage: InMemoryStorage, **options: object) -> optuna.Study:
    """Like `optuna.create_study`, with no line in the user's log."""
    logger, log_filter = logging.getLogger(InMemoryStorage.__module__), logging.Filter("no logger")
    logger.addFilter(log_filter)
    try:
        return optuna.create_study(storage=storage, **options)  # type: ignore[arg-type]
    finally:
        logger.removeFilter(log_filter)
