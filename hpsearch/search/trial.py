"""A trial: its identity and its result."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from hpsearch.search.space import Dimension, Params, Space

MAX_ERROR_LENGTH, MAX_TRACEBACK_LENGTH = 500, 8000

ScoreKey = tuple[float, float]  # the signed value, then the negated tie-break: larger is better


class Direction(StrEnum):
    MINIMIZE = "minimize"
    MAXIMIZE = "maximize"

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return 1 if self is Direction.MAXIMIZE else -1


class TrialState(StrEnum):
    """In the leaderboard's order."""

    COMPLETE = "complete"
    PRUNED = "pruned"
    DIVERGED = "diverged"  # its value became NaN or infinite
    FAILED = "failed"


class StudyKey(NamedTuple):
    sampler: str
    repeat: int  # from 1
    round: int = 1  # later rounds come from --refine

    def __str__(self) -> str:
        later = f", round {self.round}" if self.round > 1 else ""
        return f"{self.sampler}, repeat {self.repeat}{later}"


class TrialId(NamedTuple):
    study: StudyKey
    number: int  # from 0

    def __str__(self) -> str:
        return f"{self.study}, trial {self.number}"


@dataclass(frozen=True, slots=True)
class Result:
    """What is stored of a finished trial."""

    state: TrialState
    values: tuple[float, ...] = ()  # one for each objective; a pruned trial has its last report
    curve: list[float] = field(default_factory=list)  # the value after each step
    tie_break: float | None = None  # among equal values, the lowest of these wins
    seconds: float = 0.0
    work: float = 0.0  # floating-point operations, where the problem counts them
    error: str | None = None
    retry: bool = False  # the failure was not the trial's fault, so a later run tries it again
    attributes: dict[str, Any] = field(default_factory=dict)  # Optuna's user attributes
    details: dict[str, Any] = field(default_factory=dict)  # a problem-specific record
    steps: list[int] = field(default_factory=list)  # of the curve, unless they are 0, 1, 2, ...
    # In a dynamic space: the values that the trial declared, and their ranges as a table.
    params: Params | None = None
    dimensions: dict[str, Any] | None = None
    constraints: dict[str, float] = field(default_factory=dict)  # feasible if none is above 0

    @classmethod
    def from_error(cls, error: str, *, retry: bool = False, traceback: str = "") -> Result:
        attributes = {"traceback": traceback[-MAX_TRACEBACK_LENGTH:]} if traceback else {}
        error = " ".join(error[:MAX_ERROR_LENGTH].split())
        return cls(TrialState.FAILED, error=error, retry=retry, attributes=attributes)

    def get_reports(self) -> dict[int, float]:
        """The curve by step."""
        return dict(zip(self.steps or range(len(self.curve)), self.curve))

    def get_dimensions(self) -> dict[str, Dimension]:
        return Space.from_table(self.dimensions or {}).searched

    @property
    def value(self) -> float | None:
        """The first objective's value."""
        return self.values[0] if self.values else None

    @property
    def is_complete(self) -> bool:
        return self.state is TrialState.COMPLETE

    @property
    def is_feasible(self) -> bool:
        return all(value <= 0 for value in self.constraints.values())

    @property
    def is_rankable(self) -> bool:
        return self.is_complete and self.is_feasible

    @property
    def score(self) -> float:
        """The value of a trial that is known to have one."""
        assert self.value is not None
        return self.value

    def get_score_key(self, sign: int) -> ScoreKey:
        return sign * self.score, -(self.tie_break or 0.0)


@dataclass(frozen=True, slots=True)
class Trial:
    """A finished trial. `params` are the searched ones."""

    study: StudyKey
    number: int
    params: Params
    result: Result

    @classmethod
    def from_result(cls, trial_id: TrialId, proposed: Params, result: Result) -> Trial:
        return cls(*trial_id, proposed if result.params is None else result.params, result)

    @property
    def id(self) -> TrialId:
        return TrialId(self.study, self.number)

    def get_rank_key(self, sign: int) -> tuple[Any, ...]:
        """Sorts complete trials best first, whatever the order in which they finished."""
        value, tie_break = self.result.get_score_key(sign)
        return -value, -tie_break, self.study.round, self.study, self.number


def derive_trial_seed(seed: int, trial: TrialId) -> tuple[int, ...]:
    """Samplers share it within a repeat, so that they compare in pairs."""
    return seed, trial.study.repeat, trial.study.round, trial.number
