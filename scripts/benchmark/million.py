"""A million rows of 20 columns: a search against LightGBM, and `predict` against AutoGluon's.

python scripts/benchmark million search|predict PEER_PYTHON [ROWS [TIMEOUT]]
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cpu_time import measure_children_cpu
from measure import BENCHMARK_DIRECTORY, run_python
from suite import measure_cpu_seconds, score_predictions

TEST_ROWS, FIT_ROWS = 200_000, 10_000
PEER_SCRIPT = BENCHMARK_DIRECTORY / "suite_peer.py"


def write_table(path: Path, rows: int, seed: int) -> Path:
    """Products, a wave, steps and a category's effect, with noise of standard deviation 1. Seven
    columns are uninformative."""
    rng = np.random.default_rng(seed)
    x, categories = rng.normal(size=(rows, 18)).round(4), rng.integers([5, 200], size=(rows, 2))
    effects = np.random.default_rng(0).normal(size=200)
    y = x[:, 0] * x[:, 1] + np.sin(3 * x[:, 2]) + np.abs(x[:, 3]) + 0.5 * x[:, 4] ** 2
    y += 2 * ((x[:, 5] > 0.5) & (x[:, 6] < 0)) + np.where(x[:, 7] > 1, x[:, 8], 0) + x[:, 9]
    y += (categories[:, 0] == 2) * x[:, 10] + effects[categories[:, 1]] + rng.normal(size=rows)
    table = pd.DataFrame(x).add_prefix("x")
    table[["kind", "shop"]] = np.char.add("k", categories.astype(str))
    table.assign(target=y.round(4)).to_csv(path, index=False)
    return path


def compute_rmse(predictions: Path, test: Path) -> float:
    return score_predictions(predictions, test, "regression")[0]


def benchmark_search(directory: Path, peer_python: str, rows: int, timeout: float) -> None:
    train = write_table(directory / "train.csv", rows, 1)
    test, out = write_table(directory / "test.csv", TEST_ROWS, 2), directory / "out.csv"
    seconds = measure_cpu_seconds(
        peer_python, PEER_SCRIPT, "fit", "lightgbm", "regression", train, directory, test, out
    )
    print(f"LightGBM: RMSE {compute_rmse(out, test):.4f} in {seconds:.0f} CPU s")
    options = [
        "--data",
        train,
        "--test",
        test,
        "--timeout",
        timeout,
        "--out",
        directory / "hpsearch",
    ]
    measurement = run_python("-m", "hpsearch", "run", *options, watch_memory=True)
    run_python("-m", "hpsearch", "predict", directory / "hpsearch", test, "--out", out)
    trials = len(pd.read_csv(directory / "hpsearch/leaderboard.csv"))
    print(
        f"hpsearch: RMSE {compute_rmse(out, test):.4f} from {trials} trials in "
        f"{measurement.seconds:.0f} s, with {measurement.total_mb:.0f} MB for all processes"
    )


def benchmark_predict(directory: Path, peer_python: str, rows: int) -> None:
    """Each program's default model, from 10,000 rows."""
    train = write_table(directory / "train.csv", FIT_ROWS, 1)
    new_rows, out = write_table(directory / "new.csv", rows, 2), directory / "out.csv"
    run_python("-m", "hpsearch", "run", "--data", train, "--out", directory / "hpsearch")
    measure_cpu_seconds(
        peer_python, PEER_SCRIPT, "fit", "autogluon", "regression", train, directory / "peer"
    )

    start = time.perf_counter()
    seconds = measure_cpu_seconds(
        peer_python,
        PEER_SCRIPT,
        "predict",
        "autogluon",
        "regression",
        new_rows,
        directory / "peer",
        out,
    )
    print(f"AutoGluon: {seconds:.1f} CPU s, {time.perf_counter() - start:.1f} s;", end=" ")
    print(f"RMSE {compute_rmse(out, new_rows):.4f}")
    with measure_children_cpu() as cpu_usage:
        command = ["-m", "hpsearch", "predict", directory / "hpsearch", new_rows, "--out", out]
        measurement = run_python(*command, watch_memory=True)
    print(f"hpsearch: {cpu_usage.seconds:.1f} CPU s, {measurement.seconds:.1f} s;", end=" ")
    print(f"RMSE {compute_rmse(out, new_rows):.4f}; {measurement.total_mb:.0f} MB")


def main(mode: str, peer_python: str, rows: str = "1000000", timeout: str = "300") -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        if mode == "search":
            benchmark_search(Path(temp_directory), peer_python, int(rows), float(timeout))
        else:
            benchmark_predict(Path(temp_directory), peer_python, int(rows))
