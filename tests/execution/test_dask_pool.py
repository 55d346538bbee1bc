"""A real Dask cluster whose workers are missing, incompatible, out of memory or crashing."""

import os
import shutil
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import distributed
import psutil
import pytest

import hpsearch
from hpsearch import HpsearchError, InputError
from hpsearch.cli.main import main
from hpsearch.execution import dask_pool
from hpsearch.execution.dask_pool import DaskPool
from hpsearch.search.pool import get_outcome
from hpsearch.search.problem import Job, Outcome
from hpsearch.search.trial import Result, TrialState
from tests.servers import is_listening, run_dask
from tests.support import find_free_port, query_database, read_leaderboard, wait_until

pytestmark = pytest.mark.slow

NO_HPSEARCH = "import sys; sys.modules['hpsearch'] = None"


def make_problem(*, exit_on_load=False):
    class Echo:  # not importable, like a class from a notebook
        def __init__(self):
            self.exit_on_load = exit_on_load

        def __setstate__(self, state):
            if state["exit_on_load"]:
                os._exit(1)

        def evaluate(self, job, checkpoint):
            if "exit" in job.params:
                os._exit(1)
            if "reject" in job.params:
                raise InputError("The objective returned text.")
            if "write" in job.params:
                Path(job.params["write"]).touch()
            while "spin" in job.params:
                time.sleep(0.01)
                checkpoint()
            return Outcome(Result(TrialState.COMPLETE, (1.0,)), id(self))

        def close(self):
            pass

    return Echo()


def submit(pool, **params):
    return pool.submit(Job(params=params, seed=(0,)))


@contextmanager
def open_pool(address, problem=None, **options):
    with closing(DaskPool(address, **options)) as pool:
        pool.broadcast_problem(problem or make_problem())
        yield pool


@pytest.fixture(scope="module")
def address():
    """The address of a scheduler without hpsearch, which fails a task after two worker deaths."""
    port, environment = find_free_port(), {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with run_dask("scheduler", "--port", str(port), startup_code=NO_HPSEARCH, **environment):
        wait_until(lambda: is_listening(port))
        yield f"tcp://127.0.0.1:{port}"


def run_worker(address, *arguments, **options):
    return run_dask("worker", address, "--nthreads", "1", *arguments, **options)


@pytest.fixture
def cluster():
    """An in-process cluster with no workers."""
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        **loopback,
    ) as cluster:
        yield cluster


def test_adaptive_cluster_scales_from_zero_to_two_workers(cluster):
    cluster.adapt(minimum=0, maximum=2, interval="50ms", target_duration="10ms", wait_count=1000)
    with open_pool(cluster.scheduler_address) as pool:
        for _ in range(pool.get_capacity()):
            submit(pool, spin=True)
        wait_until(lambda: len(set(pool.monitor.running.values())) == 2 == pool.count_workers())
        pool.cancel()
        assert submit(pool).result(60).result.is_complete


def test_problem_is_loaded_once_and_its_errors_propagate(cluster):
    cluster.scale(1)
    with open_pool(cluster.scheduler_address) as pool:
        assert len({submit(pool).result(60).arrays for _ in range(3)}) == 1
        with pytest.raises(InputError, match=r"^The objective returned text\.$"):
            get_outcome(submit(pool, reject=True))
        with pytest.raises(HpsearchError, match=r"worker .* failed: .*no/directory"):
            get_outcome(submit(pool, write="no/directory"))


def test_blocked_fetch_blocks_neither_other_results_nor_exit(cluster):
    cluster.scale(1)
    fetching, release = [], threading.Event()

    def block_fetch(remote):
        fetching.append(threading.current_thread())
        release.wait()
        return Outcome(Result(TrialState.COMPLETE, (1.0,)), None)

    with (
        open_pool(cluster.scheduler_address) as pool,
        open_pool(cluster.scheduler_address) as second_pool,
    ):
        pool._fetch_outcome = block_fetch
        try:
            submit(pool)
            wait_until(lambda: fetching)
            assert submit(second_pool).result(30).result.is_complete
            assert fetching[0].daemon
        finally:
            release.set()


