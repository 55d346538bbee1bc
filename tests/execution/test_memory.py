"""Memory limits, with mock cgroup files in the kernel's layout."""

from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from hpsearch.execution import local_pool
from hpsearch.execution.local_pool import WORKER_BYTES, LocalPool
from hpsearch.search.problem import Job, Outcome
from hpsearch.search.trial import Result, TrialState


def make_v1_files(limit, used):
    return {"memory.limit_in_bytes": limit, "memory.stat": f"total_cache 77\ntotal_rss {used}"}


def make_v2_files(limit, used):
    return {"memory.max": limit, "memory.stat": f"anon {used}\nfile 77"}


@pytest.mark.parametrize(
    ("membership", "groups"),
    [
        ("0::/", {".": make_v2_files(1000, 400)}),
        ("0::/job/step", {"job": make_v2_files(1000, 400), "job/step": make_v2_files("max", 300)}),
        ("5:cpu:/docker/a\n4:memory:/docker/a\n0::/", {"memory": make_v1_files(1000, 400)}),
        (
            "4:memory:/job",
            {"memory": make_v1_files(2**63, 900), "memory/job": make_v1_files(1000, 400)},
        ),
    ],
    ids=["container", "batch job", "container, version 1", "batch job, version 1"],
)
def test_available_memory_is_the_minimum_over_ancestor_cgroups(monkeypatch, membership, groups):
    monkeypatch.setattr(local_pool, "PROCESS_CGROUPS", Path("cgroup"))
    monkeypatch.setattr(local_pool, "CGROUP_ROOT", Path())
    assert local_pool.get_available_memory() == pytest.approx(
        psutil.virtual_memory().available, rel=0.5
    )
    Path("cgroup").write_text(membership + "\n")
    for group, files in groups.items():
        Path(group).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            Path(group, name).write_text(f"{text}\n")
    assert local_pool.get_available_memory() == 600


def test_pool_size_is_limited_by_memory_and_data_size(monkeypatch):
    class Large:
        def __init__(self):
            self.data = np.ones(1_000_000)

        def evaluate(self, job, checkpoint):
            return Outcome(Result(TrialState.COMPLETE, (self.data.sum(),)))

    monkeypatch.setattr(local_pool, "get_available_memory", lambda: 2 * WORKER_BYTES + 10_000_000)
    with closing(LocalPool(64, fit_memory=True)) as pool:
        started = [worker.process for worker in pool.processes]
        pool.broadcast_problem(Large())
        assert [process.is_alive() for process in started] == [True, False]
        futures = [pool.submit(Job(params={}, seed=(0,))) for _ in range(pool.get_capacity())]
        assert [future.result(60).result.value for future in futures] == [1e6] * 4
    monkeypatch.setattr(local_pool, "get_available_memory", lambda: 0)
    for options, workers in [({"fit_memory": True}, 1), ({}, 2)]:
        with closing(LocalPool(2, **options)) as pool:
            assert pool.count_workers() == workers
