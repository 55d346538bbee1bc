"""A schema stored by 0.1.0 lacks the newer fields, and must parse data as 0.1.0 did."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.infer.feature import Feature
from hpsearch.data.infer.schema import Schema
from tests.data.support import build_workbook, parse_rows


def parse_with_legacy_schema(kind, rows):
    schema = Schema([Feature("x", kind)], "y", ["x", "y"], True, ".", None)
    return parse_rows(schema, rows if isinstance(rows, str) else {"x": rows})["x"]


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("number", ["$5", "€6", "7 kg", "-200"], [5, 6, np.nan, -200]),
        ("number", pd.Categorical([10, 20]), [10, 20]),
        ("category", ["1.10", "74 bhp", "NA"], ["1.1", "74 bhp", ""]),
        ("category", [2**60 + 1, 2**60 + 2], [str(2**60)] * 2),
        ("category", pd.period_range("2024Q1", periods=2, freq="Q"), ["2024q1", "2024q2"]),
        ("date", ["1970-01-02T06:00:00+06:00", "9999-12-31"], [1, 2_932_896]),
        ("date", pd.to_datetime(["1970-01-02 09:00"]).tz_localize("Asia/Seoul"), [1]),
    ],
)
def test_cells_are_parsed_with_legacy_rules(kind, cells, expected):
    np.testing.assert_array_equal(parse_with_legacy_schema(kind, cells), expected)


def test_legacy_rules_read_a_hidden_sheet_and_keep_a_second_header_row():
    book = build_workbook(shown=[["x"], [1]], hidden=[["x", "y"], ["Response", "Response"], [2, 3]])
    book["hidden"].sheet_state = "hidden"
    book.save("t.xlsx")
    np.testing.assert_array_equal(parse_with_legacy_schema("number", "t.xlsx"), [np.nan, 2])
