"""Coverage of the 90% prediction intervals on the suite's regression tables.

python scripts/benchmark prediction_intervals DIR [TRIALS] [NAME ...]

DIR has NAME.csv.gz with the target last, and index.csv with each table's name, task and
train_rows. The search gets the first `train_rows` rows, and the rest are scored.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hpsearch

LEVEL = 0.9


def measure_coverage(model, rows: pd.DataFrame) -> dict[str, float]:
    table = model.predict_table(rows, interval=LEVEL)
    inside = pd.Series(rows.iloc[:, -1].to_numpy()).between(table.lower, table.upper)
    thirds = inside.groupby(pd.qcut(table.prediction.rank(method="first"), 3)).mean()
    width = (table.upper - table.lower).mean() / np.std(rows.iloc[:, -1])
    by_size = dict(zip(("low third", "middle", "high third"), thirds))
    return {"rows": len(rows), "covered": inside.mean(), **by_size, "width/sd": width}


def main(directory: str, trials: str = "16", *names: str) -> None:
    index = pd.read_csv(Path(directory, "index.csv"), index_col="name")
    results = {}
    for name in names or index.index[index.task == "regression"]:
        frame, n = pd.read_csv(Path(directory, f"{name}.csv.gz")), index.train_rows[name]
        options = {"task": "regression", "trials": int(trials), "report": False, "quiet": True}
        with tempfile.TemporaryDirectory() as out:
            model = hpsearch.tune(frame[:n], test=frame[n:], out=out, **options).model
        results[name] = measure_coverage(model, frame[n:])
    table = pd.DataFrame(results).T
    table.loc["mean"] = table.mean()
    print(table.astype({"rows": int}).round(3).to_string())
