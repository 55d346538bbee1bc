import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest

import hpsearch
from hpsearch.cli.main import main
from hpsearch.execution.local_pool import LocalPool
from tests.support import (
    make_customers,
    query_database,
    read_leaderboard,
    read_summary,
    run_hpsearch,
)

pytestmark = pytest.mark.slow


def tune_table(parameters, target="churned", **options):
    defaults = {"epochs": 3, "pruner": "none", "report": False, "folds": 1, "out": "out"}
    parameters = {"depth": 1, "width": 8} | parameters
    return hpsearch.tune(
        make_customers(), target, parameters=parameters, quiet=True, **defaults | options
    )


@pytest.mark.parametrize("workers", [1, 4])
def test_workers_do_not_change_the_leaderboard(search_arguments, baseline_directory, workers):
    run_hpsearch(*search_arguments, "--workers", workers, "--out", "out")
    assert read_leaderboard("out") == read_leaderboard(baseline_directory)
    assert read_summary("out") == read_summary(baseline_directory)


def test_adding_trials_and_a_sampler_later_changes_nothing(search_arguments, baseline_directory):
    run_hpsearch(*search_arguments, "--trials", 23, "--samplers", "tpe", "--out", "out")
    run_hpsearch(*search_arguments, "--out", "out")
    assert read_leaderboard("out") == read_leaderboard(baseline_directory)
    assert read_summary("out") == read_summary(baseline_directory)


def test_the_reference_network_with_the_median_pruner_can_be_extended():
    reference = ["run", "--samplers", "tpe", "--epochs", 6, "--pruner", "median", "--no-report"]
    run_hpsearch(*reference, "--trials", 30, "--workers", 1, "--out", "a")
    stdout = run_hpsearch(*reference, "--trials", 60, "--out", "a").stdout
    run_hpsearch(*reference, "--trials", 60, "--workers", 3, "--out", "b")
    rows = read_leaderboard("a")
    assert rows == read_leaderboard("b")
    assert {(row["state"], bool(row["rank"])) for row in rows} == {
        ("complete", True),
        ("pruned", False),
    }
    order = [(-float(row["val_accuracy"]), float(row["val_loss"])) for row in rows if row["rank"]]
    assert order == sorted(order)
    assert stdout.startswith(f"Best-1 (val acc {-order[0][0]:.2f}) | lr ")


def test_repeating_a_command_trains_nothing(search_arguments, baseline_directory, monkeypatch):
    shutil.copytree(baseline_directory, "out")
    monkeypatch.delattr(LocalPool, "submit")
    assert main([*map(str, search_arguments), "--out", "out"]) == 0
    assert read_leaderboard("out", include_seconds=True) == read_leaderboard(
        baseline_directory, include_seconds=True
    )


def test_a_deleted_model_is_retrained_to_the_same_bytes(search_arguments, baseline_directory):
    shutil.copytree(baseline_directory, "out", ignore=shutil.ignore_patterns("*.npz"))
    run_hpsearch(*search_arguments, "--out", "out")
    assert (
        Path("out/best_model.npz").read_bytes()
        == (baseline_directory / "best_model.npz").read_bytes()
    )


def test_optuna_reads_what_was_stored(baseline_directory):
    url = f"sqlite:///{baseline_directory}/study.db"
    names = optuna.get_all_study_names(url)
    assert names == [f"customers-churned: {sampler}, repeat 1" for sampler in ("random", "tpe")]
    study = optuna.load_study(study_name=names[1], storage=url)
    rows = {
        int(row["trial"]): row
        for row in read_leaderboard(baseline_directory)
        if row["sampler"] == "tpe"
    }
    assert [trial.number for trial in study.trials] == list(range(40))
    for trial in study.trials:
        row = rows[trial.number]
        assert trial.state.name.lower() == row["state"]
        assert trial.value == pytest.approx(float(row["val_log_loss"]), rel=1e-15)
        assert {name: str(value) for name, value in trial.params.items()}.items() <= row.items()
        assert list(trial.intermediate_values) == list(range(int(row["epochs"])))
        assert trial.user_attrs["diagnosis"] == row["diagnosis"]


