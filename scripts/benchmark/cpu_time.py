"""The CPU time of a command and of every process that it starts, on Linux."""

import ctypes
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

PR_SET_CHILD_SUBREAPER = 36


@dataclass
class CpuTime:
    seconds: float = 0.0


@contextmanager
def measure_children_cpu() -> Iterator[CpuTime]:
    """Only reaped processes count, so become a subreaper and wait for all orphans."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    cpu_usage, before = CpuTime(), _get_children_cpu_seconds()
    yield cpu_usage
    with suppress(ChildProcessError):
        while True:
            os.wait()
    cpu_usage.seconds = _get_children_cpu_seconds() - before


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
