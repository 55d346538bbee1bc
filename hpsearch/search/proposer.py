"""Proposing trials with an Optuna sampler, so that trial n depends only on the revealed results."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState as OptunaState

from hpsearch.samplers import SAMPLERS
from hpsearch.search.distributions import (
    create_in_memory_study,
    get_constraint_attributes,
    to_distributions,
)
from hpsearch.search.space import Params, Space
from hpsearch.search.trial import StudyKey, Trial, TrialState

TIE_BREAK_WEIGHT = 1e-9
MAX_CURVE_POINTS = 200  # of each trial, for the forecasts
STARTUP_TRIALS = 10  # Optuna's default

type Distributions = dict[str, BaseDistribution]


@dataclass(frozen=True, kw_only=True)
class ProposerOptions:
    seed: int
    sign: int  # 1 to maximize, or -1 to minimize
    try_first: tuple[Params, ...] = ()
    uses_tie_break: bool = False  # values often tie, so the sampler sees the tie-break too
    keeps_history: bool = False  # for the pruner, even if the sampler does not need it
    is_cost_aware: bool = False


class Proposer:
    """Keeps an in-memory Optuna study with just the results that the sampler may see."""

    def __init__(self, key: StudyKey, space: Space, options: ProposerOptions) -> None:
        self.key, self.options, self.sampler_spec = key, options, SAMPLERS[key.sampler]
        self.keeps_history = self.sampler_spec.uses_history or options.keeps_history
        self.default_sampler = RandomSampler()
        self.try_first = options.try_first if key.round == 1 else ()
        self.distributions = to_distributions(space)
        self.proposed_keys: set[str] = set()
        self.storage = InMemoryStorage()
        self.study_name = create_in_memory_study(self.storage, direction="maximize").study_name
        self.study_id = self.storage.get_study_id_from_name(self.study_name)
        self.trial_count = 0  # in `storage`

    def propose_params(self, number: int, stored: Params | None) -> Params | None:
        """Call for each number in order. Stored trials are replayed, not sampled.

        Returns None if every configuration that is known so far has been tried.
        """
        self._create_trial(number)
        params = stored
        if params is None:
            params = self._sample_params(number, [self.distributions])
            fallback = RandomSampler(self._derive_seed(number))
            while self._get_key(params) in self.proposed_keys:
                params = self._sample_independently(number, fallback, self.distributions)
        self.proposed_keys.add(self._get_key(params))
        self._set_params(number, params)
        return params

    def reveal_trial(self, trial: Trial) -> None:
        """Give the sampler the result of a trial that it has so far seen as running."""
        if not self.keeps_history:
            return
        number, result, sign = trial.number, trial.result, self.options.sign
        # Optuna's samplers skip failed trials, and rank a pruned trial with no reports last.
        state, values, reports = OptunaState.PRUNED, None, {}
        if result.is_complete:
            value, tie_break = result.get_score_key(sign)
            if self.options.uses_tie_break:
                value += TIE_BREAK_WEIGHT * tie_break
            state, values, reports = OptunaState.COMPLETE, [value], result.get_reports()
            for key, constraint in get_constraint_attributes(result).items():
                self.storage.set_trial_system_attr(number, key, constraint)
        elif result.state is TrialState.PRUNED and result.value is not None:
            reports = result.get_reports()
            reports[max(reports)] = result.score
        self.storage.set_trial_state_values(number, state, values)
        frozen, steps = self.storage.get_trial(number), list(reports)
        kept = [*steps[: -1 : -(-len(steps) // MAX_CURVE_POINTS) or 1], *steps[-1:]]
        frozen.intermediate_values = {step: sign * reports[step] for step in kept}
        frozen.datetime_start = datetime.min
        frozen.datetime_complete = datetime.min + timedelta(seconds=result.seconds)

    def is_centered(self, number: int) -> bool:
        return self.sampler_spec.models_conditions and number == 0

    def open_study(self, sampler: BaseSampler | None = None) -> optuna.Study:
        """A new object, which has no stale cache of the trials."""
        return optuna.Study(self.study_name, self.storage, sampler or self.default_sampler)

    def _create_trial(self, number: int) -> None:
        if self.trial_count <= self._get_trial_id(number):
            self.storage.create_new_trial(self.study_id)
            self.trial_count += 1

    def _get_trial_id(self, number: int) -> int:
        return number if self.keeps_history else 0  # one placeholder is then enough

    def _set_params(self, number: int, params: Params) -> None:
        if self.keeps_history:
            trial = self.storage.get_trial(number)  # the stored one, not a copy
            trial.params = dict(params)
            trial.distributions = {name: self.distributions[name] for name in params}

    def _derive_seed(self, number: int) -> int:
        entropy = [self.options.seed, self.key.repeat, self.key.round, *self.key.sampler.encode()]
        return int(np.random.SeedSequence([*entropy, number]).generate_state(1)[0])

    def _sample_params(self, number: int, groups: list[Distributions]) -> Params:
        """A value for each parameter in `groups`. Each group is sampled jointly."""
        seed, names = self._derive_seed(number), [name for group in groups for name in group]
        sampler: BaseSampler
        if number < len(self.try_first):
            chosen, sampler = self.try_first[number], RandomSampler(seed)
        else:
            # As many try_first entries as there are startup trials replace those trials.
            startup = {"n_startup_trials": 1} if len(self.try_first) >= STARTUP_TRIALS else {}
            chosen, sampler = (
                {},
                self.sampler_spec.create_sampler(
                    seed=seed, cost_aware=self.options.is_cost_aware, **startup
                ),
            )
            study = self.open_study(sampler)
            trial = self.storage.get_trial(self._get_trial_id(number))
            for group in groups:
                chosen |= sampler.sample_relative(study, trial, group)
        remaining = [name for name in names if name not in chosen]
        params = chosen | self._sample_independently(number, sampler, remaining)
        return {name: params[name] for name in names} | chosen

    def _sample_independently(
        self, number: int, sampler: BaseSampler, names: Iterable[str]
    ) -> Params:
        study, trial = self.open_study(sampler), self.storage.get_trial(self._get_trial_id(number))
        return {
            name: sampler.sample_independent(study, trial, name, self.distributions[name])
            for name in names
        }

    def _get_key(self, params: Params) -> str:
        return repr([params[name] for name in self.distributions])
