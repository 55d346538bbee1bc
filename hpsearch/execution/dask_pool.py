"""Running trials on a Dask cluster. Workers need hpsearch, but no shared file system."""

import logging
import math
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import ExitStack, suppress
from typing import Any

import distributed

from hpsearch.exceptions import HpsearchError, ProcessDiedError
from hpsearch.execution import dask_worker
from hpsearch.search.problem import Job, Outcome, Problem

POLL_SECONDS = 0.25
STALL_SECONDS = 3.0  # a shorter stall is not reported
RPC_TIMEOUT_SECONDS = 5
CONNECT_TIMEOUT_SECONDS = 5
RESUME_HINT = "Finished trials are stored; run the same command to resume."


class ClusterMonitor:
    """Tracks how many jobs a cluster can run, and why it is running none of this pool's."""

    def __init__(self, client: Any, topic: str) -> None:
        """Workers publish an event on `topic` for each job that they start."""
        self.client = client
        self.thread_counts: dict[str, int] = {}  # by worker address, excluding paused workers
        self.running: dict[str, str] = {}  # from a job's key to the last worker that started it
        self.started_workers: set[str] = set()  # have started a job, and so hold the data
        self.last_progress_time = time.monotonic()
        self.closed = threading.Event()
        client.subscribe_topic(topic, self._record_job_start)
        self._poll()

    def start(self, has_jobs: Callable[[], bool], on_stall: Callable[[str], None]) -> None:
        """Until `close`, call `on_stall` with the cause at each poll while jobs are stalled."""

        def poll_until_closed() -> None:
            while not self.closed.wait(POLL_SECONDS):
                cause = self._poll()
                if not cause or not has_jobs():
                    self.last_progress_time = time.monotonic()
                elif time.monotonic() - self.last_progress_time > STALL_SECONDS:
                    on_stall(cause)

        threading.Thread(target=poll_until_closed, name="hpsearch-dask-watch", daemon=True).start()

    def record_job_end(self, key: str) -> None:
        self.running.pop(key, None)
        self.last_progress_time = time.monotonic()

    def close(self) -> None:
        self.closed.set()

    def _record_job_start(self, event: tuple[float, tuple[str, str]]) -> None:
        _, (worker, key) = event
        self.running[key] = worker
        self.started_workers.add(worker)

    def _poll(self) -> str | None:
        """Update `thread_counts`. Return what a job would wait for, or None if one is running."""
        with suppress(Exception):  # the jobs' futures report a permanently lost scheduler
            self.thread_counts = self._call_scheduler("ncores_running")
            if self.thread_counts.keys() & list(self.running.values()):
                return None
            if self.thread_counts:
                return "a Dask worker to become free and receive the data"
            workers = self._call_scheduler("identity")[
                "workers"
            ].values()  # may be starting or closing
            if any(worker["status"] == "paused" for worker in workers):
                return "a Dask worker with free memory, since all have paused for lack of it"
            return f"a Dask worker to join (dask worker {self.client.scheduler.address})"
        return "the Dask scheduler to answer"

    def _call_scheduler(self, method_name: str) -> dict[str, Any]:
        method = getattr(self.client.scheduler, method_name)
        return self.client.sync(method, callback_timeout=RPC_TIMEOUT_SECONDS)


def _create_entry_point() -> Callable[..., Any]:
    """Return a closure: it is pickled by value, so it also runs on a worker without hpsearch."""
    module, expected = dask_worker.__name__, dask_worker.get_code_version()

    def check_version_and_run(*arguments: Any) -> Any:
        from importlib import import_module

        try:
            worker_module = import_module(module)
            actual = worker_module.get_code_version()
        except ImportError as error:
            actual = f"none that works ({error})"
        if actual == expected:
            return worker_module.run_job(*arguments)
        return (
            f"The Dask worker {distributed.get_worker().address} needs hpsearch {expected}, and "
            f"has {actual}. Install the same checkout there, and restart the worker."
        )

    return check_version_and_run


