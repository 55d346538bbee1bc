"""Parsing of numbers, units, dates and labels."""

import datetime

import numpy as np
import pandas as pd
import pytest

from hpsearch import InputError
from hpsearch.data.read.cell_parsing import parse_number
from tests.data.support import (
    FRAME,
    assert_same_dataset,
    build_workbook,
    get_column,
    load_file,
    load_source,
    parse_rows,
    read_examples,
)
from tests.support import make_customers


def test_dropped_column_does_not_affect_the_decimal_mark():
    integers = FRAME.drop(columns="balance").assign(income=FRAME.age * 100)
    text = integers.assign(income=integers.income.map("{:,}".format), picks="1,2").to_csv(
        index=False
    )
    assert_same_dataset(load_file(text, target="churned", drop=("picks",)), integers)


@pytest.mark.parametrize("template", ["%b-%y", "%m/%Y", "%Y-%m"])
def test_month_formats(template):
    months = pd.date_range("2001-01-01", periods=60, freq="MS")
    dataset = load_file(FRAME.assign(city=months.strftime(template)).to_csv(index=False))
    assert_same_dataset(dataset, FRAME.assign(city=months))


def test_seasons_are_not_dates():
    seasons = [f"20{n}-{n + 1}" for n in 15 + np.arange(60) % 5]
    assert load_file(FRAME.assign(city=seasons).to_csv(index=False)).facts.kinds[2] == "category"


def test_column_with_missing_values_and_invalid_cells_stays_numeric():
    messy = FRAME.astype({"income": object})
    messy.loc[:4, "income"] = ["NA", "?", " n/a ", "unknown", "inf"]
    dataset = load_file(messy.to_csv(index=False))
    assert_same_dataset(dataset, FRAME.assign(income=FRAME.income.where(FRAME.index > 4)))
    assert '"unknown" in line 5' in dataset.facts.notes[0]


@pytest.mark.parametrize(
    "template",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%y-%m-%d"],
)
def test_date_formats(template):
    days = pd.date_range("2023-12-01", periods=60, freq="3D")
    dataset = load_file(FRAME.assign(city=days.strftime(template)).to_csv(index=False))
    assert_same_dataset(dataset, FRAME.assign(city=days))


def test_ambiguous_dates_and_numbers_need_an_option():
    days = pd.date_range("2020-01-01", periods=60, freq="MS")
    text = FRAME.assign(city=days.strftime("%d/%m/%Y")).to_csv(index=False)
    with pytest.raises(InputError, match=r'"city".*01/02/2020.*--dates'):
        load_file(text)
    assert_same_dataset(load_file(text, dates="day-first"), FRAME.assign(city=days))
    integers = FRAME.drop(columns="balance").assign(income=FRAME.age * 100)
    text = integers.assign(income=integers.income.map("{:,}".format)).to_csv(index=False, sep=";")
    with pytest.raises(InputError, match="--decimal"):
        load_file(text)
    assert_same_dataset(load_file(text, decimal="."), integers)


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("1.234,5", ".", 1234.5),
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1 234,5 €", ",", 1234.5),
        ("(12.5)", ".", -12.5),
        ("−3e2", ".", -300),
        ("45%", ".", 45),
    ],
)
def test_number_formats(text, decimal, value):
    assert parse_number(text, decimal) == value


@pytest.mark.parametrize(
    "template",
    [
        *("{:.2f} bhp", "{:.2f}kg", "{:,.2f} zł", "{:.2f} km/h", "{:.2f} m²", "{:.2f} °C"),
        *("US${:,.2f}", "A$ {:.2f}", "₺{:.2f}", "Rs. {:.2f}", "PLN {:.2f}", "{:.2f}円"),
        *("{:.2f} sq. ft.", "€{:.2f}/month", "{:.2f} l/100km", "{:.2f}k", "{:.2f} (kg)"),
        *("{:.2f}/10", "{:.2f} out of 5 stars", "{:.2f} m s-1", "{:.2f} x10^9/L", "S/ {:.2f}"),
    ],
)
def test_common_unit_is_stripped_from_features_and_target(template):
    formatted = FRAME.assign(income=FRAME.income.map(template.format))
    loaded = read_examples(formatted)
    assert get_column(loaded, "income").tolist() == FRAME.income.tolist() and not loaded.notes
    assert read_examples(formatted, target="income").target.y.tolist() == FRAME.income.tolist()
    rows = [formatted.iloc[0].to_dict(), FRAME.iloc[1].to_dict()]
    assert [parse_rows(loaded.schema, row)["income"][0] for row in rows] == FRAME.income[
        :2
    ].tolist()


