"""AutoGluon or LightGBM on CSV files whose target is "target". Run by the peers' own Python.

    suite_peer.py fit PEER TASK TRAIN.csv DIR [TEST.csv OUT.csv]
    suite_peer.py predict PEER TASK ROWS.csv DIR OUT.csv

Predictions are written with the columns that `hpsearch predict` writes.
"""

import os
import pickle
import sys
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import pandas as pd

TIME_LIMIT_SECONDS = 60


def read_table(path: str) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    text_columns = (
        table.drop(columns="target", errors="ignore").select_dtypes(exclude="number").columns
    )
    table[text_columns] = table[text_columns].fillna("nan").astype(str).astype("category")
    return table


def fit_model(peer: str, task: str, table: pd.DataFrame, directory: Path):
    if peer == "autogluon":
        from autogluon.tabular import TabularPredictor

        metric = "rmse" if task == "regression" else "log_loss"
        predictor = TabularPredictor("target", task, metric, path=str(directory), verbosity=0)
        return predictor.fit(table, time_limit=TIME_LIMIT_SECONDS, num_cpus=1)
    from lightgbm import LGBMClassifier, LGBMRegressor

    estimator_class = LGBMRegressor if task == "regression" else LGBMClassifier
    model = estimator_class(n_jobs=1, verbose=-1).fit(table.drop(columns="target"), table.target)
    directory.mkdir(exist_ok=True)
    (directory / "model.pickle").write_bytes(pickle.dumps(model))
    return model


def load_model(peer: str, directory: Path):
    if peer == "autogluon":
        from autogluon.tabular import TabularPredictor

        return TabularPredictor.load(str(directory))
    return pickle.loads((directory / "model.pickle").read_bytes())


def write_predictions(model, task: str, rows: str, out: str) -> None:
    x = read_table(rows).drop(columns="target", errors="ignore")
    if task == "regression":
        pd.DataFrame({"prediction": model.predict(x)}).to_csv(out, index=False)
        return
    probabilities = model.predict_proba(x)
    if not isinstance(probabilities, pd.DataFrame):
        probabilities = pd.DataFrame(probabilities, columns=model.classes_)
    table = probabilities.add_prefix("probability_")
    table.insert(0, "prediction", probabilities.columns[probabilities.to_numpy().argmax(axis=1)])
    table.to_csv(out, index=False)


if __name__ == "__main__":
    action, peer, task, data, directory, *files = sys.argv[1:]
    if action == "predict":
        write_predictions(load_model(peer, Path(directory)), task, data, *files)
    else:
        model = fit_model(peer, task, read_table(data), Path(directory))
        if files:
            write_predictions(model, task, *files)