class DaskPool:
    def __init__(
        self,
        address: str,
        *,
        deadline: float = math.inf,
        print_note: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Connect to the scheduler at `address`.

        While no worker can run the jobs, `print_note` receives the cause. Jobs that are stalled
        after `deadline`, a `time.monotonic` value, raise `HpsearchError`.
        """
        self.address, self.deadline, self.print_note = address, deadline, print_note
        self.name, self.entry_point = uuid.uuid4().hex, _create_entry_point()
        self.unfinished: dict[Future[Outcome], Any] = {}
        self.reported_causes: set[str] = set()  # since the last result
        self.log_levels = ExitStack()
        for name in ("distributed", "distributed.client"):  # we report Dask's errors ourselves
            logger = logging.getLogger(name)
            self.log_levels.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        try:
            self.client = distributed.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            self.log_levels.close()
            raise HpsearchError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
        self.monitor = ClusterMonitor(self.client, self.name)
        self.monitor.start(lambda: bool(self.unfinished), self._handle_stall)

    def broadcast_problem(self, problem: Problem) -> None:
        # A task, unlike scattered data, can be recomputed if the workers that hold it die.
        with warnings.catch_warnings(action="ignore"):  # Dask warns about large arguments
            self.payload = self._submit_task(
                "hpsearch_data", list, dask_worker.serialize_problem(problem)
            )

    def submit(self, job: Job) -> Future[Outcome]:
        local: Future[Outcome] = Future()
        self._submit_job(job, local)
        local.add_done_callback(self.unfinished.pop)
        return local

    def count_workers(self) -> int:
        return sum(self.monitor.thread_counts.values())

    def get_capacity(self) -> int:
        return 2 * max(
            1, self.count_workers()
        )  # an adaptive cluster grows only if jobs are waiting

    def cancel(self) -> None:
        for local, remote in list(self.unfinished.items()):
            local.cancel()
            with suppress(OSError):
                remote.cancel()

    def close(self) -> None:
        self.monitor.close()
        with self.log_levels, suppress(OSError):
            self.client.close(timeout=1)

    def _submit_task(self, key_prefix: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self.client.submit(function, *arguments, key=f"{key_prefix}-{uuid.uuid4().hex}")
        except Exception as error:
            raise self._create_cluster_error(error) from None

    def _submit_job(self, job: Job, local: Future[Outcome]) -> None:
        def forward_result() -> None:
            with suppress(InvalidStateError):  # cancelled or timed out in the meantime
                try:
                    if outcome := self._fetch_outcome(remote):
                        local.set_result(outcome)
                    elif not local.done():
                        self._submit_job(job, local)
                except HpsearchError as error:
                    local.set_exception(error)

        remote = self._submit_task(
            "hpsearch_trial", self.entry_point, self.payload, pickle.dumps(job), self.name
        )
        self.unfinished[local] = remote
        # Fetching a result never returns if the client closes meanwhile. On Dask's one callback
        # thread, that would block every later search, and Python's exit.
        remote.add_done_callback(
            lambda _: threading.Thread(target=forward_result, daemon=True).start()
        )

    def _fetch_outcome(self, remote: Any) -> Outcome | None:
        """Return None if the job must be resubmitted."""
        try:
            result = remote.result()
        except distributed.KilledWorker as error:
            self._attribute_worker_death(error, remote.key)
            return None
        except HpsearchError:
            raise
        except BaseException as error:
            raise self._create_cluster_error(error) from None
        finally:
            if not remote.cancelled():  # a cancelled job runs until its next checkpoint
                self.monitor.record_job_end(remote.key)
        if isinstance(result, str):
            raise HpsearchError(result)
        self.reported_causes.clear()
        return result

    def _attribute_worker_death(self, error: Any, key: str) -> None:
        """Raise if the job or the cluster caused the deaths; return if the job can be resubmitted.

        Dask attributes a death to every job that was assigned to the worker. A job that had not
        started is not the cause, and if none had started, the cluster is.
        """
        death_count, worker = error.allowed_failures + 1, error.last_worker.address
        if error.task != key or worker not in self.monitor.started_workers:
            raise HpsearchError(
                f"Dask workers died {death_count} times before they began a trial, last {worker}. "
                f"If the data exceeds their memory, raise --memory-limit. {RESUME_HINT}"
            )
        if self.monitor.running.get(key) == worker:
            raise ProcessDiedError(
                f"{death_count} times on Dask, perhaps for lack of memory", killed=True
            )

    def _handle_stall(self, cause: str) -> None:
        if time.monotonic() > self.deadline + POLL_SECONDS:  # the caller's timeout fires first
            error = HpsearchError(f"Reached the timeout while waiting for {cause}. {RESUME_HINT}")
            for local in list(self.unfinished):
                with suppress(InvalidStateError):
                    local.set_exception(error)
        elif cause not in self.reported_causes:
            self.reported_causes.add(cause)
            self.print_note(f"Waiting for {cause}.")

    def _create_cluster_error(self, error: BaseException) -> HpsearchError:
        if isinstance(error, CancelledError | OSError) or self.client.status != "running":
            return HpsearchError(
                f"Lost the Dask cluster at {self.address} ({type(error).__name__}). {RESUME_HINT}"
            )
        return HpsearchError(
            f"The Dask cluster at {self.address} failed ({type(error).__name__}: {error}). "
            f"{RESUME_HINT}"
        )
