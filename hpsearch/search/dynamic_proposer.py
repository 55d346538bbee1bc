"""Proposing trials for a problem that declares its ranges as it runs, and may branch.

A proposal holds values for the parameters that earlier trials declared. The trial takes those
that it declares and samples any others. So the sampler stays with the coordinator, and workers
need no history.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from optuna.samplers import RandomSampler

from hpsearch.search.choice_tree import ChoiceTree
from hpsearch.search.distributions import to_distribution
from hpsearch.search.proposer import Distributions, Proposer, ProposerOptions
from hpsearch.search.space import (
    Dimension,
    Params,
    Space,
    contains_value,
    merge_dimensions,
    sample_value,
    snap_value,
)
from hpsearch.search.trial import StudyKey, Trial, TrialId, TrialState
from hpsearch.search.value_resolver import ValueResolver

DRAWS_PER_TRIAL = 20  # if this many for each earlier trial find nothing new, nothing is left
MAX_EARLY_EXITS = 3  # at each leaf, before a space with nothing new counts as exhausted
MAX_GROUPS = 64  # that the sampler models; each costs a pass over all trials


class DynamicProposer(Proposer):
    def __init__(self, key: StudyKey, space: Space, options: ProposerOptions) -> None:
        super().__init__(key, space, options)
        self.narrowed = space.searched  # by --refine
        self.dimensions = dict(self.narrowed)
        self.trial_counts: Counter[str] = Counter()
        self.recurring = dict.fromkeys(self.narrowed)  # the names that the sampler may model
        self.conflicting: set[str] = set()  # declared both as a range and as choices
        self.group_keys: dict[str, int] = {}  # equal for names in the same complete trials
        self.tree: ChoiceTree | None = None
        self.running: dict[int, Params] = {}

    def propose_params(self, number: int, stored: Params | None) -> Params | None:
        self._create_trial(number)
        params = stored
        # A replay must wait for running trials wherever the first run did.
        if stored is None or (self.running and not self._is_acceptable(number, stored)):
            params = self._sample_new_params(number)
        if params is not None:
            self.running[number] = params
            self._set_params(number, params)
        return params

    def reveal_trial(self, trial: Trial) -> None:
        params, result, proposed = trial.params, trial.result, self.running.pop(trial.number)
        for name, dimension in result.get_dimensions().items():
            self._record_dimension(name, dimension)
            if result.is_complete:
                self.group_keys[name] = hash((self.group_keys.get(name, 0), trial.number))
        if result.is_complete or (params and not result.retry):
            self.tree = self.tree or ChoiceTree()
            self.tree.add_trial(trial)
        if result.state is TrialState.FAILED:  # perhaps before it had declared everything
            params = proposed | params
        self._set_params(trial.number, params)
        super().reveal_trial(trial)

    def _record_dimension(self, name: str, dimension: Dimension) -> None:
        known = self.dimensions.get(name, dimension)
        if isinstance(known, tuple) != isinstance(dimension, tuple):
            self.conflicting.add(name)
        if name not in self.narrowed:
            self.dimensions[name] = merge_dimensions(known, dimension)
            self.distributions[name] = to_distribution(self.dimensions[name])
        self.trial_counts[name] += 1
        if self.trial_counts[name] > 1 or self.sampler_spec.models_conditions:
            self.recurring[name] = None

    def _set_params(self, number: int, params: Params) -> None:
        known = {
            name: value
            for name, value in params.items()
            if name in self.dimensions and contains_value(self.dimensions[name], value)
        }
        super()._set_params(number, known)

    def _sample_new_params(self, number: int) -> Params | None:
        seed, groups = self._derive_seed(number), self._select_groups()
        params = self._sample_params(number, groups)
        if self._is_acceptable(number, params):
            return params
        destination = self._find_destination(number, params)
        if number < len(self.try_first) and not isinstance(destination, ChoiceTree):
            return None  # wait for the running trial, which may differ after all
        path = self._sample_path(number, random.Random(seed))
        if path is None:
            return None
        names = [name for group in groups for name in group]
        return self._sample_independently(number, RandomSampler(seed), names) | path

    def _sample_path(self, number: int, rng: random.Random) -> Params | None:
        """Random values that leave the tree, or else that reach the least attempted open leaf."""
        assert self.tree
        path: Params = {}

        def sample_step(name: str, dimension: Dimension) -> Any:
            try:
                path[name] = snap_value(dimension, sample_value(self.narrowed[name], rng))
            except KeyError, ValueError:
                path[name] = sample_value(dimension, rng)
            return path[name]

        occupied, retry_path, exit_count = self._get_running_destinations(), None, MAX_EARLY_EXITS
        for _ in range(DRAWS_PER_TRIAL * (number + 5)):
            path = {}
            destination = self.tree.find_destination(sample_step)
            if not isinstance(destination, ChoiceTree):
                if destination not in occupied:
                    return path
            elif not destination.is_complete and len(destination.early_exits) < exit_count:
                retry_path, exit_count = path, len(destination.early_exits)
        return None if self.running else retry_path  # a running trial may reveal a new branch

    def _select_groups(self) -> list[Distributions]:
        """Parameters that always occur together are sampled together."""
        groups: dict[int, Distributions] = defaultdict(dict)
        for name in self.recurring:
            if name not in self.conflicting and not self.distributions[name].single():
                groups[self.group_keys.get(name, 0)][name] = self.distributions[name]
        by_frequency = sorted(groups.values(), key=lambda g: -self.trial_counts[next(iter(g))])
        if not self.sampler_spec.models_conditions:
            return by_frequency[:MAX_GROUPS]
        selected = {name for group in by_frequency[:MAX_GROUPS] for name in group}
        return [{name: self.distributions[name] for name in self.recurring if name in selected}]

    def _is_acceptable(self, number: int, params: Params) -> bool:
        """New values are. Those of an early exit are too, with exponential backoff."""
        destination = self._find_destination(number, params)
        if destination in self._get_running_destinations():
            return False
        if not isinstance(destination, ChoiceTree):
            return True
        exits = destination.early_exits
        return not destination.is_complete and number - exits[-1] >= 4 ** len(exits)

    def _get_running_destinations(self) -> set[Hashable]:
        return {self._find_destination(*entry) for entry in self.running.items()}

    def _find_destination(self, number: int, params: Params) -> Hashable:
        if self.tree is None:
            return number  # the sampled values of different trials differ
        trial_id = TrialId(self.key, number)
        resolver = ValueResolver(self.options.seed, trial_id, params, self.is_centered(number))
        return self.tree.find_destination(resolver.resolve_value)
