"""Sentinels and text markers for missing values, and valid values that resemble them."""

import numpy as np
import pandas as pd
import pytest

from hpsearch import InputError
from tests.data.support import get_column, parse_rows, read_examples
from tests.support import make_customers

FRAME = make_customers()[["age", "income", "churned"]].assign(y=lambda frame: frame.income / 100)
EVERY_TENTH = FRAME.index % 10 == 0


@pytest.mark.parametrize(
    ("valid", "sentinels"),
    [
        (FRAME.income, [-200]),
        (FRAME.income, [999_999]),
        (FRAME.age, [-1]),
        (FRAME.age - 18, [-1]),
        (FRAME.age, [997, 998, 999]),
        (FRAME.age, [-999, 9999]),
        (FRAME.age, [365_243]),
        (FRAME.age % 5 + 1, [-9, 99]),
        (FRAME.age % 5 + 1, [-99, 99]),
        (FRAME.income / 100 - 30, [-999.9]),
    ],
)
def test_a_sentinel_is_missing_in_an_input_and_raises_in_the_target(valid, sentinels):
    with_sentinels = valid.astype(float).mask(EVERY_TENTH, np.resize(np.repeat(sentinels, 10), 200))
    loaded = read_examples(FRAME.assign(age=with_sentinels))
    np.testing.assert_array_equal(get_column(loaded, "age"), valid.mask(EVERY_TENTH))
    assert all(f'{sentinel} in "age"' in "".join(loaded.notes) for sentinel in sentinels)
    assert np.isnan(
        parse_rows(loaded.schema, {"age": sentinels[0], "income": 1, "churned": "no"})["age"]
    )
    assert (
        get_column(
            read_examples(FRAME.assign(age=with_sentinels), not_missing=tuple(map(str, sentinels))),
            "age",
        ).tolist()
        == with_sentinels.tolist()
    )

    frame, texts = FRAME.assign(y=with_sentinels), tuple(map(str, sentinels))
    with pytest.raises(InputError, match=f"--missing {sentinels[0]}.*--not-missing {sentinels[0]}"):
        read_examples(frame)
    assert read_examples(frame, missing=texts).data_row_count == 180
    assert read_examples(frame, not_missing=texts).data_row_count == 200


@pytest.mark.parametrize(
    "valid",
    [
        FRAME.income.mask(EVERY_TENTH, 0),
        FRAME.age.clip(upper=70),
        (FRAME.age * 2).clip(upper=99),
        (FRAME.income - 3000).round().clip(lower=-999),
        FRAME.age % 4 - 1,
        np.resize([4.99, 9.99, 14.99, 19.99, 99.99], 200),
        np.r_[-139, -73, -26, range(197)] * 1.0,
        np.where(
            EVERY_TENTH, 99_999, np.resize([0] * 9 + [*range(900, 8000, 700), 14_000, 25_000], 200)
        ),
        np.exp(FRAME.income / 450).round().mask(EVERY_TENTH, 99_999),
    ],
)
def test_zeros_clipped_values_and_heavy_tails_are_valid(valid):
    loaded = read_examples(FRAME.assign(age=valid, y=valid))
    assert (loaded.data_row_count, loaded.notes) == (200, [])


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_distributions_produce_no_notes(seed):
    rng = np.random.default_rng(seed)
    draws = [
        rng.normal(0, 30, 300),
        rng.lognormal(3, 1.5, 300),
        rng.poisson(2, 300),
        rng.standard_t(3, 300) * 9,
    ]
    for y in draws:
        assert (
            read_examples(pd.DataFrame({"a": y.round(), "b": rng.random(300), "y": y})).notes == []
        )


def test_a_sentinel_is_found_in_a_long_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((70_000, 2)), columns=["a", "y"])
    frame.loc[[1, 2, 4], "a"] = -999
    assert np.isnan(get_column(read_examples(frame), "a")).sum() == 3


def test_a_float32_sentinel_is_reported_in_its_shortest_form():
    frame = FRAME.assign(age=FRAME.age.mask(EVERY_TENTH, -999.9).astype("float32"))
    assert "pass --not-missing -999.9." in read_examples(frame).notes[0]
    assert read_examples(frame, not_missing=("-999.9",)).notes == []


