import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hpsearch
from tests.support import read_files, read_summary
from tests.tabular.helpers import RELEASED, SEARCH, make_fraud_table, make_price_table, run_cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def search_result(tmp_path_factory):
    """A time split. One category of `sale` occurs only in the latest rows, which are the test
    set."""
    directory = tmp_path_factory.mktemp("prices")
    frame = make_price_table(600).assign(
        day=pd.date_range("2022-01-01", periods=600), w=1.0, note="x"
    )
    late = (frame.index >= 500) & (frame.index % 2 == 0)
    frame.loc[late, "sale"], frame.loc[late, "y"] = "estate", frame.y[late] + 1000
    frame.to_csv(directory / "rows.csv", index=False, sep=";")
    options = {"weight": "w", "drop": "note", "metric": "rmse"}
    return hpsearch.tune(directory / "rows.csv", "y", out=directory / "out", **options, **SEARCH)


def get_member_configs(model):
    return [
        (member.predictor.architecture.hyper, member.weight) for member in model.ensemble.members
    ]


def test_refit_trains_on_the_latest_rows_and_reports_no_test_score(search_result, capsys):
    before = read_files(search_result.folder)
    output = run_cli(capsys, "refit", search_result.folder, "--out", "all").out
    assert read_files(search_result.folder) == before
    model = hpsearch.load_model("all")
    row = {"size": 5, "lat": 47.5, "sale": "estate", "day": "2023-07-01"}
    assert search_result.model.predict(row)[0] < 800 and model.predict(row)[0] > 1200
    assert get_member_configs(model) == get_member_configs(search_result.model)
    lower, upper = model.predict_interval(row)[0]
    assert lower < model.predict(row)[0] < upper
    for text in (output, Path("all/README.txt").read_text(), read_summary("all")["note"]):
        assert "all 600 rows" in text and "belongs to the earlier model" in text
    assert read_summary("all")["model"]["test"] is None
    assert read_summary("all")["refit"]["test"] == search_result.summary["best"]["test"]


def test_repeated_refits_on_new_data_keep_the_columns_and_sample_weights(search_result):
    frame = make_price_table(400, 1).assign(
        day=pd.Timestamp("2024-01-01"), lat=47.5, extra=range(400)
    )
    frame["w"] = (frame.index % 2).astype(float)
    frame["y"] = np.where(frame.w, 2 * frame.y, 0)
    first = hpsearch.refit(
        search_result.folder, frame[frame.columns[::-1]], out="first", quiet=True
    )
    assert first.features == search_result.model.features
    assert first.predict(frame).mean() == pytest.approx(frame.y[frame.w > 0].mean(), rel=0.15)
    with pytest.raises(hpsearch.InputError, match="--data"):
        hpsearch.refit("first", out="second")
    second = hpsearch.refit("first", frame, out="second", quiet=True)
    assert (second.predict(frame) == first.predict(frame)).all()
    for column in ("w", "size", "y"):
        with pytest.raises(hpsearch.InputError, match=f'no column "{column}"'):
            hpsearch.refit("first", frame.drop(columns=column), out="third")
    assert not Path("third").exists()


def test_refit_trains_on_the_test_file_and_reports_a_new_class(capsys):
    frame = make_fraud_table(300)
    frame[:200].to_csv("train.csv", index=False)
    frame[200:].to_csv("test.csv", index=False)
    hpsearch.tune("train.csv", test="test.csv", metric="f1", out="old", **SEARCH)
    assert "all 300 rows" in run_cli(capsys, "refit", "old", "--out", "all").out
    run_cli(capsys, "predict", "all", "test.csv", "--out", "all/summary.json", status=2)
    model = hpsearch.refit("all", frame.assign(y=frame.y.mask(frame.b > 1, "held")), out="more")
    assert model.classes == ["fraud", "held", "ok"] and model.threshold is None
    assert "lacked the class held" in capsys.readouterr().err


def test_categorical_dates_stay_categorical():
    frame = make_price_table(200).assign(day=np.repeat(["2024-01-01", "2024-01-02"], 100))
    hpsearch.tune(frame, "y", categorical="day", out="old", **SEARCH)
    model = hpsearch.refit("old", frame, out="new", quiet=True)
    assert model.schema.features[-1].kind == "category"


def test_empty_column_is_reported(search_result, capsys):
    frame = make_price_table(100, 1).assign(day=pd.Timestamp("2022-06-01"), w=1.0)
    for name in ("size", "sale"):
        with pytest.warns(UserWarning, match=f'No row has a value in "{name}", unlike'):
            search_result.model.predict(frame.assign(**{name: None}))
    with warnings.catch_warnings(action="error"):
        search_result.model.predict(frame[:1].assign(size=None))
        search_result.model.predict(frame.assign(size=frame["size"].where(frame.index == 0)))
    hpsearch.refit(search_result.folder, frame.assign(size=None), out="new")
    assert "empty in every row: size." in capsys.readouterr().err


def test_report_shows_interval_coverage_on_test_rows(search_result, capsys):
    test_rows = pd.read_csv(search_result.folder.parent / "rows.csv", sep=";")[480:]
    coverage = test_rows.y.between(*search_result.model.predict_interval(test_rows).T).mean()
    assert coverage < 0.7
    assert (
        f"hold {coverage:.0%} of the test rows"
        in run_cli(capsys, "report", search_result.folder).out
    )


def test_refit_does_not_overwrite_a_model(search_result, capsys):
    output = run_cli(capsys, "refit", search_result.folder, "--out", search_result.folder, status=2)
    assert "Nothing was changed" in output.err


def test_a_model_of_release_0_1_0_gains_intervals(capsys):
    shutil.copytree(RELEASED / "prices", "old")
    assert "--data" in run_cli(capsys, "refit", "old", "--out", "new", status=2).err
    shutil.copy(RELEASED / "prices.csv", ".")
    run_cli(capsys, "refit", "old", "--out", "new")
    frame = pd.read_csv("prices.csv")
    lower, upper = hpsearch.load_model("new").predict_interval(frame, 0.8).T
    assert 0.75 < frame.price.between(lower, upper).mean() < 0.95
