"""The `gp` sampler's time to propose, its results on hard objectives, and its use of durations.

python scripts/benchmark tuning_stress time | hard | cost TASK_DIRECTORY
"""

import math
import time
import tracemalloc
from pathlib import Path
from statistics import median

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from threadpoolctl import threadpool_limits
from tuning import SURROGATE_FAMILIES, compute_speedup, load_tasks, measure_regret
from tuning_methods import run_hpsearch

from hpsearch.samplers import GPSampler

SEEDS, TRIALS = 10, 60
COST_SEEDS, COST_BUDGET = 3, 20


def compute_bowl(x):
    """0 at an interior point, with an interaction and unequal curvatures."""
    offsets = np.asarray(x) - np.linspace(0.2, 0.8, len(x))
    return float(np.square(offsets) @ np.arange(1, len(x) + 1) + offsets[0] * offsets[1])


def measure_proposal_time():
    space = {f"x{i}": FloatDistribution(0, 1) for i in range(10)}
    for trial_count in (100, 1000, 10_000):
        study = optuna.create_study(sampler=GPSampler(seed=0))
        for x in np.random.default_rng(0).random((trial_count, 10)).tolist():
            params, value = dict(zip(space, x)), compute_bowl(x)
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=value))
        seconds = []
        for _ in range(11):
            start = time.perf_counter()
            trial = study.ask(space)
            seconds.append(time.perf_counter() - start)
            study.tell(trial, compute_bowl(list(trial.params.values())))
        tracemalloc.start()
        study.ask(space)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{trial_count:6} trials: {1e3 * median(seconds):.0f} ms, {megabytes:.0f} MB")


def suggest_vector(trial, size):
    return [trial.suggest_float(f"x{i}", 0, 1) for i in range(size)]


def evaluate_sparse(trial, rng):
    return compute_bowl(suggest_vector(trial, 50)[5::10])


def evaluate_noise(trial, rng):
    suggest_vector(trial, 5)
    return rng.normal()


def evaluate_half_failing(trial, rng):
    """The optimum is near the failing half."""
    x = suggest_vector(trial, 5)
    return compute_bowl(x) if x[0] + x[4] < 1.02 else math.nan


def compare_on_hard_objectives():
    for objective in (evaluate_sparse, evaluate_noise, evaluate_half_failing):
        for sampler_class in (GPSampler, optuna.samplers.TPESampler):
            best_values = []
            for seed in range(SEEDS):
                study = optuna.create_study(sampler=sampler_class(seed=seed))
                rng = np.random.default_rng(seed)
                study.optimize(lambda trial: objective(trial, rng), TRIALS)  # noqa: B023
                best_values.append(study.best_value)
            print(f"{objective.__name__:24}{sampler_class.__name__:12}{median(best_values):.4f}")


def get_seconds(params):
    """A model of training time: boosting rounds, or weights over the batch size."""
    if "nrounds" in params:
        return params["nrounds"]
    return params["num_layers"] * params["max_units"] / params["batch_size"]


def compare_at_equal_time(directory):
    """The budget is in mean durations of random trials. Neither search is pruned."""
    names, create_task, scales = load_tasks(Path(directory), None)
    for family in SURROGATE_FAMILIES:
        regrets = {True: [], False: []}
        for name in (name for name in names if name.startswith(family)):
            task = create_task(name, 0)
            trials = run_hpsearch(task, 0, "random", "none")
            unit = np.mean([get_seconds(next(trials)[0]) for _ in range(200)])

            def get_cost(params, unit=unit):
                return get_seconds(params) / unit

            for seed, is_aware in np.ndindex(COST_SEEDS, 2):
                trials = run_hpsearch(task, seed, "gp", "none", get_seconds if is_aware else None)
                regret, _ = measure_regret(trials, task, scales.loc[name], COST_BUDGET, get_cost)
                regrets[bool(is_aware)].append(regret.clip(0))
        aware, unaware = (np.mean(regrets[key], axis=0) for key in (True, False))
        print(
            f"{family}: regret {aware[-1]:.3f} with durations and {unaware[-1]:.3f} without; "
            f"speed-up {compute_speedup(aware, unaware):.2f}"
        )


def main(part, *arguments):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    parts = {
        "time": measure_proposal_time,
        "hard": compare_on_hard_objectives,
        "cost": compare_at_equal_time,
    }
    with threadpool_limits(1):
        parts[part](*arguments)
