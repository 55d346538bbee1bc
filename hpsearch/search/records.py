"""A run as it is stored: its studies, their trials, and what was measured afterwards.

Only the store changes these. Everything else reads them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hpsearch.search.manifest import Manifest
from hpsearch.search.space import Dimension, Params, Range, Space, merge_dimensions
from hpsearch.search.trial import StudyKey, Trial, TrialId


@dataclass
class Study:
    key: StudyKey
    space: Space
    refines: int = 0  # how many first-round trials a later round was planned from
    size: int | None = None  # how many configurations a dynamic space had, once all were tried
    first_number: int = 0  # added to a trial's number to make it unique in the run
    proposed: dict[int, Params] = field(default_factory=dict)
    finished: dict[int, Trial] = field(default_factory=dict)

    def list_finished_prefix(self) -> list[Trial]:
        """The finished trials up to the first that is not."""
        trials: list[Trial] = []
        while len(trials) in self.finished:
            trials.append(self.finished[len(trials)])
        return trials

    def has_final_result(self, number: int) -> bool:
        """True if the trial has a result that a later run would leave as it is."""
        return number in self.finished and not self.finished[number].result.retry


@dataclass
class Run:
    manifest: Manifest
    studies: dict[StudyKey, Study] = field(default_factory=dict)
    new_seeds: dict[TrialId, list[float]] = field(default_factory=dict)  # of the winners
    evaluation: Any = None  # problem-specific, such as the model's test scores

    @property
    def sign(self) -> int:
        return self.manifest.problem.direction.sign

    @property
    def space(self) -> Space:
        """The first round's. A dynamic one is what the trials have declared so far."""
        if not self.manifest.problem.open_space:
            return self.manifest.space
        searched: dict[str, Dimension] = {}
        for trial in list_finished_trials(self.list_first_round_studies()):
            for name, dimension in trial.result.get_dimensions().items():
                searched[name] = merge_dimensions(searched.get(name, dimension), dimension)
        for name, dimension in searched.items():
            if isinstance(dimension, Range) and dimension.low == dimension.high:
                searched[name] = (dimension.low,)
        return Space({}, searched)

    def list_first_round_studies(self) -> list[Study]:
        return [study for key, study in sorted(self.studies.items()) if key.round == 1]

    def list_trials(self) -> list[Trial]:
        return list_finished_trials(study for _, study in sorted(self.studies.items()))

    def get_trial(self, trial_id: TrialId) -> Trial | None:
        study = self.studies.get(trial_id.study)
        return study.finished.get(trial_id.number) if study else None

    def rank_trials(self, trials: Iterable[Trial] | None = None) -> list[Trial]:
        """The complete and feasible trials, best first."""
        sign = self.sign
        candidates = self.list_trials() if trials is None else trials
        complete = [trial for trial in candidates if trial.result.is_rankable]
        return sorted(complete, key=lambda trial: trial.get_rank_key(sign))

    def get_unique_number(self, trial_id: TrialId) -> int:
        return self.studies[trial_id.study].first_number + trial_id.number

    def get_all_params(self, trial: Trial) -> Params:
        """The searched ones, then the fixed."""
        return trial.params | self.studies[trial.study].space.fixed

    def count_remaining_trials(self) -> int:
        """How many first-round trials of the latest command have not finished."""
        goal, remaining = self.manifest.count_planned_trials(self.manifest.space), 0
        for key in self.manifest.list_planned_studies():
            study = self.studies.get(key) or Study(key, self.manifest.space)
            numbers = range(min(goal, study.size or goal))
            remaining += sum(number not in study.finished for number in numbers)
        return remaining


def list_finished_trials(studies: Iterable[Study]) -> list[Trial]:
    return [study.finished[number] for study in studies for number in sorted(study.finished)]
