"""Thresholds, intervals and warnings, evaluated on new rows from the same distribution."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hpsearch
from hpsearch.problems.tabular.calibration import Conformal, ErrorScaleModel, compress_to_quantiles
from hpsearch.problems.tabular.importance import compute_permutation_importance
from tests.tabular.helpers import (
    RELEASED,
    SEARCH,
    make_fraud_table,
    make_price_table,
    run_cli,
    train_model,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fraud_search(tmp_path_factory):
    frame = make_fraud_table(4000).assign(w=np.random.default_rng(0).integers(1, 4, 4000))
    out = tmp_path_factory.mktemp("fraud")
    frame.to_csv(out / "rows.csv", index=False)
    options = {"weight": "w", "metric": "balanced_accuracy", "folds": 3}
    return hpsearch.tune(out / "rows.csv", "y", out=out, **options, **SEARCH), frame


@pytest.fixture(scope="module")
def price_model():
    return train_model(make_price_table(3000))


def test_the_decision_follows_the_metric(fraud_search):
    model, new_rows = fraud_search[0].model, make_fraud_table(20_000, 1)
    assert model.positive == "fraud" and 0.01 < model.threshold < 0.15
    assert (
        metrics.balanced_accuracy_score(new_rows.y, model.predict(new_rows)) > 0.81
    )  # the optimum is 0.84
    assert metrics.balanced_accuracy_score(new_rows.y, model.predict(new_rows, threshold=0.5)) < 0.7
    is_positive = model.predict(new_rows, threshold=0.2) == "fraud"
    assert (is_positive == (model.predict_proba(new_rows)[:, 0] >= 0.2)).all()


@pytest.mark.parametrize("recall", [0.6, 0.9])
def test_requested_recall_is_met_on_new_rows(fraud_search, recall):
    new_rows = make_fraud_table(20_000, 1)
    predicted = fraud_search[0].model.predict(new_rows, recall=recall)
    actual = metrics.recall_score(new_rows.y, predicted, pos_label="fraud")
    assert actual == pytest.approx(recall, abs=0.08)


def test_the_test_predictions_give_the_reported_weighted_score(fraud_search):
    tuned, frame = fraud_search
    written = pd.read_csv(tuned.folder / "test_predictions.csv")
    rows = frame.iloc[written.line - 2]  # the header is line 1
    assert len(rows) == 800 and written.actual.tolist() == rows.y.tolist()
    assert written.prediction.tolist() == tuned.model.predict(rows).tolist()
    score = metrics.balanced_accuracy_score(rows.y, written.prediction, sample_weight=rows.w)
    assert tuned.summary["best"]["test"] == pytest.approx(score)
    assert tuned.summary["baselines"]["linear"] > 0.75  # it has a separately fitted threshold


@pytest.mark.parametrize("make_table", [make_fraud_table, make_price_table])
def test_test_rows_do_not_affect_the_model(make_table):
    metric = "f1" if make_table is make_fraud_table else "mae"
    for seed in (1, 2):
        model, _ = train_model(
            make_table(500), {"steps": 10}, test=make_table(100, seed), metric=metric
        )
        model.save(Path(f"{seed}.npz"))
    assert Path("1.npz").read_bytes() == Path("2.npz").read_bytes()


def test_intervals_cover_and_widen_with_the_errors(price_model):
    model, new_rows = price_model[0], make_price_table(20_000, 1)
    lower, upper = model.predict_interval(new_rows, 0.9).T
    new_rows = new_rows.assign(inside=new_rows.y.between(lower, upper), width=upper - lower)
    assert new_rows.inside.mean() == pytest.approx(0.9, abs=0.03)
    for groups, ratio in ((pd.qcut(new_rows["size"], 3), 2.5), (new_rows.sale == "auction", 2)):
        means = new_rows.groupby(groups)[["inside", "width"]].mean()
        assert means.inside.min() > 0.83 and means.width.iloc[-1] > ratio * means.width.iloc[0]


def test_interval_quantiles_match_known_values():
    conformal = Conformal(ErrorScaleModel([], [], [0.0]), list(range(-9, 10)))
    assert conformal.get_factors(0.9) == (-9, 9) and conformal.get_factors(0.8) == (-8, 8)
    with pytest.raises(hpsearch.InputError, match=r"0\.9 at most"):
        conformal.get_factors(0.95)
    assert compress_to_quantiles(np.array([3.0, 1, 2]), None) == [1, 2, 3]
    assert compress_to_quantiles(np.array([3.0, 1, 2, 0]), np.array([4.0, 1, 1, 0])) == [2, 3]


def test_outliers_are_reported_and_bounds_are_nonnegative(price_model):
    model, outliers = price_model[0], make_price_table(300, 1).assign(lat=0)
    outliers.loc[:9, "size"] = -50
    expected = r'2 columns: "lat" \(300 rows; training had 47.* to 4[78].*"size" \(10 rows'
    with pytest.warns(UserWarning, match=expected):
        table = model.predict_table(outliers, interval=0.99)
    assert list(table) == ["prediction", "lower", "upper"] and table.min().min() == 0
    assert table.prediction.between(table.lower, table.upper).all()


def test_importance_ranks_columns_by_their_true_effect(price_model):
    model, dataset = train_model(make_fraud_table(4000))
    importance = compute_permutation_importance(model.ensemble, dataset)
    assert list(importance) == ["a", "b", "noise"] and abs(importance["noise"]) < 0.005
    new_rows = make_fraud_table(20_000, 1)
    shuffled = new_rows.assign(a=np.roll(new_rows.a, 1))
    before, after = (
        metrics.log_loss(new_rows.y, model.predict_proba(r)) for r in (new_rows, shuffled)
    )
    assert importance["a"] == pytest.approx(after - before, rel=0.3)
    assert (
        next(iter(compute_permutation_importance(price_model[0].ensemble, price_model[1])))
        == "size"
    )


def test_included_columns_come_first_and_are_copied_verbatim(price_model, capsys):
    price_model[0].save(Path("best_model.npz"))
    ids = ["007", "1.10", "NA", " a ", "", "12345678901234567890", '"x,""y"""', "-A1"]
    lines = [f"2.50,47.5,listed,{identifier}" for identifier in ids]
    Path("new.csv").write_text("\n".join(["size,lat,sale,Ref", *lines, "1,2", lines[0]]))
    options = "--include", "ref", "--include", "size", "--interval", 0.9
    output = run_cli(capsys, "predict", ".", "new.csv", *options).out
    table = pd.read_csv(io.StringIO(output), dtype=str, keep_default_na=False)
    assert list(table) == ["Ref", "size", "prediction", "lower", "upper"]
    assert table.Ref.tolist() == [*ids[:6], 'x,"y"', "-A1", "", "007"]
    assert table["size"][0] == "2.50" and set(table.iloc[-2]) == {""}


def test_unsupported_predict_options_are_rejected(fraud_search, capsys):
    directory, rows = fraud_search[0].folder, fraud_search[0].folder / "rows.csv"
    released_rows = RELEASED / "new.csv"
    for arguments, expected in [
        ((directory, rows, "--interval", 0.9), "needs a regression model"),
        ((directory, rows, "--recall", 90), "from 0 to 1"),
        ((directory, rows, "--recall", 0.9, "--threshold", 0.1), "not both"),
        ((directory, rows, "--include", "nosie"), 'did you mean "noise"'),
        ((directory, rows, "--recal", 0.9), 'did you mean "--recall"'),
        ((RELEASED / "prices", released_rows, "--interval", 0.9), "0.1.0 does not have"),
        ((RELEASED / "bands", released_rows, "--recall", 0.9), "needs two classes"),
    ]:
        output = run_cli(capsys, "predict", *arguments, status=2)
        assert expected in output.err and not output.out
    model = fraud_search[0].model
    with pytest.raises(hpsearch.InputError, match=r"0\.1\.0 does not have"):
        type(model)(model.schema, model.classes, model.ensemble).predict(rows, recall=0.9)
