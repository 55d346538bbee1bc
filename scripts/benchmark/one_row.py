"""The time to predict one row from a dict, in Python and under onnxruntime, on one thread.

python scripts/benchmark one_row [DIR ROWS.csv]

With no arguments, it first runs the default search on a synthetic table of 20 columns.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import hpsearch
from hpsearch._utils.blas import limit_blas_threads

ROW_COUNT = 1000


def make_table(rows: int = 3000) -> pd.DataFrame:
    """15 numbers and 5 categories, of 3 to 40 labels."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 15))
    frame = pd.DataFrame(x).add_prefix("number_")
    signal = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + (x[:, 3] > 0.5) + x[:, 4:].mean(axis=1)
    for labels in (3, 5, 8, 20, 40):
        codes = rng.integers(labels, size=rows)
        frame[f"category_{labels}"] = [f"label {code}" for code in codes]
        signal += rng.normal(0, 0.5, labels)[codes]
    return frame.assign(target=np.where(signal + rng.normal(0, 0.5, rows) > 0, "yes", "no"))


def measure_latency(predict, rows: list[dict]) -> str:
    times = []
    for row in rows:
        start = time.perf_counter()
        predict(row)
        times.append(1000 * (time.perf_counter() - start))
    return f"median {statistics.median(times):.2f} ms, p99 {np.quantile(times, 0.99):.2f} ms"


def main(directory: str | None = None, file: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        if directory:
            model, frame = hpsearch.load_model(directory), pd.read_csv(file, nrows=ROW_COUNT)
        else:
            frame = make_table()
            model = hpsearch.tune(frame, out=temp_directory, report=False, quiet=True).model
        model.export(Path(temp_directory, "model.onnx"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(Path(temp_directory, "model.onnx"), options)
    types = {spec.name: object if "string" in spec.type else float for spec in session.get_inputs()}

    def predict_with_onnx(row: dict) -> np.ndarray:
        return session.run(None, {name: np.array([row[name]], types[name]) for name in types})[0]

    rows, members = frame[model.features][:ROW_COUNT].to_dict("records"), model.ensemble.members
    networks = sum(member.predictor.architecture.stack for member in members)
    print(f"{len(model.features)} columns, {len(members)} members, {networks} networks")
    with limit_blas_threads():
        print("model.predict:", measure_latency(model.predict, rows))
        print("onnxruntime:  ", measure_latency(predict_with_onnx, rows))
