"""Optuna objectives, through `tune` and the command."""

import copy
import os
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import optuna
import psutil
import pytest

import hpsearch
from hpsearch import InputError
from tests.support import (
    read_files,
    read_leaderboard,
    read_summary,
    run_hpsearch,
    start_hpsearch,
    wait_until,
)
from tests.user_code.support import is_running, tune_objective, write_file

EXAMPLES = Path(__file__).parents[2] / "studies"
BRANCHING = """
    import random, numpy, optuna, sibling
    open("imports", "a").write("x")

    def objective(trial):
        print("trial", trial.number)
        x = trial.suggest_float("x", -4, 4)
        loss = (x - sibling.BEST) ** 2 + 0.01 * (random.random() + numpy.random.rand())
        if trial.suggest_categorical("kind", ["deep", "flat"]) == "deep":
            for layer in range(trial.suggest_int("layers", 1, 3)):
                loss += trial.suggest_int(f"units{layer}", 0, 40, step=10) / 100
        else:
            loss += trial.suggest_float("slope", 0.5, 1, step=0.25)
        trial.set_user_attr("twice", numpy.float32(2 * trial.number))
        for step in range(0, 50, 10):
            trial.report(loss + 1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss
"""


def write_objective(source, name="train.py"):
    write_file(name, source)
    Path("sibling.py").write_text("BEST = 1")
    return f"{name}:objective"


def test_a_branching_objective_is_reproducible_across_worker_counts_and_resumes():
    objective = write_objective(BRANCHING)
    tuned = tune_objective(objective, trials=45, lookahead=3)
    assert Path("imports").read_text() == "x"
    tune_objective(objective, trials=17, workers=3, out="other")
    tune_objective(objective, trials=45, workers=2, out="other")  # with the stored look-ahead
    rows = read_leaderboard("out")
    assert rows == read_leaderboard("other") and {row["state"] for row in rows} == {
        "complete",
        "pruned",
    }
    assert list(rows[0])[5:9] == ["state", "value", "steps", "error"]
    assert all(bool(row["slope"]) == (row["kind"] == "flat") != bool(row["units0"]) for row in rows)

    best, study = (
        tuned.summary["best"],
        optuna.load_study(study_name=None, storage="sqlite:///out/study.db"),
    )
    assert abs(best["params"]["x"] - 1) < 0.5 and tuned.model is None
    assert (study.best_params, study.best_value) == (best["params"], best["value"])
    assert study.best_trial.user_attrs == {"twice": 2 * best["trial"]}
    assert list(study.best_trial.intermediate_values) == [0, 10, 20, 30, 40]
    assert Path("out", best["folder"], "log.txt").read_text() == f"trial {best['trial']}\n"


def test_pruning_matches_optunas_default_pruner():
    def objective(trial):
        for step in range(3 + trial.number % 3):
            trial.report((7 * trial.number + 5 * step) % 11, 2 * step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return trial.suggest_float("x", 0, 1)

    study = optuna.create_study()
    study.optimize(objective, n_trials=30)
    actual = tune_objective(objective, pruner="median", trials=30).leaderboard.sort_values("trial")
    expected = [(t.state.name.lower(), len(t.intermediate_values)) for t in study.trials]
    assert list(zip(actual.state, actual.steps)) == expected and "pruned" in set(actual.state)


@pytest.mark.parametrize(("sampler", "lookahead"), [("tpe", 1), ("random", 4)])
def test_a_small_space_is_exhausted_without_repeats_and_any_object_may_be_a_choice(
    sampler, lookahead
):
    def objective(trial):
        if trial.suggest_categorical("use", [max, None]) is None:
            return sum(trial.suggest_categorical("shape", [(1, 2), (3,), ()]))
        first = trial.suggest_int("a", 1, 3)
        return first + trial.suggest_int("b", 1, first)

    tuned = tune_objective(objective, samplers=sampler, lookahead=lookahead)
    rows = tuned.leaderboard[["use", "shape", "a", "b"]]
    assert len(rows) == len(rows.drop_duplicates()) == 3 + 6
    assert tuned.summary["best"]["params"] == {"use": None, "shape": "()"}
    assert "Finish the search" not in run_hpsearch("report", "out").stdout


def test_a_failure_ends_only_its_trial_and_that_trials_processes():
    objective = write_objective("""
        import ctypes, os, subprocess, sys, time

        def objective(trial):
            outcome = trial.suggest_categorical("outcome", "fine raise nan crash hang exit".split())
            trial.report(1.0, 0)
            if outcome in ("raise", "crash", "hang"):
                child = subprocess.Popen(["sleep", "600"], start_new_session=outcome == "crash")
                open("pids", "a").write(f"{child.pid} ")
            if outcome == "raise":
                raise ValueError("bad value")
            if outcome == "crash":
                ctypes.string_at(0)
            if outcome == "exit":
                sys.exit(3)
            time.sleep(600 * (outcome == "hang"))
            return float("nan") if outcome == "nan" else 1.0
    """)
    tune_objective(objective, trials=6, trial_timeout=2, try_first=[{"outcome": "fine"}])
    assert {row["outcome"]: (row["error"], row["steps"]) for row in read_leaderboard("out")} == {
        "fine": ("", "1"),
        "raise": ("ValueError: bad value", "1"),
        "nan": ("the objective returned NaN", "1"),
        "crash": ("it crashed (signal 11, Segmentation fault)", "1"),
        "hang": ("timeout: it took over 2 s", "1"),
        "exit": ("SystemExit: 3", "1"),
    }
    pids = list(map(int, Path("pids").read_text().split()))
    assert len(pids) == 3 and wait_until(lambda: not any(map(is_running, pids)))


def test_tpe_avoids_failing_regions():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)  # the values alone lead toward the failures
        return trial.suggest_float("y", 0, 1) - x if x < 0.4 else 1 / 0

    rows = tune_objective(objective, trials=60, samplers="random,tpe", repeats=3).leaderboard
    late = (rows.state == "failed")[rows.trial >= 25].groupby(rows.sampler).mean()
    assert late["tpe"] < 0.7 * late["random"]