def test_diverged_trials_never_rank_and_tpe_avoids_them():
    lr = {"low": 1e-3, "high": 1e12, "log": True}
    rows = tune_table(
        {"lr": lr, "batch_size": 16}, "income", trials=70, samplers="random,tpe"
    ).leaderboard
    diverged = rows.state == "diverged"
    assert rows["rank"][diverged].isna().all() and rows.val_r2[diverged].isna().all()
    late = diverged[rows.trial >= 35].groupby(rows.sampler).mean()
    assert late["tpe"] < late["random"] / 2


def test_try_first_configurations_run_first_and_a_small_space_has_no_repeats():
    space = {"activation": ["relu", "tanh", "sigmoid"], "width": {"low": 1, "high": 8}}
    try_first = [{"activation": "tanh", "width": 3}, {"width": 7}]
    rows = tune_table(space, try_first=try_first, trials=100).leaderboard.sort_values("trial")
    configurations = list(zip(rows.activation, rows.width))
    assert len(configurations) == len(set(configurations)) == 24
    assert (configurations[0], configurations[1][1]) == (("tanh", 3), 7)


def test_a_timeout_still_writes_everything_and_compares_equal_counts():
    lr = {"low": 1e-3, "high": 1, "log": True}
    tuned = tune_table({"lr": lr}, trials=100_000, timeout=8, samplers="random,tpe", report=True)
    numbers = [set(rows.trial) for _, rows in tuned.leaderboard.groupby("sampler")]
    prefix_length = min(
        min(set(range(len(trial_numbers) + 1)) - trial_numbers) for trial_numbers in numbers
    )
    assert (
        len(numbers) == 2 and 0 < tuned.summary["comparison"]["trials"] == prefix_length < 100_000
    )
    assert tuned.summary["best"]["test"] and Path("out/report.html").exists()
    assert query_database("out", "select count(*) from trials where state = 'RUNNING'") == [(0,)]


def test_refine_extends_a_range_edge_and_is_excluded_from_the_comparison():
    space = {"lr": {"low": 1e-6, "high": 1e-2, "log": True}, "batch_size": 16, "width": 64}
    space["weight_decay"] = {"low": 1e-8, "high": 1e-4, "log": True}
    options = {"trials": 40, "samplers": "random,tpe", "epochs": 4}
    before = tune_table(space, "income", **options).summary
    edges = [w["message"] for w in before["warnings"] if w["code"] == "range_edge"]
    assert len(edges) == 1 and "upper edge of lr" in edges[0]
    after = tune_table(space, "income", refine=True, **options)
    assert after.leaderboard["round"].value_counts().to_dict() == {1: 80, 2: 40}
    assert after.summary["best"]["params"]["lr"] > 1e-2
    assert after.summary["comparison"] == before["comparison"]
    assert len(tune_table(space, "income", refine=True, **options).leaderboard) == 120


def test_idle_workers_are_reported(capsys):
    hpsearch.tune(make_customers(), trials=3, epochs=1, workers=3, lookahead=2, report=False)
    assert (
        "Only 2 of 3 workers can be busy. A new study with --lookahead 6" in capsys.readouterr().err
    )


@pytest.mark.parametrize("direction", [None, "maximize"])
def test_objective_in_a_plain_study_finds_the_better_rate(direction):
    parameters = {"lr": [1e-7, 0.1, 1e12], "depth": 2}
    objective = hpsearch.Objective(epochs=5, parameters=parameters)
    sampler = optuna.samplers.GridSampler({"lr": parameters["lr"]}, seed=0)
    study = optuna.create_study(direction=direction, sampler=sampler)
    study.optimize(objective, n_trials=3)
    assert study.best_params == {"lr": 0.1}
    assert len(study.best_trial.intermediate_values) == 5
    assert np.sum([trial.state.name == "PRUNED" for trial in study.trials]) == 1
