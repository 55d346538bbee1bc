"""Pools on this machine: of worker processes, each driven by a thread, or of threads only."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from queue import SimpleQueue

import psutil

from hpsearch.exceptions import ProcessDiedError
from hpsearch.execution import local_worker, loky_internals
from hpsearch.execution.worker_process import WorkerProcess
from hpsearch.search.pool import evaluate_job
from hpsearch.search.problem import Job, Outcome, Problem

MAX_ATTEMPTS = 3
WORKER_BYTES = 150_000_000  # an interpreter, its libraries and a network of ordinary size


class LocalPool:
    def __init__(
        self, size: int, preloaded: Sequence[str] = (), *, fit_memory: bool = False
    ) -> None:
        """Start `size` workers, which import `preloaded` while this process prepares the problem.

        With `fit_memory`, the number of workers is also limited by the available memory.
        """
        self.fit_memory = fit_memory
        size = self._limit_worker_count(size, data_bytes=0)
        self.processes = [WorkerProcess([local_worker.__name__, *preloaded]) for _ in range(size)]
        self.idle: SimpleQueue[WorkerProcess] = SimpleQueue()
        self.unfinished: list[Future[Outcome]] = []
        self.cleanup = ExitStack()

    def broadcast_problem(self, problem: Problem) -> None:
        with tempfile.NamedTemporaryFile(prefix="hpsearch-", delete=False) as file:
            self.path = file.name
            loky_internals.track_temporary_file(self.path)
            self.cleanup.callback(loky_internals.delete_tracked_file, self.path)
            local_worker.write_problem(problem, file)
            size = self._limit_worker_count(len(self.processes), data_bytes=file.tell())
        while len(self.processes) > size:
            self.processes.pop().close()
        for process in self.processes:
            self.idle.put(process)
        self.threads = ThreadPoolExecutor(size)
        self.cleanup.callback(self.threads.shutdown, cancel_futures=True)

    def submit(self, job: Job) -> Future[Outcome]:
        future = self.threads.submit(self._run_job, job)
        self.unfinished = [*(other for other in self.unfinished if not other.done()), future]
        return future

    def count_workers(self) -> int:
        return len(self.processes)

    def get_capacity(self) -> int:
        return 4 * self.count_workers()  # queued jobs occupy workers while the coordinator is busy

    def cancel(self) -> None:
        running = [future for future in self.unfinished if not future.cancel()]
        while wait(running, timeout=0.02).not_done:
            for process in self.processes:
                process.stop()

    def close(self) -> None:
        for process in self.processes:
            process.close()
        self.cleanup.close()

    def _limit_worker_count(self, requested: int, data_bytes: int) -> int:
        """The workers map one copy of the data, and each allocates arrays proportional to it."""
        if not self.fit_memory:
            return requested
        free_bytes, bytes_per_worker = (
            get_available_memory() - data_bytes,
            WORKER_BYTES + data_bytes // 2,
        )
        return max(1, min(requested, free_bytes // bytes_per_worker))

    def _run_job(self, job: Job) -> Outcome:
        process = self.idle.get()
        try:
            for _ in range(MAX_ATTEMPTS):
                try:
                    return process.call(f"{local_worker.__name__}:run_job", self.path, job)
                except ProcessDiedError as error:
                    cause = error.cause
        finally:
            self.idle.put(process)
        raise ProcessDiedError(f"{MAX_ATTEMPTS} times: {cause}", killed=True)


PROCESS_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
# By hierarchy name, which is empty in cgroup v2: the file with the limit, and the key in
# memory.stat for the memory in use that, unlike the page cache, cannot be reclaimed.
CGROUP_LAYOUTS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def get_available_memory() -> int:
    """Return bytes. psutil alone would ignore the limit of a container or a batch job."""
    return min([psutil.virtual_memory().available, *_read_cgroup_free_bytes()])


def _read_cgroup_free_bytes() -> Iterator[int]:
    for line in PROCESS_CGROUPS.read_text().splitlines() if PROCESS_CGROUPS.exists() else []:
        _, hierarchy, group_path = line.split(":", 2)
        if hierarchy not in CGROUP_LAYOUTS:
            continue
        limit_file, usage_key = CGROUP_LAYOUTS[hierarchy]
        group = PurePosixPath(group_path.lstrip("/"))
        for ancestor in (group, *group.parents):  # a container sees its group as the root
            directory = CGROUP_ROOT / hierarchy / ancestor
            with suppress(OSError, ValueError, KeyError):  # no such group, or no limit
                statistics = (directory / "memory.stat").read_text().splitlines()
                used = dict(entry.split() for entry in statistics)[usage_key]
                yield int((directory / limit_file).read_text()) - int(used)


class ThreadPool:
    """Threads of this process, for a problem that starts subprocesses for its trials."""

    def __init__(self, size: int) -> None:
        self.size, self.threads = size, ThreadPoolExecutor(size)
        self.cancelled = threading.Event()  # for the jobs submitted since the last `cancel`

    def broadcast_problem(self, problem: Problem) -> None:
        self.problem = problem

    def submit(self, job: Job) -> Future[Outcome]:
        return self.threads.submit(self._run_job, job, self.cancelled)

    def count_workers(self) -> int:
        return self.size

    def get_capacity(self) -> int:
        return self.size

    def cancel(self) -> None:
        self.cancelled.set()
        self.threads.shutdown(cancel_futures=True)  # blocks until the running trials end
        self.threads, self.cancelled = ThreadPoolExecutor(self.size), threading.Event()

    def close(self) -> None:
        self.cancel()

    def _run_job(self, job: Job, cancelled: threading.Event) -> Outcome:
        def checkpoint() -> None:
            if cancelled.is_set():
                raise CancelledError

        checkpoint()
        return evaluate_job(self.problem, job, checkpoint)
