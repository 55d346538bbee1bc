"""PredictivePruner, on curves whose final values are known."""

import math

import numpy as np
import optuna
import pytest

from hpsearch.pruners import PredictivePruner
from hpsearch.samplers import GPSampler

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_curve(trial, steps):
    """The trials that end best start worst."""
    rate, penalty = trial.suggest_float("rate", 0, 1), trial.suggest_float("penalty", 0, 1)
    fractions = np.asarray(steps) / steps[-1]
    return 0.5 * rate + penalty + 5 * np.exp(-fractions * (6 + 60 * rate))


def draw_uneven_steps(trial):
    return [
        *np.cumsum(np.random.default_rng(trial.number).integers(10, 40, 35)).clip(max=999),
        1500,
    ]


SCENARIOS = {
    "plain": (lambda trial: range(1, 41), lambda loss: loss),
    "uneven steps": (draw_uneven_steps, lambda loss: loss),
    "searched length": (lambda t: range(1, t.suggest_int("epochs", 20, 60)), lambda loss: loss),
    "another metric": (lambda trial: range(1, 41), lambda loss: 100 * math.exp(-loss / 2)),
}


def run_study(pruner, get_steps, to_metric, sign=1):
    """Returns the regret, and the fraction of all steps that ran."""
    finals, fractions = [], []

    def objective(trial):
        steps = get_steps(trial)
        losses = compute_curve(trial, steps)
        finals.append(losses[-1])
        for index, (step, loss) in enumerate(zip(steps, losses), 1):
            trial.report(sign * to_metric(loss), int(step))
            if trial.should_prune():
                fractions.append(index / len(steps))
                raise optuna.TrialPruned
        fractions.append(1)
        return sign * losses[-1]

    direction, sampler = "minimize" if sign > 0 else "maximize", optuna.samplers.RandomSampler(1)
    study = optuna.create_study(direction=direction, sampler=sampler, pruner=pruner)
    study.optimize(objective, 60)
    return sign * study.best_value - min(finals), np.mean(fractions)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_saves_steps_and_keeps_the_slow_starter_that_wins(scenario, sign):
    regret, fraction = run_study(PredictivePruner(), *SCENARIOS[scenario], sign)
    assert regret == 0 and fraction < 0.6


def test_the_median_pruner_loses_that_winner():
    assert run_study(optuna.pruners.MedianPruner(), *SCENARIOS["plain"])[0] > 0.05


@pytest.mark.parametrize("value", [0.0, math.nan, math.inf, 1.7e308])
def test_degenerate_reports_do_not_crash_it(value):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(10):
            trial.report(value if (trial.number + step) % 4 == 0 or x > 0.8 else x, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x

    study = optuna.create_study(sampler=GPSampler(seed=0), pruner=PredictivePruner())
    study.optimize(objective, 25)
    assert study.best_value < 0.1


def test_steps_in_shuffled_order_are_never_pruned():
    def get_steps(trial):
        return [40, *np.random.default_rng(trial.number).permutation(range(1, 40)), 41]

    assert run_study(PredictivePruner(), get_steps, lambda loss: loss) == (0, 1)
