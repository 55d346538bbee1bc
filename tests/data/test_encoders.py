import numpy as np
import pandas as pd
import pytest

from hpsearch.data.encoding import DateEncoder, NumberEncoder
from hpsearch.nn.embeddings import InputRole
from tests.data.support import load_source
from tests.support import make_customers


def encode_values(encoder, values):
    out = np.zeros((len(values), len(encoder.inputs)), np.float32)
    encoder.encode_into(np.asarray(values, float), out)
    return out


def test_number_encoder_matches_a_worked_example():
    """The median is 2 and the quartiles are 2 apart, so 10 is z = 4, and 3·4/5 once bounded."""
    encoder = NumberEncoder.fit(np.array([0, 1, 2, 3, 4, np.nan]))
    out = encode_values(encoder, [2, 10, np.nan, -1e90])
    np.testing.assert_allclose(out, [[0, 0], [2.4, 0], [0, 1], [-3, 0]])


@pytest.mark.parametrize("zeros", [0, 900])
def test_a_few_outliers_barely_change_the_scale(zeros):
    values = np.r_[np.zeros(zeros), np.random.default_rng(0).lognormal(size=1000 - zeros)]
    with_outliers = np.r_[values, 1e12, 1e12, -1e15]
    assert NumberEncoder.fit(with_outliers).scale == pytest.approx(
        NumberEncoder.fit(values).scale, rel=0.15
    )


def test_only_recurring_numbers_get_a_code():
    encoder = NumberEncoder.fit(np.r_[np.arange(12).repeat(10) / 10, 7])
    assert encoder.inputs[-1] == (InputRole.VALUE, 13)
    assert encode_values(encoder, [0, 1.1, 0.55, 7, np.nan])[:, -1].tolist() == [1, 12, 0, 0, 0]


def test_placeholder_dates_do_not_flatten_the_trend():
    days = np.arange(19000.0, 19400)
    assert DateEncoder.fit(np.r_[days, -25567, -25567, 2932896]) == DateEncoder.fit(days)


def test_every_label_that_occurs_twice_has_a_distinct_code():
    towns = [f"town {i % 300}" for i in range(2999)] + ["once"]
    dataset = load_source(make_customers(3000).assign(city=towns), test=make_customers(20, seed=1))
    (column,) = dataset.folds.layout.get_columns(InputRole.CATEGORY)
    counts = pd.Series(dataset.folds.x[:, column]).value_counts()
    assert len(counts) == 301 and counts[0] == 1
    assert not dataset.encoding.encode(dataset.test_values, np.arange(20))[:, column].any()
