"""Detection of header rows and data rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from hpsearch.data.read import delimited
from hpsearch.data.read.readers import read_table
from hpsearch.data.read.table import ReadOptions
from tests.data.support import (
    FRAME,
    HEADER,
    ROWS,
    assert_same_dataset,
    build_workbook,
    join_lines,
    load_file,
    parse_rows,
    read_examples,
)


@pytest.mark.parametrize("totals", ["Total,180000,,0,yes", ",180000,TOTAL:,0,yes"])
def test_totals_row_is_dropped_and_reported(totals):
    dataset = load_file(join_lines(HEADER, *ROWS, totals))
    assert_same_dataset(dataset)
    assert "totals in line 62" in dataset.facts.notes[0]


@pytest.mark.parametrize(
    "names", [["2020", "2021", "name", "2022", "y"], ["0", "1", "c", "2", "y"]]
)
def test_evenly_spaced_numbers_are_a_header(names):
    assert load_file(join_lines(",".join(names), *ROWS)).schema.columns == names


@pytest.mark.parametrize("names", ["0,1,2,target", "400.5,402,404.5,protein"])
def test_increasing_numbers_and_a_word_are_a_header(names):
    rows = pd.DataFrame(np.random.default_rng(0).random((30, 4))).to_csv(index=False, header=False)
    dataset = load_file(join_lines(names) + rows)
    assert (dataset.schema.columns, dataset.facts.notes) == (names.split(","), [])


def test_bad_rows_are_counted_with_their_lines_across_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 100)
    monkeypatch.setattr(delimited, "HEAD_LINES", 20)
    two_lines = ROWS[0].replace(FRAME.city[0], f'"{FRAME.city[0]}\n"')
    text = join_lines(HEADER, two_lines, "", *ROWS[1:40], "1,2,Oslo,3", "1,2,Oslo,3,?", *ROWS[40:])
    dataset = load_file(text)
    assert_same_dataset(dataset)
    assert "1 row with the wrong number of fields (line 44)" in dataset.facts.notes[0]
    assert '1 row with no usable "churned" (line 45)' in dataset.facts.notes[1]


@pytest.mark.parametrize("options", [{}, {"header": True}, {"target": "churned"}])
@pytest.mark.parametrize(
    "extra",
    [
        [",,Response,,Response"],
        [",,,,Response"],
        ["years,EUR,,EUR,"],
        ["1/min,EUR,,EUR,"],
        ["Your age?,Your pay?,Where?,Savings?,Did you leave?", "{Q1},{Q2},{Q3},{Q4},{Q5}"],
    ],
)
def test_extra_header_rows_are_skipped(extra, options):
    dataset = load_file(join_lines(HEADER, *extra, *ROWS), **options)
    assert_same_dataset(dataset)
    assert dataset.schema.columns == list(FRAME) and "line 2" in dataset.facts.notes[0]
    assert parse_rows(dataset.schema, "t.csv")["age"].tolist() == FRAME.age.tolist()
    assert_same_dataset(load_dataset(DataOptions(data=pd.read_csv("t.csv"))))


@pytest.mark.parametrize("options", [{}, {"header": True}, {"target": "buys"}])
def test_checkbox_columns_use_names_from_the_first_header_row(options):
    choices, rng = ["car", "bike", "boat", "van"], np.random.default_rng(0)
    selections = [",".join(np.where(rng.random(4) < 0.8, choices, "")) for _ in range(60)]
    rows = [f"{selection},{answer}" for selection, answer in zip(selections, FRAME.churned)]
    dataset = load_file(join_lines("Owns,,,,buys", "car,bike,boat,van,Response", *rows), **options)
    assert (dataset.facts.rows, dataset.facts.target, dataset.classes) == (
        60,
        "buys",
        ["no", "yes"],
    )
    assert len(parse_rows(dataset.schema, "t.csv")["Owns"]) == 60


@pytest.mark.parametrize("first", ["unknown,,Atlantis,,yes", "30,,Atlantis,,maybe"])
def test_atypical_first_data_row_is_not_a_subheading(first):
    assert load_file(join_lines(HEADER, first, *ROWS)).schema.subheadings == {}


def test_first_rows_of_a_sorted_text_table_are_not_a_header():
    states = np.repeat([f"state {letter}" for letter in "abcdefghijklmnopqrst"], 2)
    assert (
        read_examples(pd.DataFrame({"code": np.char.upper(states), "y": states})).data_row_count
        == 40
    )


@pytest.mark.parametrize("above", ["Customers,North,,,", "Person,,Account,,"])
def test_title_rows_above_the_header_are_skipped(above):
    assert load_file(join_lines(above, HEADER, *ROWS)).schema.columns == list(FRAME)


def test_empty_rows_keep_their_index_at_prediction():
    schema = read_examples(FRAME).schema
    rows = [",,,,", ROWS[0], "", ",,,,", ROWS[1], ",,,,"]
    ages = [np.nan, FRAME.age[0], np.nan, FRAME.age[1], np.nan]
    Path("t.csv").write_text(join_lines(HEADER, *rows, "", ""))
    Path("bare.csv").write_text(join_lines(*rows))
    build_workbook(rows=[list(FRAME), [], FRAME.iloc[0].tolist(), [], FRAME.iloc[1].tolist()]).save(
        "t.xlsx"
    )
    np.testing.assert_array_equal(parse_rows(schema, "t.csv")["age"], ages)
    np.testing.assert_array_equal(parse_rows(schema, "bare.csv")["age"], ages)
    np.testing.assert_array_equal(parse_rows(schema, "t.xlsx")["age"], ages[:4])
    one_column = read_examples(FRAME[["age", "churned"]]).schema
    Path("t.csv").write_text('age\n30\n\n""\n40\n\n')
    np.testing.assert_array_equal(parse_rows(one_column, "t.csv")["age"], [30, np.nan, np.nan, 40])


def test_source_text_of_cells_is_preserved():
    Path("t.csv").write_text("id,n\n007,1.50\nNA,\n a b ,1e3\n")
    build_workbook(rows=[["id", "n"], ["007", 1.234], ["1.2340", 5]]).save("t.xlsx")
    frame = pd.DataFrame({"id": [2**60 + 1, 7], "n": [0.1, np.nan]}).astype({"n": "float64"})
    for source, ids, numbers in [
        ("t.csv", ["007", "NA", " a b "], ["1.50", "", "1e3"]),
        ("t.xlsx", ["007", "1.2340"], ["1.234", "5"]),
        (frame, [str(2**60 + 1), "7"], ["0.1", ""]),
    ]:
        table = read_table(source, ReadOptions(header=True))
        assert (table.columns["id"].to_source_texts(), table.columns["n"].to_source_texts()) == (
            ids,
            numbers,
        )
