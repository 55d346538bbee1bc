"""The coordinator's cost and throughput as the number of trials grows."""

import tempfile
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from measure import run_search
from optuna.samplers import TPESampler

from hpsearch.config.settings import make_settings
from hpsearch.problems.tabular.setup import create_table_setup
from hpsearch.runner.common import create_manifest
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.pool import evaluate_job
from hpsearch.search.problem import Job, Outcome
from hpsearch.search.records import Study
from hpsearch.search.trial import Result, StudyKey
from hpsearch.storage.output_directory import open_run_store


class InstantPool:
    """Returns one real trial's curves immediately, so that only the coordinator is timed."""

    def __init__(self, result: Result) -> None:
        self.result = result

    def get_capacity(self) -> int:
        return 1  # the worst case: a transaction for every trial

    def submit(self, job: Job) -> Future:
        future = Future()
        future.set_result(Outcome(replace(self.result, values=(job.params["lr"],))))
        return future


def time_coordinator(sampler: str, trials: int) -> tuple[float, float]:
    """Return the total seconds, and the seconds spent in Optuna's TPE."""
    settings = make_settings(None, {"samplers": sampler, "trials": trials})
    setup = create_table_setup(
        settings.data, settings.training, settings.parameters, settings.try_first
    )
    tpe_seconds, sample = [], TPESampler.sample_relative

    def sample_with_timing(*arguments: object) -> dict:
        start = time.perf_counter()
        params = sample(*arguments)
        tpe_seconds.append(time.perf_counter() - start)
        return params

    pool = InstantPool(evaluate_job(setup.problem, Job(params=setup.space.fixed, seed=(0,))).result)
    manifest = create_manifest(settings, setup.problem.description, setup.space, ())
    with (
        tempfile.TemporaryDirectory() as out,
        open_run_store(Path(out), "x", None, manifest) as store,
    ):
        coordinator = Coordinator(store, pool)
        TPESampler.sample_relative = sample_with_timing
        start = time.perf_counter()
        coordinator.run_trials(
            coordinator.create_schedulers([Study(StudyKey(sampler, 1), setup.space)])
        )
        TPESampler.sample_relative = sample
        return time.perf_counter() - start, sum(tpe_seconds)


def main() -> None:
    for sampler in ("random", "tpe"):
        options = ["--samplers", sampler, "--epochs", 1, "--no-report", "--trials"]
        small, large = (run_search(*options, n, watch_memory=True)[0] for n in (500, 5000))
        print(
            f"{sampler}, 500 and 5,000 one-epoch trials: {small.seconds:.1f} and "
            f"{large.seconds:.1f} s ({large.seconds / small.seconds:.1f} times); coordinator "
            f"{small.main_mb:.0f} and {large.main_mb:.0f} MB"
        )
        for trials in (500, 5000):
            total, tpe_seconds = time_coordinator(sampler, trials)
            print(
                f"  coordinator alone, {trials} trials: {trials / total:.0f} a second; per trial "
                f"{1e3 * (total - tpe_seconds) / trials:.2f} ms hpsearch, "
                f"{1e3 * tpe_seconds / trials:.2f} ms TPE"
            )
