"""Running the best configurations again on new seeds, to separate their quality from noise."""

import time
from collections.abc import Iterable
from concurrent.futures import wait

from hpsearch.search.pool import Pool, get_outcome
from hpsearch.search.problem import FIRST_RERUN_NUMBER, Job
from hpsearch.search.records import Run
from hpsearch.search.trial import Result, Trial, TrialId, TrialState, derive_trial_seed
from hpsearch.storage.run_store import RunStore

NEW_SEED_COUNT = 5


def reevaluate_trials(
    winners: Iterable[Trial], store: RunStore, pool: Pool, deadline: float | None
) -> list[str]:
    """Store the scores of each winner that gets them all. Returns why the others do not."""
    run = store.run
    jobs = {
        trial.id: [pool.submit(_create_job(run, trial, number)) for number in range(NEW_SEED_COUNT)]
        for trial in winners
    }
    causes: list[str] = []
    for trial_id, futures in jobs.items():
        seconds_left = None if deadline is None else max(0, deadline - time.monotonic())
        if wait(futures, seconds_left).not_done:
            pool.cancel()
            return [*causes, "--timeout was reached"]
        results = [get_outcome(future).result for future in futures]
        scores = [score for result in results if (score := _get_score(run, result)) is not None]
        if len(scores) == NEW_SEED_COUNT:
            store.save_reevaluation(trial_id, scores)
        else:
            causes += [r.error or r.state for r in results if _get_score(run, r) is None]
    return causes


def _create_job(run: Run, trial: Trial, number: int) -> Job:
    """Round 0 is no study's, so these seeds are new; samplers share them within a repeat."""
    unused = TrialId(trial.study._replace(round=0), number)
    seed = derive_trial_seed(run.manifest.search.seed, unused)
    return Job(
        params=run.get_all_params(trial),
        seed=seed,
        trial=trial.id,
        unique_number=FIRST_RERUN_NUMBER + 10 * run.get_unique_number(trial.id) + number + 1,
        rerun=number + 1,
    )


def _get_score(run: Run, result: Result) -> float | None:
    """A run that diverges gets the trivial score. A failed run has no score."""
    if result.state is TrialState.DIVERGED:
        return run.manifest.problem.trivial
    return result.value if result.is_complete else None
