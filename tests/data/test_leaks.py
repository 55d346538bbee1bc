"""No information leaks between the search rows and the test rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

import hpsearch
from hpsearch import InputError
from tests.data.support import get_split_targets, load_source
from tests.support import make_customers, read_leaderboard

pytestmark = pytest.mark.slow

DAYS = pd.date_range("2020-01-01", periods=200)


def make_shops(rows=200, seed=0, first_shop=0):
    n = np.arange(rows)
    return make_customers(rows, seed).assign(
        shop=first_shop + n // 10, day=DAYS[:rows], number=n * 1.0
    )


@pytest.mark.parametrize("split", [None, "time", "time:day"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_dropped_date_still_orders_the_rows(split, order):
    dataset = load_source(make_shops()[::order], "number", drop=("day",), split=split)
    assert "day" not in dataset.facts.features
    assert get_split_targets(dataset) == (
        set(range(128)),
        set(range(128, 160)),
        set(range(160, 200)),
    )


def test_a_counter_that_is_not_an_input_can_order_the_rows():
    dataset = load_source(make_shops().assign(step=-np.arange(200)), "number", split="time:step")
    assert dataset.facts.dropped["step"] == "row counter"
    assert get_split_targets(dataset)[2] == set(range(40))


@pytest.mark.parametrize("days", [5, 50])
@pytest.mark.parametrize("order", [1, -1])
def test_rows_sorted_by_shop_and_then_date_hold_out_the_latest(days, order):
    frame = make_customers().assign(day=DAYS[np.arange(200) % days], number=np.arange(200.0))
    test = get_split_targets(load_source(frame[::order], "number"))[2]
    assert test == {n for n in range(200) if n % days >= 0.8 * days}


def test_groups_of_the_test_file_are_excluded_from_the_search():
    frame, test = make_shops(), make_shops(50, seed=1, first_shop=17)
    dataset = load_source(frame, "number", split="group:shop", test=test)
    train, validation, _ = get_split_targets(dataset)
    assert train | validation == set(range(170))
    assert "group of the test set: 30 rows" in dataset.facts.notes[0]
    with pytest.raises(InputError, match='no column "shop", which groups the split'):
        load_source(frame, "number", split="group:shop", test=test.drop(columns="shop"))
    with pytest.raises(InputError, match="in a group that is also in the test set"):
        load_source(frame, "number", split="group:shop", test=make_shops(seed=1))


@pytest.mark.parametrize("options", [{"split": "group:shop"}, {"drop": ("shop", "day")}])
def test_duplicate_rows_in_other_groups_or_days_are_not_trained_on(options):
    frame = make_shops()
    duplicated_rows = np.random.default_rng(0).integers(120, size=200)
    frame = frame.iloc[duplicated_rows].assign(shop=frame.shop.to_numpy(), day=DAYS)
    train, validation, test = get_split_targets(
        load_source(frame, "number", **{"drop": ("day",)} | options)
    )
    assert not (train & validation or train & test or validation & test)
    assert min(map(len, (train, validation, test))) > 15


def perturb_rows(test, rng):
    """Perturb inputs and labels, adding categories and classes that sort first and last."""
    masks = rng.random((4, len(test))) < 0.3
    return test.assign(
        income=(test.income * 1000).mask(masks[0]),
        city=test.city.str.upper().mask(masks[1], "Aachen"),
        day=test.day + pd.Timedelta(days=int(rng.integers(-900, 900))),
        shop=-test.shop,
        churned=test.churned.str.upper().mask(masks[2], rng.choice(["maybe", "zero"])),
        number=test.number.mask(masks[3], 1e4),
    )


@pytest.mark.parametrize("split", [None, "random", "time", "time:age", "group:shop"])
@pytest.mark.parametrize("target", ["churned", "number"])
@pytest.mark.parametrize("folds", [1, 3])
def test_the_test_file_does_not_affect_the_search_inputs(split, target, folds):
    frame, test = make_shops(), make_shops(60, seed=1, first_shop=50)

    def get_search_inputs(test):
        dataset = load_source(frame, target, test=test, split=split, folds=folds)
        fitted = dataset.folds, dataset.encoding, dataset.classes, dataset.positive
        return pickle.dumps(fitted), dataset.schema

    expected = get_search_inputs(test)
    for seed in range(2):
        assert get_search_inputs(perturb_rows(test, np.random.default_rng(seed))) == expected


def test_the_test_file_does_not_affect_the_leaderboard():
    frame, test = make_shops(), make_shops(60, seed=1, first_shop=50)
    for out, rows in (("a", test), ("b", perturb_rows(test, np.random.default_rng(0)))):
        quick = {"trials": 3, "epochs": 3, "workers": 1, "report": False, "quiet": True}
        hpsearch.tune(frame, "churned", test=rows, out=out, **quick)
    assert read_leaderboard("a") == read_leaderboard("b")


def test_a_label_only_in_the_test_file_is_kept_as_a_misclassification():
    test = make_customers(50, seed=1)
    test.loc[:2, "churned"] = ["maybe", "zero", "maybe"]
    dataset = load_source(make_customers(), test=test)
    assert dataset.classes == ["no", "yes"]
    assert dataset.test_y.tolist() == [{"no": 0, "yes": 1}.get(c, 2) for c in test.churned]
    assert dataset.facts.absent_classes == {"training": ["maybe", "zero"], "test": []}


def test_a_trend_is_not_leakage_under_a_time_split_but_a_copy_of_the_target_is():
    days, y = pd.date_range("2023-01-01", periods=200), np.arange(200) / 7
    frame = pd.DataFrame({"day": days, "sent": days + pd.Timedelta(days=2), "twice": 2 * y, "y": y})
    assert load_source(frame, "y").facts.leaks == ["twice"]
    assert load_source(frame, "y", split="random").facts.leaks == ["day", "sent", "twice"]


def test_a_time_split_of_descending_years_tests_on_the_latest():
    years = 2024 - np.arange(200) // 20
    frame = pd.DataFrame({"Year": years, "x": np.arange(200) / 7, "y": years + 0.5})
    assert set(load_source(frame, "y", split="time").test_y) == {2023.5, 2024.5}


def test_three_sorted_dates_per_patient_select_a_time_split():
    days = np.random.default_rng(0).choice(pd.date_range("2023-01-01", periods=900), (100, 3))
    frame = pd.DataFrame({"seen": np.sort(days).ravel(), "y": np.arange(300) / 7})
    assert "by time" in load_source(frame, "y").facts.split
