"""The worker-side entry points, which run the user's code one trial at a time."""

import atexit
import gc
import io
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import psutil

from hpsearch.exceptions import ProcessDiedError
from hpsearch.execution.process_tree import (
    become_subreaper,
    find_children,
    is_running,
    terminate_processes,
)
from hpsearch.problems.user_code.journal import JOURNAL_FILE, Journal
from hpsearch.problems.user_code.source_files import list_imported_files
from hpsearch.search.problem import Job
from hpsearch.search.trial import Result

LOG_FILE = "log.txt"
GRACE_PERIOD = 10.0  # seconds from SIGTERM, or from the request to exit, to SIGKILL
MAX_ZOMBIES = 100


class Terminated(BaseException):
    """SIGTERM, as an exception that runs the user's `finally` blocks."""


@dataclass(frozen=True)
class TrialContext:
    job: Job
    directory: Path
    seed: int


@dataclass(frozen=True)
class TrialReply:
    result: Result
    imported_files: list[str]  # user files that this trial was the first to import
    needs_restart: bool = False  # child processes remain, and the next trial would reuse them


class UserCode(Protocol):
    """A function or a command."""

    def load(self) -> None:
        """Prepare, once per process."""

    def run(self, context: TrialContext, journal: Journal) -> Result: ...


_code: UserCode | None = None
_children_at_load: set[psutil.Process] = set()
_seen_modules: set[str] = set()
_started_at = time.time()


def load_code(code: UserCode, directory: str) -> list[str]:
    """Load `code` in `directory`, and return the user files that it imported."""
    global _code
    gc.set_threshold(2000, 10)  # the user's code gets Python's default thresholds
    multiprocessing.set_start_method(None, force=True)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    with suppress(OSError):  # it may not exist on a remote worker
        os.chdir(directory)
    become_subreaper()
    atexit.register(_flush_open_files)  # first, so that it runs last
    _seen_modules.update(sys.modules)
    code.load()
    _code = code
    _children_at_load.update(find_children())
    return _list_new_imports()


def get_loaded_code() -> UserCode | None:
    return _code


def run_trial(context: TrialContext) -> TrialReply:
    if _code is None:
        raise ProcessDiedError("between two trials", killed=True)
    directory, start = context.directory, time.perf_counter()
    try:
        with (directory / JOURNAL_FILE).open("wb", buffering=0) as file, isolate_trial(context):
            journal = Journal(file)
            result = _code.run(context, journal)
    except Terminated:
        raise ProcessDiedError.from_exit_status(-signal.SIGTERM) from None
    result = replace(journal.attach_to(result), seconds=time.perf_counter() - start)
    return TrialReply(result, _list_new_imports(), not _stop_process_pools())


@contextmanager
def isolate_trial(context: TrialContext) -> Iterator[None]:
    """Set the trial's environment variables and log; restore the process's state on exit."""
    directory, environment = os.getcwd(), dict(os.environ)
    os.environ["HPSEARCH_TRIAL"] = str(context.job.unique_number)
    os.environ["HPSEARCH_TRIAL_DIR"] = str(context.directory)
    os.environ["HPSEARCH_SEED"] = str(context.seed)
    try:
        with _redirect_output(context.directory / LOG_FILE), _raise_on_sigterm():
            yield
    finally:
        os.chdir(directory)
        current = dict(os.environ)
        for name in current.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment.items() - current.items())


@contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, unless the user's code installed a handler when loaded."""
    handler, pid = signal.getsignal(signal.SIGTERM), os.getpid()

    def raise_terminated(signal_number: int, frame: object) -> None:
        if os.getpid() == pid:
            signal.signal(signal_number, signal.SIG_IGN)  # a repeat must not interrupt the cleanup
            raise Terminated
        signal.signal(signal_number, signal.SIG_DFL)  # in a forked child
        signal.raise_signal(signal_number)

    if handler is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, raise_terminated)
    try:
        yield
    finally:
        if handler is not None:  # None stands for a handler installed by C code
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _redirect_output(path: Path) -> Iterator[None]:
    """Redirect the file descriptors, which also covers C libraries and child processes."""
    saved_stdout, streams = os.dup(1), (sys.stdout, sys.stderr)
    with path.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr, *streams):
            with suppress(Exception):  # the user's replacement may be closed, or any object
                stream.flush()
        sys.stdout, sys.stderr = streams
        for descriptor in (1, 2):
            os.dup2(saved_stdout, descriptor)
        os.close(saved_stdout)


def _stop_process_pools() -> bool:
    """Stop the pools that libraries restart on demand. Return False if other children remain."""
    children = set(find_children()) - _children_at_load
    if not _select_active(children):
        return len(children) <= MAX_ZOMBIES
    gc.collect()  # a data loader stops its workers when it is freed
    if loky := sys.modules.get("joblib.externals.loky"):
        loky.get_reusable_executor(reuse=True).shutdown()
    remaining = _select_active(children)
    with suppress(psutil.Error):
        for process, command_line in remaining.items():
            is_fork_server = "multiprocessing.forkserver" in command_line
            if not is_fork_server or _select_active(process.children()):
                return False
    terminate_processes(remaining, time.monotonic() + GRACE_PERIOD)
    return True


def _select_active(processes: Iterable[psutil.Process]) -> dict[psutil.Process, str]:
    """Return the processes that may run the user's code, with their command lines."""
    active = {}
    for process in filter(is_running, processes):
        with suppress(psutil.Error):
            if "resource_tracker" not in (command_line := " ".join(process.cmdline())):
                active[process] = command_line
    return active


def _list_new_imports() -> list[str]:
    names = sys.modules.keys() - _seen_modules if len(sys.modules) != len(_seen_modules) else set()
    _seen_modules.update(names)
    return sorted(list_imported_files(names, _started_at)) if names else []


def _flush_open_files() -> None:
    """At exit Python may finalize a file in a reference cycle before its buffer."""
    for value in gc.get_objects():
        if issubclass(type(value), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                value.flush()