@pytest.mark.parametrize(("workers", "cause"), [(0, "to join"), (1, "all have paused")])
def test_stall_is_reported_and_raises_at_the_deadline(cluster, monkeypatch, workers, cause):
    monkeypatch.setattr(dask_pool, "STALL_SECONDS", 0)
    notes = []
    cluster.new_spec["options"]["memory_limit"] = "1MB"
    cluster.scale(workers)
    with open_pool(cluster.scheduler_address, print_note=notes.append) as pool:
        wait_until(lambda: cause in pool.monitor._poll())
        future = submit(pool)
        wait_until(lambda: notes and cause in notes[-1])
        assert not future.done() and len(notes) == len(set(notes))
        pool.deadline = time.monotonic()
        with pytest.raises(HpsearchError, match=f"timeout while waiting for .*{cause}"):
            future.result(60)


def test_error_names_a_worker_with_missing_or_different_hpsearch(address, tmp_path):
    shutil.copytree(Path(hpsearch.__file__).parent, tmp_path / "hpsearch")
    with (tmp_path / "hpsearch/exceptions.py").open("a") as file:
        file.write("MODIFIED = True\n")
    other = f"import sys; sys.path.insert(0, {str(tmp_path)!r})"
    for startup_code, expected_version in [
        (NO_HPSEARCH, "none"),
        (other, rf"{hpsearch.__version__} \(code"),
    ]:
        with (
            run_worker(address, "--no-nanny", startup_code=startup_code),
            open_pool(address) as pool,
            pytest.raises(
                HpsearchError, match=f"worker tcp://.* needs hpsearch .* has {expected_version}"
            ),
        ):
            submit(pool).result(60)


def test_worker_death_is_attributed_to_the_cluster_or_the_running_trial(address):
    with run_worker(address):
        with (
            open_pool(address, make_problem(exit_on_load=True)) as pool,
            pytest.raises(HpsearchError, match="died 2 times before they began a trial"),
        ):
            get_outcome(submit(pool))
        with open_pool(address) as pool:
            futures = [submit(pool, exit=True), submit(pool)]
            crashed, unaffected = (get_outcome(future).result for future in futures)
    assert crashed.retry and "2 times on Dask" in crashed.error and unaffected.is_complete


def test_user_code_under_a_nanny_gives_the_same_trials_and_leaks_no_process(address):
    def objective(trial):
        if trial.number == 1:
            os._exit(3)
        return trial.suggest_float("x", -5, 5) ** 2

    def count_loky_workers(nanny):
        with suppress(psutil.Error):
            descendants = psutil.Process(nanny.pid).children(recursive=True)
            return sum("popen_loky" in " ".join(child.cmdline()) for child in descendants)

    options = {"objective": objective, "trials": 3, "lookahead": 1, "report": False, "quiet": True}
    with run_worker(address, "--preload", "import gc; gc.disable()") as nanny:
        hpsearch.tune(dask=address, out="remote", **options)
        wait_until(lambda: count_loky_workers(nanny) == 0)
    hpsearch.tune(out="local", **options)
    assert read_leaderboard("remote") == read_leaderboard("local")
    assert [row["state"] for row in read_leaderboard("local")] == ["complete", "complete", "failed"]


def test_command_times_out_without_workers(address, search_arguments, monkeypatch, capsys):
    monkeypatch.setattr(dask_pool, "STALL_SECONDS", 0)
    assert (
        main([*map(str, search_arguments), "--dask", address, "--timeout", "0.1", "--out", "out"])
        == 1
    )
    assert "Reached the timeout while waiting for a Dask worker" in capsys.readouterr().err
    assert query_database("out", "select distinct state from trials") == [("WAITING",)]
