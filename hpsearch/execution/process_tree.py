"""Finding and stopping all processes that a worker has started."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

import psutil

WORKER_ID_VARIABLE = "HPSEARCH_WORKER_ID"  # marks every process that inherits the environment
PR_SET_CHILD_SUBREAPER = 36


def become_subreaper() -> None:
    """Make this process a subreaper on Linux, so that daemonized descendants stay its children."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def find_children() -> list[psutil.Process]:
    """Return this process's children, including zombies. One system call if there are none."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []
    return psutil.Process().children()


def find_descendants(pid: int, worker_id: str | None = None) -> set[psutil.Process]:
    """Includes orphans that are in the session `pid` or have inherited `worker_id`."""
    found: set[psutil.Process] = set()
    with suppress(psutil.Error):
        found.update(psutil.Process(pid).children(recursive=True))
    for other_pid in set(psutil.pids()) - {0, pid}:
        with suppress(OSError, psutil.Error):
            in_session = sys.platform != "win32" and os.getsid(other_pid) == pid
            if in_session or (worker_id and _get_worker_id(other_pid) == worker_id):
                found.add(psutil.Process(other_pid))
    return found


def _get_worker_id(pid: int) -> str | None:
    return psutil.Process(pid).environ().get(WORKER_ID_VARIABLE)


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition: Callable[[], bool], deadline: float) -> bool:
    """Poll `condition` until it is true or until `deadline`, a `time.monotonic` value."""
    while not (is_met := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return is_met


def request_termination(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()


def terminate_processes(processes: Collection[psutil.Process], deadline: float) -> None:
    """Send SIGTERM now and SIGKILL at `deadline`. The processes are not reaped."""
    request_termination(processes)
    wait_until(lambda: not any(map(is_running, processes)), deadline)
    _kill_processes(processes)


def kill_tree(pid: int, worker_id: str | None) -> None:
    """Kill a worker and all its descendants."""
    # The worker first, or it would report the others' deaths as a result; the caller last.
    processes = list(find_descendants(pid, worker_id))
    with suppress(psutil.Error):
        processes.insert(0, psutil.Process(pid))
    _kill_processes(sorted(processes, key=lambda process: process.pid == os.getpid()))
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)  # processes started since the scan


def _kill_processes(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
