import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import hpsearch
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from hpsearch.data.read import delimited
from tests.support import make_customers, run_hpsearch

pytestmark = pytest.mark.slow

NETWORK = {"depth": 2, "width": 16, "batch_norm": True, "dropout": 0.2, "optimizer": "adam"}
FAST_OPTIONS = {"trials": 2, "epochs": 8, "report": False, "quiet": True, "out": "out", "folds": 1}
FAST_OPTIONS["parameters"] = NETWORK | {"lr": [0.01, 0.03], "batch_size": 16}


def run_predict(directory, file, *options):
    output = run_hpsearch("predict", directory, file, *options).stdout
    return pd.read_csv(io.StringIO(output), skip_blank_lines=False)


@pytest.mark.parametrize(
    ("target", "metric", "folds", "score"),
    [
        ("churned", "accuracy", 1, metrics.accuracy_score),
        ("income", "rmse", 1, metrics.root_mean_squared_error),
        ("income", "r2", 3, metrics.r2_score),
    ],
)
def test_a_new_process_reproduces_the_reported_scores(target, metric, folds, score):
    frame = make_customers(250)
    options = FAST_OPTIONS | {
        "folds": folds,
        "metric": metric,
        "split": "time",
        "ensemble": folds > 1,
    }
    tuned = hpsearch.tune(frame, target, **options)
    frame.to_csv("all.csv", index=False)
    predictions, best = run_predict("out", "all.csv").prediction, tuned.summary["best"]
    assert score(frame[target][200:], predictions[200:]) == pytest.approx(best["test"], rel=1e-5)
    assert tuned.model.ensemble.members[0].predictor.architecture.stack == folds
    if folds == 1:
        validation = score(frame[target][160:200], predictions[160:200])
        assert validation == pytest.approx(best["validation"], rel=1e-5)


@pytest.mark.parametrize("target", ["churned", "income"])
def test_the_linear_baseline_is_as_good_as_scikit_learn(target):
    frame = make_customers(1500)
    metric = "accuracy" if target == "churned" else "r2"
    actual = hpsearch.tune(frame, target, metric=metric, **FAST_OPTIONS).summary["baselines"][
        "linear"
    ]
    dataset = load_dataset(DataOptions(data=frame, target=target, folds=1))
    fold, encoding = dataset.folds, dataset.encoding
    model = LogisticRegression() if dataset.classes else LinearRegression()
    model.fit(fold.x[: fold.n_train].astype(float), fold.y[: fold.n_train])
    x = encoding.encode(dataset.test_values, np.arange(len(dataset.test_y)))
    assert actual == pytest.approx(model.score(x, dataset.test_y), abs=0.02)


@pytest.mark.filterwarnings("ignore:Values lie far")
def test_predict_accepts_reordered_and_extra_columns_missing_values_and_unseen_categories(
    baseline_directory, monkeypatch
):
    model, frame = hpsearch.load_model(baseline_directory), make_customers(30, seed=1)
    expected = model.predict_proba(frame)
    shuffled = frame[["city", "balance", "income", "age"]].assign(extra=1).rename(columns=str.upper)
    shuffled.to_csv("new.csv", sep=";", decimal=",", index=False)
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 50)
    monkeypatch.setattr(delimited, "HEAD_LINES", 5)
    np.testing.assert_allclose(model.predict_proba("new.csv"), expected, atol=1e-6)
    np.testing.assert_allclose(
        model.predict_proba(frame.iloc[0].to_dict()), expected[:1], atol=1e-6
    )
    unusual = model.predict_proba(
        [{"age": None, "income": 1e90, "city": "Atlantis", "balance": "?"}]
    )
    # Each unusual value is treated like its equivalent: missing, outlier or unseen category.
    equivalent = {"age": np.nan, "income": 1e50, "city": "Mu", "balance": np.nan}
    np.testing.assert_allclose(unusual, model.predict_proba(equivalent), atol=1e-6)
    assert abs(unusual - model.predict_proba(equivalent | {"income": 900}))[0, 0] > 0.1
    with pytest.raises(hpsearch.InputError, match='no column "income"'):
        model.predict(frame.drop(columns="income"))


