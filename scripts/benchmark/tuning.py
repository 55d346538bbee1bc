"""Regret against training compute, for hpsearch's default search and for other tuners.

    python scripts/benchmark tuning run RESULTS.csv METHOD... [--tasks DIRECTORY] [--seeds N]
    python scripts/benchmark tuning show RESULTS.csv... [--budget N] [--plot FILE.png]

`DIRECTORY` has a tasks.py with `TASK_NAMES` and `create_task(name, seed)`, and a scales.csv.
Without it, the real objectives of tuning_tasks.py run. `run` appends the runs that the file lacks.
"""

import argparse
import itertools
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from threadpoolctl import threadpool_limits
from tuning_methods import METHODS

MAX_REGRET = 2  # also the regret until a trial is complete
MAX_TRIALS_PER_TRAINING = 8
SCALE_SAMPLES = 600
SURROGATE_FAMILIES = ("lcbench", "xgboost")  # their values below the sampled best are not real


def load_tasks(directory, scales_path):
    """Returns the names, a function that creates a task, and each task's best loss and gap."""
    if directory:
        sys.path.append(str(directory))
        module = import_module("tasks")
        scales = pd.read_csv(directory / "scales.csv", index_col="task")
        return module.TASK_NAMES, module.create_task, scales
    tasks = {task.name: task for task in import_module("tuning_tasks").REAL_TASKS}
    if not scales_path.exists():
        rows = [measure_scale(task) for task in tasks.values()]
        pd.DataFrame(rows, columns=["task", "best", "gap"]).to_csv(scales_path, index=False)
    return list(tasks), lambda name, seed: tasks[name], pd.read_csv(scales_path, index_col="task")


def measure_scale(task):
    """The best loss of many random configurations, and the mean gap to it after ten of them."""
    trials = itertools.islice(METHODS["random"](task, 10**6), SCALE_SAMPLES)
    losses = np.array([loss for _, _, loss in trials])
    return task.name, losses.min(), losses.reshape(-1, 10).min(axis=1).mean() - losses.min()


def measure_regret(trials, task, scale, budget, get_cost=lambda params: 1):
    """The incumbent's regret after 1, 2, ... `budget` full trainings, and the trial count."""
    regret, best_loss, spent = np.full(budget, float(MAX_REGRET)), np.inf, 0
    for trial_count, (params, steps, loss) in enumerate(trials, 1):
        spent += steps * get_cost(params)
        if steps == task.step_count and loss < best_loss:
            best_loss, excess = loss, task.compute_true_loss(params) - scale.best
            regret[int(-(-spent // steps)) - 1 :] = min(MAX_REGRET, excess / scale.gap)
        if spent >= budget * task.step_count or trial_count >= budget * MAX_TRIALS_PER_TRAINING:
            break
    return regret, trial_count


def run_methods(options):
    path, methods = Path(options.arguments[0]), options.arguments[1:]
    names, create_task, scales = load_tasks(options.tasks, path.with_name("real_scales.csv"))
    names = [name for name in names if name.startswith(tuple(options.families.split(",")))]
    done = (
        pd.read_csv(path)[["method", "task", "seed"]].to_numpy().tolist() if path.exists() else []
    )
    seeds = range(options.first_seed, options.seeds)
    for seed, method, name in itertools.product(seeds, methods, names):
        if [method, name, seed] not in done:
            task, start = create_task(name, seed), time.perf_counter()
            trials = METHODS[method](task, seed)
            regret, trial_count = measure_regret(trials, task, scales.loc[name], options.budget)
            row = {"method": method, "task": name, "seed": seed, "trials": trial_count}
            row |= {"seconds": round(time.perf_counter() - start, 2)}
            row |= dict(enumerate(regret.round(3), 1))
            pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists(), index=False)


def compute_curves(results, budget):
    """Mean regret by (family, method). The family "all" has the methods that ran every task."""
    costs = [str(cost) for cost in range(1, budget + 1)]
    results = results.dropna(subset=costs).reset_index(drop=True)
    results["family"] = results.task.str.partition("/")[0]
    is_surrogate = results.family.isin(SURROGATE_FAMILIES)
    results.loc[is_surrogate, costs] = results.loc[is_surrogate, costs].clip(lower=0)
    results = pd.concat([results, results.assign(family="all")])
    by_task = results.groupby(["family", "method", "task"])[costs].mean()
    task_counts = by_task.groupby(["family", "method"]).size()
    is_whole = task_counts == task_counts.groupby("family").transform("max")
    return by_task.groupby(["family", "method"]).mean()[is_whole]


def compute_speedup(subject, peer):
    """The budget over the cost at which `subject` has the peer's final regret, or the inverse."""
    if subject[-1] > peer[-1]:
        return 1 / compute_speedup(peer, subject)
    return len(subject) / (np.argmax(subject <= peer[-1]) + 1)


def show_results(options):
    results = pd.concat(map(pd.read_csv, options.arguments))
    curves = compute_curves(results, options.budget)
    speedups = {
        (family, method): compute_speedup(curves.loc[family, "gp"].to_numpy(), curve.to_numpy())
        for (family, method), curve in curves.iterrows()
        if (family, "gp") in curves.index
    }
    print("Final regret", curves.iloc[:, -1].unstack(0).round(3).to_string(), sep="\n")
    print("Speed-up of gp", pd.Series(speedups).unstack(0).round(2).to_string(), sep="\n")
    print("Seeds", results.groupby("method").seed.nunique().to_dict())
    if options.plot:
        draw_curves(curves.loc["all"], options.plot)


def draw_curves(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for method, curve in curves.sort_values(curves.columns[-1], ascending=False).iterrows():
        if method in METHODS:
            style = {"color": "black", "lw": 2.5} if method == "gp" else {}
            label = "hpsearch (gp, predictive)" if method == "gp" else method
            axes.plot(np.arange(len(curve)) + 1, curve.to_numpy(), label=label, **style)
    axes.set(xlabel="compute, in full trainings", ylabel="mean regret", ylim=(0, 1.2))
    axes.set_xlim(0, curves.shape[1])
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path)


def main(*arguments):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=["run", "show"])
    parser.add_argument("arguments", nargs="+")
    parser.add_argument("--tasks", type=Path)
    parser.add_argument("--families", default="", help="prefixes of task names, with commas")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--budget", type=int, default=50)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args(arguments)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        (run_methods if options.action == "run" else show_results)(options)
