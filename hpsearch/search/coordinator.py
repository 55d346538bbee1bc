"""Submits proposed trials to a pool, and stores their results."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Protocol

from hpsearch.exceptions import StopSearchError
from hpsearch.search.pool import Pool, get_outcome
from hpsearch.search.problem import ArtifactStore, Outcome
from hpsearch.search.records import Run, Study
from hpsearch.search.scheduler import Scheduler
from hpsearch.search.space import Params
from hpsearch.search.trial import Trial, TrialId, TrialState

MAX_INITIAL_FAILURES = 5
POLL_SECONDS = 0.5  # on Windows, Ctrl-C cannot end a wait

# From the best trial so far to the end of the search, in `time.monotonic` seconds.
Deadline = Callable[[Trial], float]


def create_deadline(
    timeout: float | None,
    start_time: float,
    estimate_final_seconds: Callable[[Trial], float],
    fraction: float = 1,
) -> Deadline | None:
    """Ends after `fraction` of the time for trials. The final steps get up to half of `timeout`."""
    if not timeout:
        return None
    return lambda best: (
        start_time + fraction * max(timeout / 2, timeout - estimate_final_seconds(best))
    )


class TrialStore(Protocol):
    """Changes a run. Trials that start or finish become durable at the next `commit`."""

    run: Run

    def open_study(self, study: Study) -> Study: ...

    def start_trial(self, trial_id: TrialId, params: Params) -> None: ...

    def finish_trial(self, trial: Trial) -> None: ...

    def reopen_trials(self, *states: TrialState) -> None: ...

    def save_study_size(self, study: Study, size: int) -> None: ...

    def commit(self) -> None: ...


class Coordinator:
    def __init__(
        self, store: TrialStore, pool: Pool, artifact_store: ArtifactStore | None = None
    ) -> None:
        self.run, self.store, self.pool, self.artifact_store = (
            store.run,
            store,
            pool,
            artifact_store,
        )
        self.best = next(iter(self.run.rank_trials()), None)
        self.in_flight: dict[Future[Outcome], TrialId] = {}
        # If every trial fails, the parameters are probably not the cause. A resumed run retries
        # them, and adds a few more trials in case they were.
        stored_trials = self.run.list_trials()
        self.all_failed = all(trial.result.state is TrialState.FAILED for trial in stored_trials)
        self.max_failure_count = MAX_INITIAL_FAILURES + len(stored_trials)
        self.failure_count = 0
        if self.all_failed:
            store.reopen_trials(TrialState.FAILED)

    def create_schedulers(self, studies: Iterable[Study]) -> list[Scheduler]:
        return [
            Scheduler.from_manifest(self.store.open_study(study), self.run.manifest)
            for study in studies
        ]

    def run_trials(
        self,
        schedulers: Sequence[Scheduler],
        deadline: Deadline | None = None,
        on_finished: Callable[[Sequence[Trial]], None] = lambda trials: None,
    ) -> bool:
        """Run trials until every study has reached its goal, or the first few have all failed.

        False if time ran out first.
        """
        finished: list[Trial] = []
        stop: StopSearchError | None = None
        while True:
            # The deadline applies only once a trial has a rank.
            seconds_left = POLL_SECONDS
            if deadline and self.best:
                seconds_left = deadline(self.best) - time.monotonic()
            is_failing = self.all_failed and self.failure_count >= self.max_failure_count
            if seconds_left > 0 and not is_failing and not stop:
                self._start_trials(schedulers)
            self.store.commit()
            on_finished(finished)
            if seconds_left <= 0 or not self.in_flight:
                break
            done, _ = wait(self.in_flight, min(seconds_left, POLL_SECONDS), FIRST_COMPLETED)
            finished = []
            for future in done:
                try:
                    finished.append(
                        self._record_outcome(self.in_flight.pop(future), get_outcome(future))
                    )
                except StopSearchError as error:
                    stop = error
        if self.in_flight:
            self.pool.cancel()
            self.in_flight.clear()
        if stop:
            raise stop
        for scheduler in schedulers:
            if scheduler.is_exhausted and scheduler.study.size != scheduler.goal:
                self.store.save_study_size(scheduler.study, scheduler.goal)
        return seconds_left > 0 or all(s.count_final_results() == s.goal for s in schedulers)

    def _start_trials(self, schedulers: Sequence[Scheduler]) -> None:
        """Fill the pool, the shortest study first, so that a timeout leaves them equal."""
        ready, capacity = list(schedulers), self.pool.get_capacity()
        while ready and len(self.in_flight) < capacity:
            scheduler = min(ready, key=lambda s: (s.next_number, s.study.key.repeat))
            if (job := scheduler.create_next_job()) is None:
                ready.remove(scheduler)
                continue
            if self.artifact_store:
                job = replace(job, min_score_key_for_arrays=self.artifact_store.get_min_score_key())
            assert job.trial
            self.in_flight[self.pool.submit(job)] = job.trial
            fixed = scheduler.study.space.fixed
            searched = {name: value for name, value in job.params.items() if name not in fixed}
            self.store.start_trial(job.trial, searched)

    def _record_outcome(self, trial_id: TrialId, outcome: Outcome) -> Trial:
        params = self.run.studies[trial_id.study].proposed[trial_id.number]
        trial = Trial.from_result(trial_id, params, outcome.result)
        if self.artifact_store and outcome.arrays is not None:
            self.artifact_store.store_arrays(trial, outcome.arrays)
        self.store.finish_trial(trial)
        self.all_failed &= trial.result.state is TrialState.FAILED
        self.failure_count += trial.result.state is TrialState.FAILED
        if trial.result.is_rankable:
            self.best = self.run.rank_trials([trial, self.best or trial])[0]
        return trial
