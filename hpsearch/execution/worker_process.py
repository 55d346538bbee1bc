"""Calling functions in other processes, which loky starts as fresh interpreters."""

import multiprocessing
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

from hpsearch.exceptions import ProcessDiedError
from hpsearch.execution import bootstrap, loky_internals
from hpsearch.execution.process_tree import (
    WORKER_ID_VARIABLE,
    find_descendants,
    kill_tree,
    request_termination,
    terminate_processes,
    wait_until,
)

POLL_SECONDS = 0.05
EXIT_TIMEOUT_SECONDS = 2  # from the closing of a dying worker's pipes to its exit status
THREAD_COUNT_VARIABLES = [
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
]
SINGLE_THREAD_ENVIRONMENT = {
    **dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
    # Stops glibc from returning each step's arrays to the system, which causes page faults.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}

_start_lock = threading.Lock()


class WorkerProcess:
    """A single-process executor, so that a crash is attributed to the call that caused it.

    If `eager`, the process starts immediately. It imports the `preloaded` modules. After a crash or
    `stop`, the next call starts a new process. With a `grace_period`, the process has that many
    seconds to exit normally, flushing its files and running `atexit` handlers, before it is killed.
    """

    def __init__(
        self,
        preloaded: Sequence[str],
        environment: Mapping[str, str] = SINGLE_THREAD_ENVIRONMENT,
        *,
        eager: bool = True,
        grace_period: float = 0,
    ) -> None:
        self.preloaded, self.grace_period = preloaded, grace_period
        self.worker_id = uuid.uuid4().hex
        self.environment = {
            **environment,
            bootstrap.SAFE_PATH_VARIABLE: "1",
            # loky would treat a worker's growing data as a memory leak, and replace the worker.
            bootstrap.LEAK_LIMIT_VARIABLE: str(sys.maxsize),
            WORKER_ID_VARIABLE: self.worker_id,
        }
        self.lock = threading.Lock()
        self.closed = False
        self.is_warm = False  # the current process has received a call
        self.executor: ProcessPoolExecutor | None = None
        self.process: Any = None
        if eager:
            self._start_process()

    def call(
        self, function: str, *arguments: Any, checkpoint: Callable[[], None] = lambda: None
    ) -> Any:
        """`function` is "module:name", so that this process need not import it.

        Raises what the function raises, `ProcessDiedError`, or `CancelledError` if another thread
        stops the process. `checkpoint` is called while waiting; if it raises, the process ends.
        """
        with self.lock:
            if self.closed:
                raise CancelledError
            if not self.executor or not self.process.is_alive():
                self._stop_process()
                self._start_process()
            executor, process, self.is_warm = self.executor, self.process, True
            assert executor
            future = self.latest_call = executor.submit(
                bootstrap.call_by_name, function, *arguments
            )
        exit_status: Future[int | None] = Future()

        def read_exit_status(_: object) -> None:
            # Runs before loky kills an unreachable worker, which would look like a SIGKILL.
            if isinstance(future.exception(), BrokenProcessPool):
                wait_until(lambda: not process.is_alive(), time.monotonic() + EXIT_TIMEOUT_SECONDS)
            exit_status.set_result(process.exitcode)

        future.add_done_callback(read_exit_status)
        try:
            while not wait([exit_status], POLL_SECONDS).done:
                checkpoint()
                if not process.is_alive():  # loky misses this while a child holds the pipes
                    raise BrokenProcessPool
            return future.result()
        except BaseException as error:
            status = exit_status.result() if exit_status.done() else process.exitcode
            with self.lock:
                if self.executor is not executor:
                    raise CancelledError from None
                if isinstance(error, BrokenProcessPool) or not future.done():
                    self._stop_process()
            if isinstance(error, BrokenProcessPool):
                raise ProcessDiedError.from_exit_status(status) from error
            raise

    def stop(self) -> None:
        with self.lock:
            self._stop_process()

    def close(self) -> None:
        self.closed = True
        self.stop()

    def _start_process(self) -> None:
        keep_safe_path = bootstrap.SAFE_PATH_VARIABLE in os.environ
        leak_limit = os.environ.get(bootstrap.LEAK_LIMIT_VARIABLE)
        self.executor = ProcessPoolExecutor(
            1,
            initializer=bootstrap.initialize_worker,
            initargs=(os.getpid(), self.preloaded, keep_safe_path, leak_limit),
            env=self.environment,
        )
        current_process = multiprocessing.current_process()
        with _start_lock:
            # multiprocessing forbids children of a daemon, such as a Dask worker, to avoid orphans.
            # These workers exit by themselves when their parent dies.
            daemon, current_process.daemon = current_process.daemon, False
            try:
                self.latest_call = self.executor.submit(int)  # makes loky start the process
            finally:
                current_process.daemon = daemon
        self.process = loky_internals.get_worker_process(self.executor)
        loky_internals.close_worker_pipe_ends(self.executor)
        self.watchdog = None
        if self.grace_period:
            self.watchdog = bootstrap.start_watchdog(self.process.pid, self.worker_id)

    def _stop_process(self) -> None:
        if not (executor := self.executor):
            return
        self.executor, self.is_warm = None, False
        try:
            if self.grace_period:
                self._shut_down_gracefully(executor)
        finally:
            kill_tree(self.process.pid, self.worker_id)
            executor.shutdown(kill_workers=True)
            if self.watchdog:
                self.watchdog.kill()
                self.watchdog.wait()

    def _shut_down_gracefully(self, executor: ProcessPoolExecutor) -> None:
        deadline, pid = time.monotonic() + self.grace_period, self.process.pid
        descendants = find_descendants(pid, self.worker_id)  # before its exit orphans them
        if self.process.is_alive():
            if not self.latest_call.done():
                self.process.terminate()
                request_termination(descendants)
            executor.shutdown(wait=False)
            wait_until(lambda: not self.process.is_alive(), deadline)
        terminate_processes(descendants | find_descendants(pid, self.worker_id), deadline)
