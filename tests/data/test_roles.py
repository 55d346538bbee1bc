"""Row weights, the positive class, and the metadata of test rows."""

import numpy as np
import pandas as pd
import pytest

from hpsearch import InputError
from tests.data.support import load_source
from tests.support import make_customers

FRAME = make_customers().assign(w=lambda frame: frame.age / 10)


def test_weights_follow_their_rows_and_are_not_an_input():
    dataset = load_source(FRAME, weight="W", split="time")
    assert dataset.facts.weight == "w" and "w" not in dataset.facts.features
    assert np.allclose(dataset.folds.weights, FRAME.w[:160] / FRAME.w[:160].mean())
    assert dataset.test_weights.tolist() == FRAME.w[160:].tolist()
    test = make_customers(30, seed=1).assign(w=np.arange(30))
    assert load_source(FRAME, weight="w", test=test).test_weights.tolist() == list(range(30))


def test_weights_change_the_fingerprint_and_not_the_split():
    plain, weighted = load_source(FRAME, drop=("w",)).facts, load_source(FRAME, weight="w").facts
    other = load_source(FRAME.assign(w=FRAME.w + 1), weight="w").facts
    assert len({plain.fingerprint, weighted.fingerprint, other.fingerprint}) == 3
    assert plain.split_fingerprint == weighted.split_fingerprint


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.assign(w=FRAME.w.mask(FRAME.index == 4, -1)), {}, '"-1" in row 5'),
        (FRAME.assign(w=FRAME.w.mask(FRAME.index == 4)), {}, "no value in row 5"),
        (FRAME.assign(w="heavy"), {}, '"heavy" in row 1'),
        (FRAME.assign(w=0), {}, "0 in every test row"),
        (FRAME, {"test": make_customers(seed=1)}, 'no column "w", which weights'),
        (FRAME, {"target": "w"}, "is the target"),
    ],
)
def test_invalid_weights_raise(frame, options, message):
    with pytest.raises(InputError, match=message):
        load_source(frame, weight="w", **options)


def test_the_positive_class_defaults_to_the_rarer_class_in_the_search_rows():
    frame = FRAME.assign(churned=["no"] * 70 + ["yes"] * 90 + ["no"] * 40)
    dataset = load_source(frame, split="time")
    assert (dataset.positive, dataset.facts.positive) == (0, "no")
    assert load_source(frame, positive="YES").positive == 1
    assert (
        load_source(frame.assign(churned=frame.churned == "no"), positive="1").facts.positive
        is True
    )
    assert load_source(frame, "city").positive is None
    with pytest.raises(InputError, match='did you mean "yes"'):
        load_source(frame, positive="yess")
    with pytest.raises(InputError, match="two classes"):
        load_source(frame, "income", positive="1")


def test_test_rows_have_line_numbers_groups_and_time_ranks():
    n = np.arange(200)
    frame = make_customers().assign(
        shop=n // 10, day=pd.Timestamp("2020-01-01") - n // 2 * pd.Timedelta("1D")
    )
    frame.to_csv("t.csv", index=False)
    by_time = load_source("t.csv")
    assert by_time.test_lines.tolist() == list(range(2, 42))
    assert by_time.test_order.tolist() == (19 - n[:40] // 2).tolist()
    assert by_time.facts.date_ranges == {
        "training": ["2019-09-24", "2019-11-26"],
        "validation": ["2019-11-27", "2019-12-12"],
        "test": ["2019-12-13", "2020-01-01"],
    }
    by_shop = load_source("t.csv", split="group:shop")
    shops = (by_shop.test_lines - 2) // 10
    assert len(set(zip(shops, by_shop.test_groups))) == len(set(by_shop.test_groups)) == 4
    assert (by_time.test_groups, by_shop.test_order, by_shop.facts.date_ranges) == (None, None, {})
    undated = load_source("t.csv", drop=("day",), test=make_customers(9, seed=1).assign(shop=1))
    assert undated.test_order.tolist() == list(range(9))
    assert undated.test_lines.tolist() == list(range(1, 10))
