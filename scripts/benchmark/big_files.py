"""Time to read and to predict a million rows, and the command's start-up time."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import run_python

import hpsearch

ROW_COUNT = 1_000_000
READ_TIMING_SCRIPT = """
import sys, time, pandas, hpsearch.data.read.delimited
from hpsearch.data.dataset import DataOptions, load_dataset
for read in pandas.read_csv, lambda path: load_dataset(DataOptions(data=path)):
    start = time.perf_counter()
    read(sys.argv[1])
    print(time.perf_counter() - start)
"""
# The peer writes no probabilities, and a 100-row fit substitutes for loading a model.
PEER_PREDICT_SCRIPT = """
import sys, pandas
from sklearn.neural_network import MLPClassifier
frame = pandas.read_csv(sys.argv[1])
y, x = frame.pop("y"), frame.to_numpy("float32")
net = MLPClassifier((128, 128), max_iter=1).fit(x[:100], y[:100])
pandas.DataFrame({"prediction": net.predict(x)}).to_csv(sys.argv[2], index=False)
"""


def write_tables(directory: Path) -> None:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 19)).round(4)).add_prefix("x")
    frame["y"] = (frame.x0 * frame.x1 > 0).astype(int)
    frame.to_csv(directory / "numbers.csv", index=False)
    frame[:2000].to_csv(directory / "few.csv", index=False)
    for i in range(2, 6):
        frame[f"x{i}"] = rng.choice([f"kind {n}" for n in range(3 * i)], ROW_COUNT)
    seconds = pd.to_timedelta(rng.integers(10**8, size=ROW_COUNT), "s")
    frame["x6"] = pd.Timestamp("2020-01-01") + seconds
    frame["x7"] = frame.x6.dt.strftime("%d/%m/%Y")
    frame.to_csv(directory / "mixed.csv", index=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        write_tables(directory)
        for name in ("numbers.csv", "mixed.csv"):
            runs = [
                run_python("-c", READ_TIMING_SCRIPT, directory / name).output.split()
                for _ in range(9)
            ]
            pandas_seconds, hpsearch_seconds = np.median(np.array(runs, float), axis=0)
            print(f"{name}: read, split and encoded in {hpsearch_seconds:.2f} s;", end=" ")
            ratio = hpsearch_seconds / pandas_seconds
            print(f"pandas.read_csv {pandas_seconds:.2f} s; {ratio:.2f} times as long")

        network = {"depth": 2, "width": 128}
        hpsearch.tune(
            directory / "few.csv", parameters=network, folds=1, out=directory / "m", quiet=True
        )
        rows, out = directory / "numbers.csv", directory / "predictions.csv"
        commands = {
            "hpsearch predict": ["-m", "hpsearch", "predict", directory / "m", rows, "--out", out],
            "scikit-learn": ["-c", PEER_PREDICT_SCRIPT, rows, out],
        }
        for name, command in commands.items():
            seconds = np.median([run_python(*command).seconds for _ in range(3)])
            print(
                f"{name}: {seconds:.2f} s, {run_python(*command, watch_memory=True).main_mb:.0f} MB"
            )
    for option, status in (("--help", 0), ("--wrong", 2)):
        seconds = np.median(
            [run_python("-m", "hpsearch.run", option, status=status)[0] for _ in range(9)]
        )
        print(f"{option}: {seconds:.2f} s")
