"""Limiting BLAS to one thread, which makes results independent of the number of cores."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_holder_count = 0


@contextmanager
def limit_blas_threads_on_load() -> Iterator[None]:
    """Stop OpenBLAS from starting threads, which busy-wait, if it is loaded in this block.

    The variable is removed afterwards, since the user's code must not inherit it.
    """
    name = "OPENBLAS_NUM_THREADS"
    was_unset = name not in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if was_unset:
            del os.environ[name]


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so the first thread sets it and the last restores it."""
    global _holder_count
    with _lock:
        if not _holder_count:
            _limit.enter_context(_get_controller(len(sys.modules)).limit(limits=1, user_api="blas"))
        _holder_count += 1
    try:
        yield
    finally:
        with _lock:
            _holder_count -= 1
            if not _holder_count:
                _limit.close()


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController()
