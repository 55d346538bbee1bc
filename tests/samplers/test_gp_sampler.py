"""GPSampler in a plain Optuna study."""

import math
import pickle
from datetime import datetime, timedelta
from itertools import combinations

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution

from hpsearch.samplers import GPSampler, history

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def run_study(objective, trial_count, seed=0, **options):
    study = optuna.create_study(sampler=GPSampler(seed=seed), **options)
    study.optimize(objective, trial_count, catch=[ZeroDivisionError])
    return study


def evaluate_branches(trial):
    loss = (math.log10(trial.suggest_float("rate", 1e-5, 1, log=True)) + 1.2) ** 2
    if trial.suggest_categorical("model", ["linear", "deep"]) == "linear":
        return loss + 1 + trial.suggest_float("slope", -2, 2, step=0.5) ** 2
    layer_count = trial.suggest_int("layers", 1, 3)
    widths = [trial.suggest_int(f"width{i}", 4, 256, log=True) for i in range(layer_count)]
    return loss + sum((math.log2(width) - 7) ** 2 for width in widths) / 20


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum_of_a_conditional_space(direction, sign):
    study = run_study(lambda trial: sign * evaluate_branches(trial), 40, direction=direction)
    assert sign * study.best_value < 0.02  # one random trial in 300 is as good
    assert study.trials[0].params["rate"] == pytest.approx(10**-2.5)


def test_a_proposal_depends_only_on_the_seed_and_the_trials():
    expected, resumed = run_study(evaluate_branches, 14), run_study(evaluate_branches, 8)
    resumed.sampler = pickle.loads(pickle.dumps(GPSampler(seed=0)))
    resumed.optimize(evaluate_branches, 6)
    assert [t.params for t in resumed.trials] == [t.params for t in expected.trials]
    assert run_study(evaluate_branches, 3, seed=1).trials[2].params != expected.trials[2].params


@pytest.mark.parametrize(
    "compute_loss",
    [
        lambda x: 1.0,
        lambda x: float(x > 0.3),
        lambda x: 1.7e308 if x > 0.6 else x,
        lambda x: -math.inf if x > 0.9 else math.inf if x < 0.2 else x,
        lambda x: 1e-320 * round(5 * x),
        lambda x: 1e12 + x,
        lambda x: 1 / 0,
    ],
    ids=["constant", "ties", "outliers", "infinite", "denormal", "offset", "failing"],
)
def test_degenerate_scores_neither_crash_nor_stall_it(compute_loss):
    study = run_study(lambda trial: compute_loss(trial.suggest_float("x", 0, 1)), 25)
    assert len({trial.params["x"] for trial in study.trials}) == 25


@pytest.mark.parametrize("max_trials", [300, 9])
def test_a_discrete_space_is_exhausted_before_any_repeat(max_trials, monkeypatch):
    monkeypatch.setattr(history, "MAX_TRIALS", max_trials)

    def objective(trial):
        trial.suggest_int("fixed", 2, 2)
        return trial.suggest_int("a", 0, 5) + trial.suggest_categorical("b", [0, 10, 20])

    assert len({trial.value for trial in run_study(objective, 20).trials[:18]}) == 18


@pytest.mark.parametrize("is_constraint", [False, True])
def test_it_approaches_an_unusable_region_without_staying_in_it(is_constraint):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        if is_constraint:
            trial.set_constraint("x", x - 0.45)
        return (y - 0.3) ** 2 - x if is_constraint or x <= 0.45 else 1 / 0

    study = run_study(objective, 40)
    assert study.best_value < -0.42
    assert (
        np.mean([trial.params["x"] > 0.55 for trial in study.trials[15:]]) < 0.33
    )  # at random, 0.45


def test_concurrent_trials_are_spread_out():
    space = {name: FloatDistribution(0, 1) for name in "xy"}
    study = run_study(lambda t: sum((t.suggest_float(n, 0, 1) - 0.3) ** 2 for n in space), 8)
    points = [list(study.ask(space).params.values()) for _ in range(6)]
    assert min(math.dist(*pair) for pair in combinations(points, 2)) > 0.02


def test_durations_matter_only_if_it_is_cost_aware():
    space = {name: FloatDistribution(0, 1) for name in ("x", "size")}

    def propose_sizes(slope, cost_aware):
        study = optuna.create_study(sampler=GPSampler(seed=0, cost_aware=cost_aware))
        for x, size in np.random.default_rng(0).random((10, 2)).tolist():
            params = {"x": x, "size": size}
            trial = optuna.create_trial(params=params, distributions=space, value=math.sin(9 * x))
            trial.datetime_start = datetime(2020, 1, 1)
            trial.datetime_complete = trial.datetime_start + timedelta(hours=100 ** (slope * size))
            study.add_trial(trial)
        return [study.ask(space).params["size"] for _ in range(3)]

    assert propose_sizes(1, cost_aware=False) == propose_sizes(-1, cost_aware=False)
    assert propose_sizes(1, True)[0] < 0.2 < 0.8 < propose_sizes(-1, True)[0]


def test_several_objectives_are_refused():
    with pytest.raises(ValueError, match="one objective"):
        run_study(lambda t: (t.suggest_float("x", 0, 1), 0), 2, directions=["minimize"] * 2)
