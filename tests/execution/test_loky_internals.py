"""Each test fails if loky changes a behaviour that hpsearch depends on."""

import os
import subprocess
import sys
import time
from contextlib import closing

import pytest
from loky import ProcessPoolExecutor

from hpsearch.execution import loky_internals
from hpsearch.execution.bootstrap import LEAK_LIMIT_VARIABLE
from hpsearch.execution.worker_process import WorkerProcess
from tests.support import wait_until


@pytest.fixture
def executor():
    with ProcessPoolExecutor(1) as executor:
        executor.submit(int).result(60)
        yield executor


def test_worker_process_is_the_one_that_runs_calls(executor):
    process = loky_internals.get_worker_process(executor)
    assert process.pid == executor.submit(os.getpid).result(60)
    assert process.is_alive() and process.exitcode is None


def test_only_the_workers_pipe_ends_are_closed(executor):
    """test_local_pool.py checks the effect: a death during a message does not hang."""
    pipe_ends = [executor._result_queue._writer, executor._call_queue._reader]
    assert not any(end.closed for end in pipe_ends)
    loky_internals.close_worker_pipe_ends(executor)
    assert all(end.closed for end in pipe_ends)
    assert executor.submit(len, "abc").result(60) == 3


def test_tracked_file_is_deleted_on_request(tmp_path):
    path = tmp_path / "problem"
    path.touch()
    loky_internals.track_temporary_file(str(path))
    assert path.exists()
    loky_internals.delete_tracked_file(str(path))
    wait_until(lambda: not path.exists())


def test_tracked_file_is_deleted_when_its_owner_exits_without_cleanup(tmp_path):
    path = tmp_path / "problem"
    path.touch()
    code = (
        f"import os; from {loky_internals.__name__} import track_temporary_file; "
        f"track_temporary_file({str(path)!r}); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, timeout=60)
    wait_until(lambda: not path.exists())


def test_worker_that_grows_is_not_replaced():
    def allocate_memory():
        sys.retained_buffer = b"x" * 350_000_000  # loky's default limit is 300 MB
        time.sleep(1.1)  # loky checks at most once a second

    with closing(WorkerProcess([])) as worker:
        pid = worker.call("os:getpid")
        worker.call("operator:call", allocate_memory)
        time.sleep(0.5)  # the check follows the result
        assert worker.process.is_alive() and worker.call("os:getpid") == pid


@pytest.mark.parametrize("value", [None, "1e9"])
def test_called_code_sees_the_parents_leak_limit_variable(monkeypatch, value):
    monkeypatch.delenv(LEAK_LIMIT_VARIABLE, raising=False)
    if value:
        monkeypatch.setenv(LEAK_LIMIT_VARIABLE, value)
    with closing(WorkerProcess([])) as worker:
        assert worker.call("os:getenv", LEAK_LIMIT_VARIABLE) == value
