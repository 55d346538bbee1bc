"""The reference study against Optuna with three other trainers."""

import timeit
from statistics import median

import numpy as np
from loky import cpu_count
from measure import BENCHMARK_DIRECTORY, run_python, run_search
from threadpoolctl import threadpool_info, threadpool_limits

from hpsearch.data.dataset import DIGITS_PATH

PEER_SCRIPT = BENCHMARK_DIRECTORY.parent / "peer_search.py"
HPSEARCH_OPTIONS = ["--samplers", "random", "--no-report"]
ROUNDS = 3


def measure_peak_flops() -> float:
    a = np.ones((1000, 1000), np.float32)
    b = a.copy()
    with threadpool_limits(1):
        return cpu_count() * 2e9 / min(timeit.repeat(lambda: a @ b, number=1, repeat=20))


def count_study_flops() -> float:
    """Count hpsearch's matrix product FLOPs. Its first layer multiplies by a 400-row Gram
    matrix, forward only."""
    first, rest = 400 * 100, 5 * 100 * 100 + 100 * 10
    epoch = 400 * (first + 3 * rest) + 100 * (first + rest)
    return 100 * 2 * (50 * epoch + 500 * 784 * 100 + 400 * (first + rest))


def main() -> None:
    print(f"{cpu_count()} cores, BLAS kernel {threadpool_info()[0].get('architecture')}")
    seconds = {name: [] for name in ("hpsearch", "jax", "torch", "sklearn")}
    for _ in range(ROUNDS):
        seconds["hpsearch"].append(run_search(*HPSEARCH_OPTIONS)[0].seconds)
        seconds["jax"].append(run_python(PEER_SCRIPT, "jax", DIGITS_PATH).seconds)
    for trainer in ("torch", "sklearn"):
        seconds[trainer].append(run_python(PEER_SCRIPT, trainer, DIGITS_PATH).seconds)
    hpsearch_seconds = median(seconds["hpsearch"])
    for name, times in seconds.items():
        runs = ", ".join(f"{time:.1f}" for time in times)
        ratio = median(times) / hpsearch_seconds
        print(f"{name:9}{median(times):6.1f} s  ratio {ratio:.2f}  (runs: {runs})")
    peak = measure_peak_flops()
    utilization = count_study_flops() / hpsearch_seconds / peak
    print(f"Share of the {peak / 1e9:.0f} GFLOP/s peak: {utilization:.0%}")
    print(f"Largest worker: {run_search(*HPSEARCH_OPTIONS, watch_memory=True)[0].worker_mb:.0f} MB")
    without_report, with_report = run_search("--no-report")[0].seconds, run_search()[0].seconds
    print(
        f"Both samplers: {without_report:.1f} s, and {with_report:.1f} s with the report "
        f"(+{with_report / without_report - 1:.0%})"
    )
