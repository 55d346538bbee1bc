"""A pool takes jobs and returns futures."""

import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Protocol

from hpsearch.exceptions import HpsearchError, ProcessDiedError
from hpsearch.search.problem import Job, Outcome, Problem
from hpsearch.search.trial import Result


class Pool(Protocol):
    def broadcast_problem(self, problem: Problem) -> None:
        """Give the workers the problem, once, before the first job."""

    def submit(self, job: Job) -> Future[Outcome]:
        """Read the future with `get_outcome`."""

    def count_workers(self) -> int:
        """How many jobs can run concurrently. On a cluster that may be none."""

    def get_capacity(self) -> int:
        """How many jobs to keep submitted."""

    def cancel(self) -> None:
        """Cancel all submitted jobs, and free the workers for new ones."""

    def close(self) -> None: ...


def evaluate_job(
    problem: Problem, job: Job, checkpoint: Callable[[], None] = lambda: None
) -> Outcome:
    """Run a job on a worker. An exception fails that trial, not the search."""
    try:
        return problem.evaluate(job, checkpoint)
    except CancelledError, HpsearchError, OSError:  # such as a full disk: no fault of the trial
        raise
    except Exception as error:
        cause, retry = f"{type(error).__name__}: {error}", isinstance(error, MemoryError)
        return Outcome(Result.from_error(cause, retry=retry, traceback=traceback.format_exc()))


def get_outcome(future: Future[Outcome]) -> Outcome:
    """Wait for a job. If its workers keep dying, it fails and the search continues."""
    try:
        return future.result()
    except ProcessDiedError as error:
        return Outcome(Result.from_error(str(error), retry=True))
