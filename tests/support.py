"""Test data, and helpers that run the command line and read its output."""

import csv
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from hpsearch.config.search_options import Invocation, SearchOptions
from hpsearch.metrics import METRICS
from hpsearch.problems.tabular.parameters import get_range_limits
from hpsearch.search.manifest import Manifest
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.records import Run, Study
from hpsearch.search.trial import Direction, Result, StudyKey, Trial, TrialState

COMMAND = [sys.executable, "-m", "hpsearch"]


def make_customers(row_count=200, seed=0):
    """`churned` depends on age, income and city, with some noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count),
            "income": rng.normal(3000, 900, row_count).round(2),
            "city": rng.choice(["Oslo", "Lima", "Pune"], row_count),
            "balance": rng.normal(0, 5, row_count).round(1),
        }
    )
    signal = (frame.age - 49) / 18 - (frame.income - 3000) / 900 + (frame.city == "Lima")
    return frame.assign(churned=np.where(signal + rng.normal(0, 0.5, row_count) > 0.3, "yes", "no"))


def run_hpsearch(*arguments, status=0, **options):
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == status, process.stderr
    return process


def start_hpsearch(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes)


def wait_for_exit(process, status=0):
    _, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    assert process.returncode == status, errors
    return errors


def read_leaderboard(directory, *, include_seconds=False):
    with (Path(directory) / "leaderboard.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [{k: v for k, v in row.items() if include_seconds or k != "seconds"} for row in rows]


def read_summary(directory):
    return json.loads((Path(directory) / "summary.json").read_text(encoding="utf-8"))


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def query_database(directory, sql):
    with closing(sqlite3.connect(Path(directory) / "study.db", timeout=10)) as database, database:
        return database.execute(sql).fetchall()


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.01)
    return value


def wait_for_trials(directory, trial_count):
    finished = "select count(*) from trials where state in ('COMPLETE', 'PRUNED')"
    wait_until(
        lambda: (
            (directory / "study.db").exists()
            and query_database(directory, finished)[0][0] >= trial_count
        )
    )


def suspend_workers(process):
    """Send SIGSTOP to the workers and return them, so that the run cannot finish during a test."""
    children = psutil.Process(process.pid).children()
    workers = [child for child in children if "popen_loky" in " ".join(child.cmdline())]
    for worker in workers:
        os.kill(worker.pid, signal.SIGSTOP)
    return workers


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def make_synthetic_run(parameters, studies, metric="accuracy"):
    """Build a run from {(sampler, repeat): [(params, validation score or Result), ...]}."""
    problem = ProblemSpec(
        kind="made up",
        value_name=metric,
        direction=Direction(METRICS[metric].direction),
        identity={},
        trivial=0.5,
        limits=get_range_limits(),
    )
    samplers = tuple(sorted({key[0] for key in studies}))
    manifest = Manifest(
        problem=problem,
        parameters=parameters,
        try_first=(),
        search=SearchOptions(trials=1, samplers=samplers, pruner="none"),
        invocation=Invocation(None, {}),
        versions={},
    )
    run = Run(manifest)
    for name, trials in studies.items():
        study = run.studies[StudyKey(*name)] = Study(StudyKey(*name), run.space)
        for number, (params, result) in enumerate(trials):
            if not isinstance(result, Result):
                result = Result(TrialState.COMPLETE, (result,), [result], 1.0)
            study.finished[number] = Trial(study.key, number, params, result)
    return run