@pytest.mark.parametrize("loss", ["(US${:,.2f})", "-US${:.2f}", "US$-{:.2f}", "US$ ({:.2f})"])
def test_negative_currency_amounts(loss):
    formatted = [f"US${v:.2f}" if v >= 0 else loss.format(-v) for v in FRAME.balance]
    assert read_examples(FRAME.assign(y=formatted)).target.y.tolist() == FRAME.balance.tolist()


def test_units_with_decimal_commas_and_plurals():
    frame = FRAME[["age", "income", "churned"]]
    formatted = frame.assign(
        age=[f"{age} Year" if age % 2 else f"{age} years" for age in frame.age],
        income=[
            f"{v:.3f} kg".replace(".", ",") if v > 3000 else f"{v} kg".replace(".", ",")
            for v in frame.income
        ],
    )
    assert_same_dataset(load_file(formatted.to_csv(index=False, sep=";")), frame)


@pytest.mark.parametrize(
    ("common", "other"), [("{} kg", "{} g"), ("${}", "€{}"), ("{}k", "{}"), ("{} MW", "{} mW")]
)
def test_values_in_a_minority_unit_become_missing(common, other):
    formatted = [(other if i < 9 else common).format(v) for i, v in enumerate(FRAME.income)]
    loaded = read_examples(FRAME.assign(income=formatted))
    np.testing.assert_array_equal(get_column(loaded, "income"), FRAME.income.mask(FRAME.index < 9))
    assert formatted[0] in loaded.notes[0]


def test_column_with_mixed_units_is_reported():
    mixed = FRAME.assign(
        income=[f"{v} {['kg', 'g', 'lb'][i % 3]}" for i, v in enumerate(FRAME.income)]
    )
    assert read_examples(mixed).dropped["income"].startswith("mixed units")
    with pytest.raises(InputError, match="mixes units"):
        read_examples(mixed, target="income")


@pytest.mark.parametrize(
    "levels",
    [["Q1", "Q2"], ["SKU 12", "SKU 13"], ["1st", "2nd"], ["v1.2", "v1.3"], ["5'9\"", "6'1\""]],
)
def test_codes_with_digits_stay_categories(levels):
    assert read_examples(FRAME.assign(city=levels * 30)).schema.features[2].kind == "category"


def test_durations_are_numbers():
    hours = FRAME.age * 0.75
    durations = pd.to_timedelta(hours, unit="h")
    texts = [f"{int(h)}:{int(h % 1 * 60):02}:00" for h in hours]
    for cells in (durations.astype(str), texts):
        loaded = read_examples(FRAME.assign(age=cells))
        assert get_column(loaded, "age").tolist() == hours.tolist()
    assert parse_rows(loaded.schema, FRAME.assign(age=durations))["age"].tolist() == hours.tolist()
    short = [datetime.timedelta(minutes=int(age)) for age in FRAME.age]
    build_workbook(rows=[["took", "y"], *zip(short, FRAME.churned)]).save("t.xlsx")
    np.testing.assert_allclose(get_column(read_examples("t.xlsx"), "took"), FRAME.age / 60)


DAYS = pd.date_range("2023-01-01", periods=60)
SECONDS = DAYS.as_unit("s").astype("int64")