def test_one_row_file_uses_the_training_read_options():
    days = pd.date_range("2024-01-01", periods=200)
    frame = make_customers().replace({"Oslo": "서울특별시"}).assign(day=days.strftime("%d/%m/%Y"))
    frame.loc[1, ["city", "balance"]] = "서울특별시", 1.234
    csv_options = {"sep": ";", "decimal": ",", "encoding": "cp949", "index": False}
    frame.to_csv("all.csv", **csv_options)
    frame[1:2].drop(columns="churned").to_csv("one.csv", **csv_options)
    model = hpsearch.tune("all.csv", "churned", encoding="cp949", **FAST_OPTIONS).model
    expected = model.predict_proba(frame.assign(day=days)[1:2])
    np.testing.assert_allclose(model.predict_proba("one.csv"), expected, atol=1e-6)


def test_dates_that_pandas_read_as_numbers_are_still_dates():
    make_customers().assign(day=pd.date_range("2024-01-01", periods=200).strftime("%Y%m%d")).to_csv(
        "t.csv"
    )
    model = hpsearch.tune("t.csv", "churned", **FAST_OPTIONS).model
    assert model.schema.features[-1].kind == "date"
    assert (model.predict_proba(pd.read_csv("t.csv")) == model.predict_proba("t.csv")).all()


def test_columns_without_names_are_matched_by_index():
    frame = make_customers().drop(columns="city")
    x, y = frame.iloc[:, :3].to_numpy(), (frame.churned == "yes").to_numpy()
    _, model = hpsearch.tune(x, y, **FAST_OPTIONS)
    assert model.predict(x).dtype == bool and (model.predict(x) == y).mean() > 0.7
    np.savetxt("one.csv", x[:1], delimiter=",")
    np.testing.assert_allclose(model.predict_proba("one.csv"), model.predict_proba(x[:1]))


def test_malformed_line_keeps_its_index_in_the_output(baseline_directory):
    Path("new.csv").write_text("age,income,city,balance\n79,900,Lima,0\n1,2\n19,5000,Oslo,0\n")
    output = run_predict(baseline_directory, "new.csv")
    assert list(output) == ["prediction", "probability_no", "probability_yes"]
    assert output.prediction.fillna("").tolist() == ["yes", "", "no"]
    assert (
        "input"
        in run_hpsearch(
            "predict", baseline_directory, "new.csv", "--out", "new.csv", status=2
        ).stderr
    )


def test_empty_and_total_rows_are_predicted_and_invalid_numbers_reported(baseline_directory):
    Path("new.csv").write_text("city,age,income,balance\nNA,NA,NA,NA\naverage,9 years,1,1\n")
    process = run_hpsearch("predict", baseline_directory, "new.csv")
    assert len(process.stdout.splitlines()) == 3 and '"9 years" in line 3' in process.stderr
    make_customers().drop(columns="churned").to_csv("indexed.csv", header=False)
    assert (
        "row counter" in run_hpsearch("predict", baseline_directory, "indexed.csv", status=2).stderr
    )


def test_one_column_with_decimal_commas():
    frame = make_customers()[["balance", "churned"]]
    model = hpsearch.tune(frame, **FAST_OPTIONS).model
    Path("new.csv").write_text("balance\n1,5\n-2,5\n")
    assert (model.predict_proba("new.csv") == model.predict_proba({"balance": [1.5, -2.5]})).all()
    assert model.predict(frame.iloc[0]) == model.predict(frame[:1])


def test_damaged_and_newer_model_files_are_rejected(baseline_directory):
    original = (baseline_directory / "best_model.npz").read_bytes()
    for content in (b"", b"text", original[:2000], original[:900] + bytes(500) + original[1400:]):
        Path("best_model.npz").write_bytes(content)
        with pytest.raises(hpsearch.InputError, match="damaged"):
            hpsearch.load_model(".")
    np.savez("best_model.npz", description=np.array(json.dumps({"format": 3})))
    with pytest.raises(hpsearch.InputError, match="newer format"):
        hpsearch.load_model(".")


def test_tune_works_in_a_script_with_no_main_guard(customers_csv):
    shutil.copy(customers_csv, "t.csv")
    Path("script.py").write_text(
        "import hpsearch\n"
        "board, model = hpsearch.tune('t.csv', trials=3, epochs=2, report=False, quiet=True)\n"
        "print(len(board), len(model.predict('t.csv')))\n"
    )
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("3 400\n", "")
    assert Path("studies/t-churned/summary.json").exists()