def test_a_bug_stops_the_search_early_and_it_resumes_after_a_fix(capsys):
    source = "def objective(trial):\n    return trial.suggest_float('x', 0, 1) + {}\n"
    with pytest.raises(hpsearch.HpsearchError, match=r'(?s)5 failed.*train.py", line 2.*NameError'):
        tune_objective(write_objective(source.format("typo")))
    assert set(
        tune_objective(write_objective(source.format(1)), trials=8, quiet=False).leaderboard.state
    ) == {"complete"}
    assert "source has changed" in capsys.readouterr().err

    before = read_files("out")
    with pytest.raises(InputError, match=r"direction was minimize and is now maximize"):
        tune_objective("train.py:objective", direction="maximize")
    with pytest.raises(InputError, match=r'parameter x was .*"high": 1.0.* is now .*"high": 2.0'):
        tune_objective(
            write_objective(source.replace("0, 1)", "0, 2)").format(1)), keep_scores=True
        )
    assert read_files("out") == before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import optuna\noptuna.create_study().optimize(print)", "starts a study"),
        ("import not_there", "(?s)line 1.*No module named 'not_there'"),
        ("def objectives(trial): ...", 'did you mean "objectives"'),
    ],
)
def test_an_unusable_file_creates_no_output_directory(source, message):
    with pytest.raises(InputError, match=message):
        tune_objective(write_objective(source))
    assert not Path("out").exists()


def test_multiple_objectives_are_refused():
    for options in ({}, {"direction": ["minimize", "maximize"]}, {"directions": ["minimize"]}):
        with pytest.raises(InputError, match=r"ultiple objectives"):
            tune_objective(lambda trial: (1, 2), **options)


def test_closures_over_different_data_get_distinct_directories():
    def make_objective(offset):
        return lambda trial: trial.suggest_int("x", 0, 1) + offset

    results = [tune_objective(make_objective(offset), out=None) for offset in (10, 20, 10)]
    assert [tuned.summary["best"]["value"] for tuned in results] == [10, 20, 10]
    assert results[0].folder == results[2].folder != results[1].folder


