"""A problem with no network in it, and a pool that finishes its jobs in shuffled order."""

import math
import random
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpsearch.config.search_options import Invocation, SearchOptions
from hpsearch.pruners.rules import Reports
from hpsearch.search import coordinator
from hpsearch.search.manifest import Manifest
from hpsearch.search.pool import evaluate_job
from hpsearch.search.problem import Outcome, ProblemSpec
from hpsearch.search.records import Study
from hpsearch.search.trial import Direction, Result, TrialState
from hpsearch.storage.output_directory import open_run_store

STEPS = 6
SPACE = {"x": {"low": -5.0, "high": 5.0, "log": False}, "shape": ["round", "flat"], "shift": 1.0}


@dataclass(frozen=True)
class Bowl:
    """Lowest at x = 1. Values are whole numbers, so they often tie."""

    direction: Direction = Direction.MINIMIZE

    @property
    def description(self):
        return ProblemSpec(
            kind="toy", value_name="height", direction=self.direction, identity={}, steps=STEPS
        )

    def evaluate(self, job, checkpoint):
        x, curve = job.params["x"] - job.params["shift"], []
        if x > 3.5:
            raise ValueError("over the rim")
        noise = np.random.default_rng(job.seed).random()
        height = x * x if job.params["shape"] == "round" else abs(x)
        for step in range(STEPS):
            curve.append(-self.direction.sign * float(math.floor(height) + STEPS - step))
            if step + 1 < STEPS and job.pruning_rule.should_prune(
                Reports.from_mapping(dict(enumerate(curve)))
            ):
                return Outcome(Result(TrialState.PRUNED, (curve[-1],), curve, noise))
        return Outcome(Result(TrialState.COMPLETE, (curve[-1],), curve, noise))


class Stop(Exception):
    """Stands for a kill."""


class ShuffledPool:
    """Runs nothing until the coordinator waits, and then some of its jobs, drawn at random."""

    def __init__(self, problem, size=1, seed=0, stop_after=math.inf, answer=evaluate_job):
        self.problem, self.size, self.rng = problem, size, random.Random(seed)
        self.jobs, self.evaluated, self.stop_after, self.answer = {}, 0, stop_after, answer

    def submit(self, job):
        future = Future()
        self.jobs[future] = job
        return future

    def get_capacity(self):
        return self.size

    def cancel(self):
        self.jobs.clear()

    def wait(self, futures, *_):
        if self.evaluated >= self.stop_after:
            raise Stop
        done = self.rng.sample(list(futures), self.rng.randint(1, min(3, len(futures))))
        for future in done:
            self.evaluated += 1
            try:
                future.set_result(self.answer(self.problem, self.jobs.pop(future)))
            except Exception as error:
                future.set_exception(error)
        return done, None


def manifest_of(problem, parameters=SPACE, **options):
    defaults = {"trials": 30, "samplers": ("random", "tpe"), "pruner": "median", "lookahead": 4}
    return Manifest(
        problem=problem.description,
        parameters=parameters,
        try_first=(),
        search=SearchOptions(**defaults | options),
        invocation=Invocation(None, {}),
        versions={},
    )


@contextmanager
def opened(folder="out", problem=Bowl(), storage=None, **options):
    with open_run_store(Path(folder), "toy", storage, manifest_of(problem, **options)) as store:
        yield store


def search(folder="out", pool=None, deadline=None, **options):
    """Run or resume a toy search in this process, and return its run."""
    pool = pool or ShuffledPool(Bowl())
    real_wait, coordinator.wait = coordinator.wait, pool.wait
    try:
        with opened(folder, pool.problem, **options) as store:
            engine, run = coordinator.Coordinator(store, pool), store.run
            studies = [Study(key, run.space) for key in run.manifest.list_planned_studies()]
            engine.run_trials(engine.create_schedulers(studies), deadline)
            return run
    finally:
        coordinator.wait = real_wait


def outcomes(run):
    return [(t.id, t.params, t.result.state, t.result.curve) for t in run.list_trials()]