def test_a_target_outlier_is_reported_and_excluded():
    frame = FRAME.assign(y=FRAME.y.mask(FRAME.index == 7, 31_415))
    loaded = read_examples(frame)
    assert loaded.target.y.tolist() == FRAME.y.drop(7).tolist()
    assert 'row 8, where "y" is 31415' in loaded.notes[0]
    assert read_examples(frame, not_missing=("31415",)).data_row_count == 200


def test_a_target_outlier_in_the_test_file_is_reported_and_scored():
    test = FRAME.assign(y=FRAME.y.mask(FRAME.index == 7, 31_415))
    loaded = read_examples(FRAME, test=test)
    assert loaded.target.y[200:].tolist() == test.y.tolist()
    assert 'row 8, where "y" is 31415' in loaded.notes[0]
    assert read_examples(FRAME, test=test, missing=("31415",)).target.y.max() == FRAME.y.max()


@pytest.mark.parametrize("placeholder", ["9999-12-31", "1900-01-01", "1970-01-01", "0001-01-01"])
def test_placeholder_dates_are_missing(placeholder):
    days = pd.Series(pd.date_range("2023-01-01", periods=200).strftime("%Y-%m-%d"))
    loaded = read_examples(FRAME.assign(age=days.mask(EVERY_TENTH, placeholder)))
    np.testing.assert_array_equal(
        get_column(loaded, "age"),
        get_column(read_examples(FRAME.assign(age=days.mask(EVERY_TENTH))), "age"),
    )
    assert len(loaded.notes) == 1 and placeholder in loaded.notes[0] and loaded.time_column


def test_one_early_birth_date_is_valid():
    born = pd.date_range("1970-01-01", periods=200, freq="45D").strftime("%Y-%m-%d")
    assert read_examples(FRAME.assign(age=["1931-05-06", *born[1:]])).notes == []


def test_any_number_of_unlabelled_rows_are_excluded_and_their_cells_quoted():
    loaded = read_examples(FRAME.assign(y=FRAME.churned.mask(FRAME.index % 4 > 0, "")))
    assert loaded.data_row_count == 50 and "150 rows" in loaded.notes[0]
    with pytest.raises(InputError, match='10 usable rows with a value in "y"'):
        read_examples(FRAME.assign(y=FRAME.y.where(FRAME.index < 10)))
    assert (
        '"<1.5"'
        in read_examples(FRAME.assign(y=FRAME.y.astype(str).mask(EVERY_TENTH, "<1.5"))).notes[0]
    )
    censored = FRAME.assign(y=FRAME.y.astype(str).mask(FRAME.index < 60, "ND"))
    with pytest.raises(InputError, match=r'"ND".*--missing'):
        read_examples(censored)
    assert read_examples(censored, missing=("nd",)).data_row_count == 140


def test_missing_value_options_apply_to_test_rows_and_new_rows():
    regions = np.resize(["NA", "EU", "unknown", "APAC"], 200)
    frame = FRAME.assign(age=FRAME.age.mask(EVERY_TENTH, 0), churned=regions, y=regions)
    assert '"NA"; --not-missing NA' in read_examples(frame).notes[0]
    loaded = read_examples(
        frame[:100], test=frame[100:], missing=("0", "Unknown"), not_missing=("NA",)
    )
    assert loaded.target.classes == ["APAC", "EU", "NA"] and len(loaded.target.y) == 150
    assert set(get_column(loaded, "churned")[75:]) == {"apac", "eu", "na"}
    assert 0 not in get_column(loaded, "age")
    new = parse_rows(loaded.schema, frame[:4])
    assert new["churned"].tolist() == ["na", "eu", "", "apac"] and np.isnan(new["age"][0])
    with pytest.raises(InputError, match="both"):
        read_examples(frame, missing=("NA",), not_missing=("na",))


def test_a_target_sentinel_in_the_test_file_raises():
    with pytest.raises(InputError, match=r"the test data is -200 in 10 rows"):
        read_examples(FRAME[:100], test=FRAME.assign(y=FRAME.y.mask(EVERY_TENTH, -200))[100:])
