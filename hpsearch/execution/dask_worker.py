"""The part of a job that runs on a Dask worker."""

import hashlib
import pickle
import threading
import time
from concurrent.futures import CancelledError
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
import distributed
from distributed.utils import sync

from hpsearch._utils.blas import limit_blas_threads
from hpsearch._version import __version__
from hpsearch.exceptions import HpsearchError
from hpsearch.search.pool import evaluate_job
from hpsearch.search.problem import Outcome, Problem

POLL_SECONDS = 0.25

_problems_lock = threading.Lock()
_problems: dict[tuple[str, str], Problem] = {}  # by worker address and payload key


@cache
def get_code_version() -> str:
    """Return the version with a hash of the source, which is independent of line endings."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for source in sorted(path.read_text(encoding="utf-8") for path in package.rglob("*.py")):
        digest.update(source.encode())
    return f"{__version__} (code {digest.hexdigest()[:8]})"


def serialize_problem(problem: Problem) -> list[bytes]:
    """Return plain bytes, which a scheduler can forward without hpsearch or the user's modules."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(problem, protocol=5, buffer_callback=buffers.append)
    return [pickled, *(bytes(buffer.raw()) for buffer in buffers)]


def run_job(payload: list[bytes], job: bytes, topic: str) -> Outcome:
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    (data_task,) = task.dependencies
    problem = _load_problem(payload, worker, data_task.key)
    # Blocks until acknowledged, so that the event is recorded even if the trial kills the worker.
    sync(worker.loop, worker.scheduler.log_event, topic=topic, msg=[worker.address, task.key])

    def checkpoint() -> None:
        if task.state == "cancelled":  # Dask cannot stop a thread, so the trial stops itself
            raise CancelledError

    try:
        with limit_blas_threads():  # as on local workers, for identical results
            return evaluate_job(problem, pickle.loads(job), checkpoint)
    except OSError as error:  # the client would treat it as a lost connection
        raise HpsearchError(f"The Dask worker {worker.address} failed: {error}.") from None


def _load_problem(payload: list[bytes], worker: Any, key: str) -> Problem:
    """Unpickle `payload` once, and cache the problem until Dask releases `key`."""
    cache_key = worker.address, key

    def close_when_released() -> None:
        while key in worker.data:
            time.sleep(POLL_SECONDS)
        with _problems_lock:
            _problems.pop(cache_key).close()

    with _problems_lock:
        if cache_key not in _problems:
            pickled, *buffers = payload
            try:
                _problems[cache_key] = pickle.loads(pickled, buffers=buffers)
            except Exception as error:
                raise HpsearchError(
                    f"A Dask worker cannot load the problem ({type(error).__name__}: {error}). "
                    "Give the workers the same packages as this machine, and enough memory."
                ) from None
            threading.Thread(target=close_when_released, daemon=True).start()
        return _problems[cache_key]
