"""Initialization of a worker process, and its termination when the parent dies."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import psutil

from hpsearch.execution.process_tree import is_running, kill_tree

POLL_SECONDS = 0.1
SAFE_PATH_VARIABLE = "PYTHONSAFEPATH"  # stops files in the working directory shadowing modules
LEAK_LIMIT_VARIABLE = "LOKY_MAX_MEMORY_LEAK_SIZE"  # loky reads it on import


def initialize_worker(
    parent_pid: int, preloaded: Sequence[str], keep_safe_path: bool, parent_leak_limit: str | None
) -> None:
    # The parent handles Ctrl-C. The terminal does not signal a process in another session.
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setsid()
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if not keep_safe_path:
        del os.environ[SAFE_PATH_VARIABLE]  # child scripts must import their sibling modules
    del os.environ[LEAK_LIMIT_VARIABLE]  # our value must not apply to the user's joblib workers
    if parent_leak_limit is not None:
        os.environ[LEAK_LIMIT_VARIABLE] = parent_leak_limit
    threading.Thread(
        target=_watch_parent, args=[parent_pid, os.getpid(), None], daemon=True
    ).start()
    devnull = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):  # exceptions are returned through the futures
        os.dup2(devnull, descriptor)
    gc.set_threshold(200_000, 50)  # imports create many objects and no garbage
    for module in preloaded:
        import_module(module)
    gc.freeze()


def call_by_name(function: str, *arguments: Any) -> Any:
    return resolve_name(function)(*arguments)


def start_watchdog(worker_pid: int, worker_id: str) -> subprocess.Popen[bytes]:
    """Start a process that kills the worker when this process dies.

    The worker's monitor thread is not sufficient, since the user's C code may hold the GIL.
    """
    arguments = [str(os.getpid()), str(worker_pid), worker_id]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _watch_parent(parent_pid: int, worker_pid: int, worker_id: str | None) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while is_running(parent):
            time.sleep(POLL_SECONDS)
    kill_tree(worker_pid, worker_id)


if __name__ == "__main__":
    _watch_parent(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
