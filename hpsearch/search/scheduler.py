"""Which trial of a study comes next, and which results it may depend on.

Trial n is proposed from the results of trials up to n − lookahead and no others, so neither the
order in which workers finish nor an interruption changes it.
"""

from pkgutil import resolve_name
from typing import Self

from hpsearch.pruners import PRUNERS
from hpsearch.pruners.rules import NopPruner, Pruner
from hpsearch.search.dynamic_proposer import DynamicProposer
from hpsearch.search.manifest import Manifest
from hpsearch.search.problem import Job
from hpsearch.search.proposer import Proposer, ProposerOptions
from hpsearch.search.records import Study
from hpsearch.search.space import Params
from hpsearch.search.trial import TrialId, derive_trial_seed


class Scheduler:
    """Proposes one study's trials, up to `goal` of them."""

    def __init__(
        self, study: Study, proposer: Proposer, pruner: Pruner, *, goal: int, lookahead: int
    ) -> None:
        self.study, self.proposer, self.pruner = study, proposer, pruner
        self.goal, self.lookahead = goal, lookahead
        self.uses_history = (
            proposer.sampler_spec.uses_history
            or isinstance(proposer, DynamicProposer)
            or not isinstance(pruner, NopPruner)
        )
        self.is_exhausted = False  # no configuration was left before the goal
        self.next_number = 0  # the first trial not yet proposed in this process
        self.revealed_count = 0

    @classmethod
    def from_manifest(cls, study: Study, manifest: Manifest) -> Self:
        search, problem, sign = manifest.search, manifest.problem, manifest.problem.direction.sign
        pruner = resolve_name(PRUNERS[search.pruner])(sign, problem.steps, problem.warmup_steps)
        options = ProposerOptions(
            seed=search.seed,
            sign=sign,
            try_first=manifest.try_first,
            uses_tie_break=problem.coarse,
            keeps_history=pruner.needs_study,
            is_cost_aware=search.timeout is not None,
        )
        return cls(
            study,
            (DynamicProposer if problem.open_space else Proposer)(study.key, study.space, options),
            pruner,
            goal=manifest.count_planned_trials(study.space),
            lookahead=search.lookahead,
        )

    def count_final_results(self) -> int:
        """How many of the trials up to the goal need not run."""
        return sum(map(self.study.has_final_result, range(self.goal)))

    def create_next_job(self) -> Job | None:
        """The next trial that must run; None if there is none, or it must wait for a result."""
        while (number := self.next_number) < self.goal:
            is_ahead = self.uses_history and number - self.revealed_count >= self.lookahead
            if is_ahead and not self._reveal_next():
                return None
            stored = self.study.proposed.get(number)
            while (params := self.proposer.propose_params(number, stored)) is None:
                if self.revealed_count == number:
                    self.goal, self.is_exhausted = number, True
                    return None
                if not self._reveal_next():  # a running trial may yet declare another branch
                    return None
            self.next_number += 1
            if not self.study.has_final_result(number):
                return self._create_job(number, params)
        return None

    def _create_job(self, number: int, params: Params) -> Job:
        trial_id = TrialId(self.study.key, number)
        return Job(
            params=params | self.study.space.fixed,
            seed=derive_trial_seed(self.proposer.options.seed, trial_id),
            trial=trial_id,
            unique_number=self.study.first_number + number,
            is_centered=self.proposer.is_centered(number),
            pruning_rule=self.pruner.build_rule(self.proposer.open_study(), params),
        )

    def _reveal_next(self) -> bool:
        if (trial := self.study.finished.get(self.revealed_count)) is None:
            return False
        self.proposer.reveal_trial(trial)
        if trial.result.is_feasible:  # or its score may be out of any feasible trial's reach
            self.pruner.record_trial(
                trial.result.get_reports(), is_complete=trial.result.is_complete
            )
        self.revealed_count += 1
        return True
