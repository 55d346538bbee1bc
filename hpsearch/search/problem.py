"""The interface between the search and what it optimizes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from hpsearch.pruners.rules import PruningRule
from hpsearch.search.space import Params
from hpsearch.search.trial import Direction, Result, ScoreKey, Trial, TrialId

FIRST_RERUN_NUMBER = 1_000_000_000  # above every trial's, also after a larger --trials
MIN_SCORE_KEY: ScoreKey = (-math.inf, -math.inf)


@dataclass(frozen=True, kw_only=True)
class ProblemSpec:
    """A problem's metadata. It is stored, so that a report does not need the problem itself."""

    kind: str
    value_name: str  # in the leaderboard and the dashboard
    direction: Direction
    identity: dict[str, Any]  # a stored run resumes only if this is unchanged
    steps: int | None = None  # how many values a complete trial reports
    warmup_steps: int = 2  # which the median pruner skips
    open_space: bool = False  # each trial declares its ranges as it runs
    coarse: bool = False  # values often tie, so samplers should see the tie-break too
    trivial: float | None = None  # the value of a trial that has learned nothing
    # How far each range may be widened
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    closed: str | None = None  # why a stored run can take no more trials
    facts: Any = None  # a problem-specific record


@dataclass(frozen=True, kw_only=True)
class Job:
    """One evaluation."""

    params: Params  # fixed and searched
    seed: tuple[int, ...]
    trial: TrialId | None = None
    unique_number: int = 0  # no other evaluation in the run has it
    rerun: int = 0  # which of that trial's runs on a new seed this is, from 1
    is_centered: bool = False  # a range with no proposed value gets its center
    pruning_rule: PruningRule = field(default_factory=PruningRule)
    min_score_key_for_arrays: ScoreKey | None = None  # None asks for no arrays


@dataclass(frozen=True)
class Outcome:
    result: Result
    arrays: Any = None  # such as weights: too large to store with the trial


class Problem(Protocol):
    """Is pickled and sent to each worker once."""

    @property
    def description(self) -> ProblemSpec: ...

    def evaluate(self, job: Job, checkpoint: Callable[[], None]) -> Outcome:
        """Call `checkpoint` between steps. It raises if the job has been cancelled."""

    def close(self) -> None:
        """End any processes that it has started. A worker that outlives the run calls this."""


class ArtifactStore(Protocol):
    """Decides which trials' arrays are kept. It stays with the coordinator."""

    def get_min_score_key(self) -> ScoreKey | None:
        """How good the next trial must be for its arrays to be returned."""

    def store_arrays(self, trial: Trial, arrays: Any) -> None:
        """Called before the trial is stored."""
