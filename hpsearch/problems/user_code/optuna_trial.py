"""An `optuna.Trial` that takes its values and pruning rule from the job."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    check_distribution_compatibility,
)
from optuna.storages import InMemoryStorage

from hpsearch.problems.user_code.journal import Journal
from hpsearch.search.distributions import create_in_memory_study, to_range
from hpsearch.search.problem import Job
from hpsearch.search.space import Choices, Params, contains_value, to_entry
from hpsearch.search.value_resolver import ValueResolver


def to_label(choice: Any) -> Any:
    """Return a choice's stored and displayed form. Optuna allows any object; JSON does not."""
    if isinstance(choice, np.generic):
        choice = choice.item()
    if choice is None or type(choice) in (bool, int, str):
        return choice
    if type(choice) is float and math.isfinite(choice):
        return choice
    name = getattr(choice, "__name__", "<lambda>")
    return re.sub(r" at 0x\w+", "", repr(choice)) if name == "<lambda>" else name


def label_choices(choices: Sequence[Any]) -> dict[tuple[type, Any], Any]:
    """Map each label's (type, value) to its choice. Distinct objects get distinct labels."""
    labelled: dict[tuple[type, Any], Any] = {}
    for index, choice in enumerate(choices):
        label = to_label(choice)
        if (str, label) in labelled and labelled[str, label] is not choice:
            label = f"{label} ({index})"
        labelled[type(label), label] = choice
    return labelled


def _ignore_stop() -> None:
    print("hpsearch ignores study.stop(); --trials, --timeout or Ctrl-C ends its search.")


class JournalledTrial(optuna.Trial):
    """The only trial of an in-memory study. Its `number` is unique across the run.

    Optuna's in-memory storage copies a trial for each parameter and step, which takes quadratic
    time. So these methods update the stored trial in place.
    """

    def __init__(self, job: Job, enqueued: Params, direction: str, journal: Journal) -> None:
        assert job.trial
        storage = InMemoryStorage()
        study = create_in_memory_study(
            storage, sampler=optuna.samplers.RandomSampler(), direction=direction
        )
        trial_id = storage.create_new_trial(storage.get_study_id_from_name(study.study_name))
        super().__init__(study, trial_id)
        self._frozen, self._job, self._journal = storage.get_trial(trial_id), job, journal
        self._enqueued = enqueued
        self._resolver = ValueResolver(job.seed[0], job.trial, job.params, job.is_centered)
        self.raw_user_attrs: dict[str, Any] = {}  # `user_attrs` copies them, which may fail
        self.is_pruning_advised = False
        self.has_duplicate_step = False
        study.stop = _ignore_stop  # type: ignore[method-assign]

    def __deepcopy__(self, memo: dict[int, Any]) -> JournalledTrial:
        return self  # scikit-learn copies an estimator together with its callbacks

    @property
    def number(self) -> int:
        return self._job.unique_number

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        return float(self._suggest_value(name, FloatDistribution(low, high, log=log, step=step)))

    def suggest_int(
        self, name: str, low: int, high: int, *, step: int = 1, log: bool = False
    ) -> int:
        return int(self._suggest_value(name, IntDistribution(low, high, log=log, step=step)))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        with warnings.catch_warnings(action="ignore"):  # any object can be stored by its label
            distribution = CategoricalDistribution(choices)
        return self._suggest_value(name, distribution)

    def report(self, value: float, step: int) -> None:
        value, step = float(value), int(step)
        if step < 0:
            raise ValueError(f"step must be non-negative, not {step}.")
        if step in self._journal.reports.values:
            self.has_duplicate_step = True
        else:
            self._frozen.intermediate_values[step] = value
            self._journal.report(step, value)

    def should_prune(self) -> bool:
        self.is_pruning_advised = self._job.pruning_rule.should_prune(self._journal.reports)
        return self.is_pruning_advised

    def set_user_attr(self, key: str, value: Any) -> None:
        super().set_user_attr(key, value)
        self.raw_user_attrs[key] = value

    def _suggest_value(self, name: str, distribution: BaseDistribution) -> Any:
        if name in self._frozen.params:
            check_distribution_compatibility(self._frozen.distributions[name], distribution)
            return self._frozen.params[name]
        is_categorical = isinstance(distribution, CategoricalDistribution)
        choices = label_choices(distribution.choices) if is_categorical else {}  # type: ignore[attr-defined]
        dimension = Choices(label for _, label in choices) or to_range(distribution)
        if name in self._enqueued and not contains_value(dimension, self._enqueued[name]):
            raise ValueError(f"try_first has {name} = {self._enqueued[name]!r}, outside its range")
        label = self._resolver.resolve_value(name, dimension)
        value = choices.get((type(label), label), label)
        self._frozen.params[name], self._frozen.distributions[name] = value, distribution
        self._journal.record_param(name, label, to_entry(dimension))
        return value