def test_each_worker_has_its_device_and_may_start_processes():
    objective = write_objective("""
        import multiprocessing, os, time

        def square(x):
            return x * x

        def objective(trial):
            os.mkdir(f"started {trial.number}")
            while not os.path.exists(f"started {1 - trial.number}"):
                time.sleep(0.01)
            open(os.path.join(os.environ["HPSEARCH_TRIAL_DIR"], "device"), "w").write(
                os.environ["CUDA_VISIBLE_DEVICES"]
            )
            with multiprocessing.Pool(1) as pool:
                return pool.apply(square, [trial.suggest_float("x", 2, 3)])
    """)
    rows = tune_objective(objective, gpus="4,6", trials=2).leaderboard
    assert list(rows.value) == [x * x for x in rows.x]
    assert {path.read_text() for path in Path("out").rglob("device")} == {"4", "6"}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_coordinator(signal_number):
    objective = write_objective("""
        import os, subprocess

        def objective(trial):
            subprocess.run(["sh", "-c", "sleep 600 & echo $PPID $! > pids.new; mv pids.new pids"])
            sum(range(10**12))  # which holds the GIL
    """)
    process = start_hpsearch("run", "--objective", objective, "--out", "out")
    wait_until(Path("pids").exists)
    pids = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    pids += map(int, Path("pids").read_text().split())
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert wait_until(lambda: not any(map(is_running, pids)))


def test_the_example_with_both_samplers_a_second_round_and_the_report():
    objective = f"{EXAMPLES / 'sklearn_objective.py'}:objective"
    options = ["--direction", "maximize", "--trials", 16, "--samplers", "random,tpe", "--refine"]
    process = run_hpsearch("run", "--objective", objective, *options, "--out", "out")
    run_summary = read_summary("out")
    assert run_summary["best"]["value"] > 0.97 and len(run_summary["best"]["new_seeds"]) == 5
    assert run_summary["comparison"]["trials"] == 16 and {
        row["round"] for row in read_leaderboard("out")
    } == {
        "1",
        "2",
    }
    page = Path("out/report.html").read_text()
    text = (
        re.sub(r"(?s)data:image[^\"]*|<(style|script)>.*?</\1>", "", page)
        + process.stdout
        + process.stderr
    )
    assert not re.findall(r"(?i)epoch|network|test row|validation", text.replace(str(EXAMPLES), ""))


def test_a_failure_excludes_only_its_configuration_and_a_trial_can_be_copied():
    def objective(trial):
        if trial.suggest_categorical("penalty", [None, "l2"]) is None:
            return 1
        alpha = copy.deepcopy(trial).suggest_float("alpha", 0, 1)
        trial.set_user_attr("odd", {(1, 2): {"\udcff"}})
        assert pickle.loads(pickle.dumps(trial)).params == trial.params and alpha < 0.5
        return alpha

    rows = tune_objective(objective, trials=20, samplers="random", lookahead=2).leaderboard
    assert (len(rows), rows.alpha.count()) == (20, 19)
    assert list(rows.state == "failed") == list(rows.alpha >= 0.5)


def test_ranges_from_outside_the_source_are_compared_and_a_fix_retries_failures():
    source = """
        import os

        def objective(trial):
            os.environ["HPSEARCH_SEED"]
            return 1 / ({} + trial.suggest_int("n", 0, 1) * trial.suggest_float("x", 1, high))

        high = int(open("high").read())
    """
    Path("high").write_text("2")
    assert "failed" in set(
        tune_objective(write_objective(source.format(0)), trials=4).leaderboard.state
    )
    rows = tune_objective(write_objective(source.format(1)), trials=4, keep_scores=True).leaderboard
    assert set(rows.state) == {"complete"}
    Path("high").write_text("3")
    with pytest.raises(InputError, match="parameter x was"):
        tune_objective("train.py:objective", trials=8)
    assert len(tune_objective("train.py:objective", trials=4).leaderboard) == 4


def test_two_projects_in_one_database_keep_separate_trials():
    for name in ("x", "y"):
        objective = write_objective(
            f"def objective(trial): return trial.suggest_int({name!r}, 0, 1)"
        )
        best = tune_objective(objective, storage="sqlite:///shared.db", out=name).summary["best"]
        assert best["params"] == {name: 0}


def test_a_functions_fingerprint_follows_its_module_but_not_the_order_of_sets():
    script = (
        "import functools, helper\nfrom hpsearch.problems.user_code.fingerprints import *\n"
        "f = functools.partial(helper.f)\n"
        "finder = SourceFinder(Path.cwd())\n"
        "print(hash_objective(lambda: f(s), finder), *map(hash_file, finder.files))"
    )
    outputs = []
    for seed, source in enumerate(["def f(): 1", "def f(): 1", "def f(): 22"]):
        Path("helper.py").write_text(source)
        command = [sys.executable, "-c", f"s = set('abcdef')\n{script}"]
        outputs.append(
            subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": str(seed)})
        )
    assert outputs[0] == outputs[1] != outputs[2]
