"""The worker processes that run the user's code, one per concurrent trial on this host."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hpsearch.exceptions import InputError, ProcessDiedError
from hpsearch.execution.worker_process import THREAD_COUNT_VARIABLES, WorkerProcess
from hpsearch.problems.user_code import trial_process
from hpsearch.problems.user_code.trial_process import UserCode


class WorkerGroup:
    """Starts workers on demand. Each is limited to `thread_count` threads, unless that is 0."""

    def __init__(
        self, code: UserCode, directory: str, thread_count: int, gpus: tuple[str, ...]
    ) -> None:
        self.code, self.directory = code, directory
        self.thread_count, self.gpus = thread_count, gpus
        self.lock = threading.Lock()
        self.processes: list[WorkerProcess] = []
        self.idle_processes: list[WorkerProcess] = []
        self.imported_files: dict[WorkerProcess, list[str]] = {}  # user files only
        self.close = weakref.finalize(self, _close_processes, self.processes)

    def __reduce__(self) -> Any:
        return WorkerGroup, (self.code, self.directory, self.thread_count, self.gpus)

    @contextmanager
    def acquire_worker(self) -> Iterator[WorkerProcess]:
        with self.lock:
            if not self.idle_processes:
                environment = self._build_environment(len(self.processes))
                self.processes.append(
                    WorkerProcess(
                        [trial_process.__name__],
                        environment,
                        grace_period=trial_process.GRACE_PERIOD,
                    )
                )
                self.idle_processes.append(self.processes[-1])
            process = self.idle_processes.pop()
        try:
            yield process
        finally:
            self.idle_processes.append(process)

    def load_code(
        self, process: WorkerProcess, checkpoint: Callable[[], None] = lambda: None
    ) -> None:
        try:
            self.imported_files[process] = process.call(
                f"{trial_process.__name__}:load_code",
                self.code,
                self.directory,
                checkpoint=checkpoint,
            )
        except InputError:
            process.stop()
            raise
        except ProcessDiedError as error:
            if error.killed:
                raise
            raise InputError(f"Loading the objective crashed Python ({error.cause}).") from None

    def _build_environment(self, index: int) -> dict[str, str]:
        environment = {}
        if self.thread_count:
            # OpenMP takes a count for each level of nesting, and the others take one number.
            outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
            threads = outermost if outermost.isdecimal() else str(self.thread_count)
            names = [*THREAD_COUNT_VARIABLES, "LOKY_MAX_CPU_COUNT"]
            environment = {name: threads for name in names if not os.environ.get(name)}
        if devices := resolve_devices(self.gpus):
            environment["CUDA_VISIBLE_DEVICES"] = devices[index % len(devices)]
        return environment


def resolve_devices(gpus: Sequence[str]) -> list[str]:
    """Indices count within the devices that a batch scheduler has assigned. UUIDs pass through."""
    if (inherited := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(gpus)
    visible = [
        device for part in inherited.split(",") if (device := part.strip()) not in ("", "-1")
    ]
    for device in gpus:
        if device.isdecimal() and int(device) >= len(visible):
            raise InputError(
                f"gpus has the index {device}, but CUDA_VISIBLE_DEVICES={inherited} lists only "
                f"{len(visible)}. Indices count from 0 within that list."
            )
    return [visible[int(device)] if device.isdecimal() else device for device in gpus]


def _close_processes(processes: list[WorkerProcess]) -> None:
    """Close them in parallel, since each may take its whole grace period."""
    for process in processes[1:]:
        with suppress(RuntimeError):  # no thread can start while Python exits
            threading.Thread(target=process.close).start()
    for process in processes:
        process.close()
