"""All of scikit-learn's checks take half a minute; ALL_ESTIMATOR_CHECKS=1 runs them."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from hpsearch.sklearn import TunedClassifier, TunedRegressor
from tests.support import make_customers
from tests.tabular.helpers import NETWORK, make_price_table

pytestmark = pytest.mark.slow

OPTIONS = {"parameters": NETWORK | {"steps": 40}}
REPEATED_ROWS = "repeating a row changes the folds and the batches, which a weight does not"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": REPEATED_ROWS,
    "check_sample_weight_equivalence_on_sparse_data": REPEATED_ROWS,
}
FAST_CHECK_PATTERNS = (
    "clon",
    "param",
    "unfitted",
    "tags",
    "pickle",
    "n_features_in",
    "1sample",
    "1feature",
)
FAST_CHECK_PATTERNS += ("nans", "y_none", "not_overwritten", "classifiers_classes", "empty_data")


def generate_checks():
    for estimator_class in (TunedClassifier, TunedRegressor):
        estimator = estimator_class(trials=1, options=OPTIONS)
        for _, check in estimator_checks_generator(estimator):
            name = check.func.__name__
            if os.environ.get("ALL_ESTIMATOR_CHECKS") or any(
                pattern in name for pattern in FAST_CHECK_PATTERNS
            ):
                reason = EXPECTED_FAILURES.get(name)
                marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
                yield pytest.param(
                    estimator, check, id=f"{estimator_class.__name__}-{name}", marks=marks
                )


@pytest.mark.parametrize(("estimator", "check"), list(generate_checks()))
def test_estimator_check_passes(estimator, check):
    check(estimator)


def test_cross_validated_pipeline_leaves_no_files(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    frame = make_price_table(400)
    pipeline = make_pipeline(StandardScaler(), TunedRegressor(trials=1, options=OPTIONS))
    assert cross_val_score(pipeline, frame[["size", "lat"]], frame.y, cv=2).min() > 0.6
    assert not list(Path().iterdir())


def test_text_columns_and_labels_are_preserved():
    frame = make_customers(300).assign(id=range(300)).rename_axis("row")
    y = frame.pop("churned").map({"yes": "NA", "no": "na"})
    model = TunedClassifier(trials=1, metric="f1", options=OPTIONS | {"positive": "na"})
    assert model.fit(frame, y).score(frame, y) > 0.8
    assert "city" in model.model_.features and list(model.dropped_) == ["id"]
    assert model.classes_[model.model_.positive] == "na" and model.model_.threshold


@pytest.mark.parametrize("has_dates", [False, True])
def test_no_row_is_held_out(has_dates):
    """Each category has three consecutive rows, and only they determine its target."""
    frame = pd.DataFrame({"kind": np.arange(120) // 3}).astype(str).radd("k")
    if has_dates:
        frame["day"] = pd.date_range("2024-01-01", periods=120)
    y = np.random.default_rng(0).normal(size=40).repeat(3) + np.tile([0, 0.01, 0.02], 40)
    options = {"parameters": NETWORK | {"category_dropout": 0.0, "steps": 200}, "keep": "kind"}
    model = TunedRegressor(trials=1, options=options | {"ensemble": False}).fit(frame, y)
    assert np.abs(model.predict(frame) - y).max() < 0.6
    assert len(model.model_.calibration.conformal.scores) == (24 if has_dates else 120)
