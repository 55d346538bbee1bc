"""Branches, dependent ranges, equal choices, partial scores and constraints."""

import random

import optuna
import pytest

import hpsearch
from hpsearch.search.space import Range, contains_value, merge_dimensions, sample_value, snap_value
from tests.support import read_leaderboard
from tests.user_code.support import tune_command, tune_objective, write_file


@pytest.mark.parametrize("error", [ValueError, optuna.TrialPruned])
@pytest.mark.parametrize("other_has_parameters", [False, True])
def test_an_early_exit_does_not_exclude_its_branch(error, other_has_parameters):
    def objective(trial):
        if trial.suggest_categorical("model", ["deep", "linear"]) == "linear":
            return 1 + (trial.suggest_float("alpha", 0, 1) if other_has_parameters else 0)
        if trial.number == 0:
            raise error
        return trial.suggest_float("x", 0, 1)

    rows = tune_objective(objective, trials=20, try_first=[{"model": "deep"}]).leaderboard
    assert len(rows) == 20 and rows.model[0] == "deep" and rows.x.count() >= 3


def test_a_configuration_that_always_fails_is_attempted_three_times(capsys):
    def objective(trial):
        return 1 / trial.suggest_int("n", 0, 2)

    rows = tune_objective(objective, quiet=False).leaderboard
    assert sorted(rows.n) == [0, 0, 0, 1, 2]
    assert "failed 3 times each" in capsys.readouterr().err


@pytest.mark.parametrize("sampler", ["random", "tpe", "gp"])
def test_a_dependent_range_is_searched_to_its_end(sampler):
    def objective(trial):
        n = trial.suggest_int("n", 1, 8)
        return -trial.suggest_int("k", 0, 16 * n, step=2) - trial.suggest_int("m", n, 9 * n, step=n)

    rows = tune_objective(objective, trials=50, samplers=sampler, try_first=[{"n": 1}]).leaderboard
    assert (
        (rows.k % 2 == 0).all() and (rows.k <= 16 * rows.n).all() and (rows.m % rows.n == 0).all()
    )
    assert rows.k.max() > 80 and rows.m.max() > 40
    if sampler == "gp":  # it finds the optimum, and then explores
        assert rows.value[0] == -200
    else:
        assert (rows.k > 16).mean() > 0.5


def test_a_merged_range_contains_the_values_of_both():
    rng = random.Random(0)

    def draw_range():
        number, step = rng.choice([int, float]), rng.choice([None, 2, 3])
        low = rng.randint(1, 9)
        high = low + (step or 1) * rng.randint(1, 9)
        return Range(number(low), number(high), not step and rng.random() < 0.5, step)

    for _ in range(2000):
        first, second = draw_range(), draw_range()
        for dimension in (first, second):
            value = sample_value(dimension, rng)
            assert snap_value(dimension, value) == value and contains_value(
                merge_dimensions(first, second), value
            )


def test_choices_that_compare_equal_stay_distinct():
    choices = [1, 0.5, 1.0, True, 0, False]

    def objective(trial):
        value = trial.suggest_categorical("max_features", choices)
        trial.set_user_attr("received", repr(value))
        return repr(value) != "1.0"

    tuned, expected = tune_objective(objective), sorted(map(repr, choices))
    assert sorted(map(repr, tuned.leaderboard.max_features)) == expected
    assert repr(tuned.summary["best"]["params"]["max_features"]) == "1.0"
    trials = optuna.load_study(study_name=None, storage="sqlite:///out/study.db").trials
    assert all(repr(t.params["max_features"]) == t.user_attrs["received"] for t in trials)

    write_file("train.sh", '[ "$1" = 1.0 ] && echo loss=0 || echo loss=1')
    tune_command("sh train.sh {x}", parameters={"x": [1, 0.5, 1.0]}, out="script")
    assert read_leaderboard("script")[0]["x"] == "1.0" and len(read_leaderboard("script")) == 3


def test_a_partial_mean_after_should_prune_is_not_ranked():
    def objective(trial):
        x, losses = trial.suggest_float("x", 0, 1), []
        for step in range(10):
            losses.append(x + step)
            trial.report(losses[-1], step)
            if trial.should_prune():
                break
        return sum(losses) / len(losses)

    rows = tune_objective(objective, trials=25, samplers="random").leaderboard
    assert list(rows.state == "complete") == list(rows.steps == 10)
    assert rows.value[0] >= 4.5 > rows.value.min()


def test_an_infeasible_trial_never_ranks():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("size", 0.5 - x)
        return x

    tuned = tune_objective(objective, trials=30)
    rows = tuned.leaderboard
    assert list(rows.feasible) == list(rows.x >= 0.5) == list(rows["rank"].notna())
    study = optuna.load_study(study_name=None, storage="sqlite:///out/study.db")
    assert study.best_value == tuned.summary["best"]["value"] == rows.x[rows.x >= 0.5].min()
    with pytest.raises(hpsearch.HpsearchError, match=r"No trial is feasible.*size"):
        tune_objective(lambda t: t.set_constraint("size", 1) or 0, out="infeasible")


def test_proposals_do_not_grow_with_the_names_of_earlier_trials():
    def objective(trial):
        return sum(trial.suggest_float(f"x{trial.number}_{i}", 0, 1) for i in range(5))

    tune_objective(objective, trials=30, samplers="tpe")
    trials = optuna.load_study(study_name=None, storage="sqlite:///out/study.db").trials
    assert [trial.system_attrs["hpsearch:trial"]["params"] for trial in trials] == [{}] * 30


def test_any_user_attribute_is_stored_and_a_duplicate_step_is_a_warning():
    def objective(trial):
        import enum
        import threading

        cycle = [1]
        cycle.append(cycle)
        values = {"lock": threading.Lock(), "cycle": cycle, "level": enum.IntEnum("Level", "A").A}
        for name, value in values.items():
            trial.set_user_attr(name, value)
        trial.report(1, 0)
        trial.report(2, 0)
        return 0

    summary = tune_objective(objective).summary
    attributes = summary["best"]["user_attrs"]
    assert (attributes["cycle"], attributes["level"]) == ([1, "..."], 1)
    assert "lock" in attributes["lock"]
    assert [warning["code"] for warning in summary["warnings"]] == ["duplicate_step"]
