"""Every use of loky beyond its public API. tests/execution/test_loky_internals.py checks each."""

from typing import Any

from loky import ProcessPoolExecutor
from loky.backend import resource_tracker


def get_worker_process(executor: ProcessPoolExecutor) -> Any:
    """Return the `multiprocessing.Process` of a started single-worker executor."""
    (process,) = executor._processes.values()
    return process


def close_worker_pipe_ends(executor: ProcessPoolExecutor) -> None:
    """Close this process's copies of the started worker's pipe ends.

    While they are open, a worker's death during a message gives neither EOF nor EPIPE, and loky
    blocks forever.
    """
    executor._result_queue._writer.close()
    executor._call_queue._reader.close()


def track_temporary_file(path: str) -> None:
    """Have loky's resource tracker delete `path` when this process ends, even by SIGKILL."""
    resource_tracker.register(path, "file")


def delete_tracked_file(path: str) -> None:
    """Have the resource tracker delete `path` now, asynchronously."""
    resource_tracker.maybe_unlink(path, "file")