@pytest.mark.parametrize("name", ["Date", "t"])
@pytest.mark.parametrize(
    "numbers", [SECONDS // 86_400 + 25_569, SECONDS, SECONDS * 1000, SECONDS * 10**9]
)
def test_dates_stored_as_numbers(name, numbers):
    frame, dated = (FRAME.assign(city=v).rename(columns={"city": name}) for v in (numbers, DAYS))
    for dataset in (load_source(frame), load_file(frame.to_csv(index=False))):
        assert_same_dataset(dataset, dated)
        assert "by time" in dataset.facts.split
    for rows in (frame, dated, dated.astype(str)):
        assert parse_rows(dataset.schema, rows)[name].tolist() == (SECONDS / 86_400).tolist()


@pytest.mark.parametrize("step", [3, 7, 14])
def test_evenly_spaced_serial_dates_are_detected_under_any_name(step):
    assert "by time" in load_source(FRAME.assign(joined=45_000 + step * np.arange(60))).facts.split


def test_numbers_in_the_range_of_dates_stay_numeric():
    frame = FRAME.assign(
        salary=np.sort(38_000 + FRAME.income.round()),
        revenue=FRAME.income * 1e5 + 1e9,
        order_no=SECONDS,
    )
    facts = load_source(frame).facts
    assert "date" not in facts.kinds and "random" in facts.split


@pytest.mark.parametrize("name", ["sales_to_date", "Rent per month", "day_sales", "time_ms"])
def test_sorted_amount_with_a_time_word_in_its_name_is_not_a_date(name):
    facts = load_source(FRAME.assign(**{name: np.sort(30_000 + 3 * FRAME.income.round())})).facts
    assert "date" not in facts.kinds and "random" in facts.split


def test_sorted_postcodes_are_not_dates():
    assert "random" in load_source(FRAME.assign(zip=43_001 + FRAME.index // 2)).facts.split


@pytest.mark.parametrize("as_text", [False, True])
def test_zoned_timestamps_use_local_time(as_text):
    naive = pd.Series(pd.date_range("2024-03-01 09:00", periods=60, freq="24h"))
    zoned = naive.dt.tz_localize("America/New_York")  # spans the start of daylight saving time

    def build_frame(times):
        return FRAME.assign(city=times.astype(str) if as_text else times)

    expected = get_column(read_examples(build_frame(naive)), "city").tolist()
    schema = read_examples(build_frame(zoned)).schema
    assert parse_rows(schema, build_frame(naive))["city"].tolist() == expected
    assert parse_rows(schema, build_frame(zoned))["city"].tolist() == expected
    assert (
        parse_rows(schema, build_frame(zoned.dt.tz_convert("UTC")))["city"][20:].tolist()
        == expected[20:]
    )
    assert (
        parse_rows(read_examples(build_frame(naive)).schema, build_frame(zoned))["city"].tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("Z", 0), (" UTC", 0), ("+0530", 5.5), (" -08", -8), (" GMT+1", 1), (" CET", None)],
)
def test_time_zone_formats(zone, hours):
    loaded = read_examples(FRAME.assign(city=DAYS.strftime("%Y-%m-%d 06:00" + zone)))
    assert get_column(loaded, "city").tolist() == (SECONDS / 86_400 + 0.25).tolist()
    assert loaded.schema.features[2].utc_offsets == (() if hours is None else (hours,))


def test_a_long_tail_does_not_make_common_values_an_id():
    shops = [f"s{i % 4}" if i % 5 < 2 else f"s{1000 + i}" for i in range(200)]
    assert "shop" in load_source(make_customers().assign(shop=shops)).facts.features


def test_section_numbers_stay_distinct():
    sections = ["1.1", "1.10", "1.9", "2.1"] * 15
    loaded = read_examples(FRAME.assign(city=sections, y=sections))
    assert loaded.target.classes == sorted(set(sections))
    assert get_column(loaded, "city").tolist() == sections
    assert parse_rows(loaded.schema, FRAME[:1].assign(city="1.10"))["city"] == ["1.10"]
    versions = ["3.1", "3.10", "3.2"] * 20
    assert get_column(read_examples(FRAME.assign(city=versions)), "city").tolist() == versions
    codes = ["2.5", "2.50", "2.7"] * 20
    assert len(read_examples(FRAME.assign(y=codes), task="classification").target.classes) == 3
    prices = read_examples(FRAME.assign(city=["1.1", "1.10", "1.9", "2.50"] * 15))
    assert get_column(prices, "city")[:4].tolist() == [1.1, 1.1, 1.9, 2.5]


def test_merged_spellings_are_reported():
    loaded = read_examples(FRAME.assign(city=["A", "07", "7", "7"] * 15))
    assert loaded.notes == ['Read as one value in "city": "7" = "07".']
