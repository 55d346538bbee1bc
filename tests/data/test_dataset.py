import numpy as np
import pandas as pd
import pytest

from hpsearch import InputError
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from hpsearch.data.splitting import Splitter
from tests.data.support import get_split_targets, load_source
from tests.support import make_customers


def test_reference_digits():
    dataset = load_dataset(DataOptions())
    folds = dataset.folds
    assert (folds.x.shape, folds.n_train, len(dataset.test_y)) == ((500, 784), 400, 4500)
    assert np.bincount(folds.y[400:]).tolist() == [10] * 10
    assert (folds.x.min(), folds.x.max()) == (0, 1)


def test_uninformative_columns_are_dropped_with_the_reason_and_can_be_kept():
    frame, n = make_customers().sort_values("churned"), np.arange(200)
    frame = frame.assign(
        line=n + 1,
        country="Peru",
        blank=np.nan,
        code=[f"C{i:x}" for i in n],
        customer_id=np.random.default_rng(0).permutation(9999)[:200],
        remark=[f"called about bill number {i % 40} again" for i in n],
        hour=n % 24,
    )
    facts = load_source(frame, drop=("Balance",)).facts
    assert facts.features == ["age", "income", "city", "hour"]
    assert facts.dropped == {
        **{"balance": "--drop", "line": "row counter", "country": "constant", "blank": "empty"},
        **{"code": "id", "customer_id": "id", "remark": "free text"},
    }
    facts = load_source(frame, keep=("line",), categorical=("hour",)).facts
    assert dict(zip(facts.features, facts.kinds))["hour"] == "category"
    assert facts.leaks == ["line"]


def test_leaks_are_found_and_good_predictors_are_not():
    frame = make_customers()
    assert load_source(frame).facts.leaks == []
    assert load_source(
        frame.assign(form=frame.churned.map({"yes": "B", "no": "A"}))
    ).facts.leaks == ["form"]
    assert load_source(frame.assign(tax=np.log(frame.income)), "income").facts.leaks == ["tax"]


@pytest.mark.parametrize(
    ("target", "options", "task"),
    [
        ("income", {}, "regression"),
        ("age", {}, "regression"),
        ("stars", {}, "classification"),
        ("stars", {"task": "regression"}, "regression"),
        ("stars", {"metric": "rmse"}, "regression"),
    ],
)
def test_task_is_inferred_from_target_and_options(target, options, task):
    frame = make_customers().assign(stars=lambda frame: frame.age % 5)
    assert load_source(frame, target, **options).facts.task == task


def test_encoders_are_fitted_on_search_rows_only():
    frame = make_customers().assign(number=np.arange(200.0))
    before = load_source(frame, "number", split="time")
    test = frame.number >= 160
    changed = frame.assign(income=frame.income.mask(test, 1e6), city=frame.city.mask(test, "X"))
    assert (
        load_source(changed, "number", split="time").encoding.encoders == before.encoding.encoders
    )
    np.testing.assert_allclose(np.median(before.folds.x[:, :2], axis=0), 0, atol=0.02)


@pytest.mark.parametrize(
    ("split", "folds"), [(None, 5), ("group:shop", 5), ("group:chain", 1), ("time", 1)]
)
def test_cross_validation_is_the_default_where_the_split_allows(split, folds):
    frame = make_customers().assign(shop=np.arange(200) // 5, chain=np.arange(200) % 4)
    assert len(load_source(frame, split=split, folds="auto").folds) == folds


def test_duplicate_rows_stay_in_one_partition():
    frame = make_customers(100).assign(number=np.arange(100.0))
    train, validation, test = get_split_targets(load_source(pd.concat([frame] * 3), "number"))
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 100


def test_rows_duplicated_in_the_test_file_are_excluded_from_the_search():
    frame = make_customers().assign(number=np.arange(200.0))
    train, validation, test = get_split_targets(
        load_source(frame[:160], "number", test=frame[150:])
    )
    assert (train | validation, test) == (set(range(150)), set(range(150, 200)))


def test_a_table_of_few_combinations_is_split_by_row():
    frame = make_customers(600)[["city", "churned"]]
    assert load_source(frame).facts.test_rows == 120


@pytest.mark.parametrize("order", [1, -1])
def test_rows_in_date_order_hold_out_the_latest(order):
    days = pd.date_range("2020-01-01", periods=100).repeat(2)
    frame = make_customers().assign(day=days, number=np.arange(200.0))[::order]
    parts = get_split_targets(load_source(frame, "number"))
    assert parts == (set(range(128)), set(range(128, 160)), set(range(160, 200)))
    assert min(get_split_targets(load_source(frame, "number", split="random"))[2]) < 100
    assert "random" in load_source(frame.sample(frac=1, random_state=0), "number").facts.split


def test_groups_stay_together_and_too_few_groups_raise():
    frame = make_customers().assign(shop=np.arange(200) // 10, number=np.arange(200.0))
    shops = [
        {n // 10 for n in part}
        for part in get_split_targets(load_source(frame, "number", split="group:shop"))
    ]
    assert sum(map(len, shops)) == 20
    with pytest.raises(InputError, match="too few"):
        load_source(frame, "number", split="group:churned")


def test_a_two_row_class_is_trained_on_and_rows_option_limits_the_search():
    frame = make_customers()
    frame.loc[:1, "churned"] = "maybe"
    folds = load_source(frame).folds
    assert 0 in folds.y[: folds.n_train]
    facts = load_source(frame, rows=50).facts
    assert (facts.train_rows, facts.validation_rows, facts.test_rows) == (40, 10, 40)


@pytest.mark.parametrize("seed", range(20))
def test_splits_are_stratified_and_folds_partition_the_rows(seed):
    rng = np.random.default_rng(seed)
    n, k = rng.integers(60, 400), rng.integers(2, 6)
    rows, y = np.arange(n), rng.choice(3, n, p=[0.6, 0.3, 0.1])
    front, _ = Splitter(rows, y, False, rng).split_front(rows, 0.2)
    assert np.abs(np.bincount(y[front], minlength=3) - 0.2 * np.bincount(y)).max() <= 1.2
    folds = Splitter(rows, y, False, rng).create_folds(rows, k)
    assert sorted(np.concatenate([validation for _, validation in folds])) == list(rows)
    assert all(sorted([*train, *validation]) == list(rows) for train, validation in folds)
    assert all(
        train.max() < validation.min()
        for train, validation in Splitter(rows, y, True, rng).create_folds(rows, k)
    )


def test_a_time_split_accepts_a_column_and_requires_one_if_ambiguous():
    frame = make_customers().assign(year=2200 - np.arange(200) // 5, number=np.arange(200.0))
    assert get_split_targets(load_source(frame, "number", split="time:Year"))[2] == set(range(40))
    frame = frame.assign(**{n: pd.to_datetime(frame[n], unit="D") for n in ("age", "income")})
    with pytest.raises(InputError, match="--split time:age"):
        load_source(frame, "number", split="time")


def test_mismatched_test_labels_raise_and_absent_classes_are_reported():
    frame, test = make_customers(), make_customers(seed=1)
    ones = test.assign(churned=(test.churned == "yes").astype(int))
    with pytest.raises(InputError, match="the data has no, yes"):
        load_source(frame, test=ones)
    assert len(load_source(frame.assign(churned=frame.churned == "yes"), test=ones).classes) == 2
    frame.loc[190:, "churned"] = "new"
    assert load_source(frame, split="time").facts.absent_classes == {
        "training": ["new"],
        "test": [],
    }
