"""Every variant of a text file must give the same dataset as the clean file."""

import csv
import gzip
import tracemalloc
import warnings

import pandas as pd
import pytest

from hpsearch import InputError
from hpsearch._utils import limits
from hpsearch.data.read import delimited, file_scan
from tests.data.support import (
    CLEAN,
    FRAME,
    HEADER,
    ROWS,
    assert_same_dataset,
    join_lines,
    load_file,
)

EQUIVALENT_FILES = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "aligned": FRAME.to_string(index=False),
    "thousands": FRAME.assign(income=FRAME.income.map("${:,.2f}".format)).to_csv(index=False),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no header": join_lines(*ROWS),
    "title": join_lines("Customers, by city", "", HEADER, *ROWS),
    "padded title": join_lines("Customers,,,,", ",,,,", HEADER, *ROWS),
    "repeated header": join_lines(HEADER, *ROWS[:30], "", "Second half", HEADER, *ROWS[30:]),
    "empty rows": join_lines("", HEADER, *ROWS[:9], "", ",,,,", "  ", *ROWS[9:], ",,,,"),
    "empty columns": join_lines(*(f",{row},," for row in [HEADER, *ROWS])),
    "extra spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "letter case": CLEAN.replace("yes", "YES", 7).replace("Oslo", "oslo", 3),
    "full stops": CLEAN.replace("yes", "yes.", 5),
    "full-width": CLEAN.replace("Oslo", "Ｏｓｌｏ", 2).replace(".5", "．５", 3),
    "row index": FRAME.to_csv(),
    "space before quotes": FRAME.to_csv(index=False, quoting=2).replace(",", ", "),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_text_file_variants_give_the_same_dataset(variant):
    dataset = load_file(EQUIVALENT_FILES[variant])
    assert_same_dataset(dataset)
    assert dataset.classes == ["no", "yes"]
    expects_note = "commas" in variant or variant in (
        "no header",
        "letter case",
        "full stops",
        "full-width",
    )
    assert bool(dataset.facts.notes) == expects_note


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ("", "t.csv", {}, "empty"),
        ("\n\n", "t.csv", {}, "empty"),
        (HEADER, "t.csv", {}, "0 usable rows"),
        (join_lines(HEADER, *ROWS[:5]), "t.csv", {}, "5 usable rows, too few"),
        (CLEAN.replace("yes", "no"), "t.csv", {}, 'only one class, "no"'),
        (CLEAN, "t.csv", {"target": "churn"}, 'did you mean "churned"'),
        (CLEAN, "t.csv", {"target": "9"}, "from 1 to 5"),
        (CLEAN, "t.csv", {"task": "regression"}, "needs numbers"),
        (CLEAN + "1,2\n" * 30, "t.csv", {}, "Too many.*30 rows with the wrong number"),
        (CLEAN.replace("yes", '"yes', 1), "t.csv", {}, "quotation"),
        (CLEAN, "t.xlsx", {}, "not a readable workbook"),
        (CLEAN, "t.parquet", {}, "not a readable Parquet"),
        (CLEAN, "t.npz", {}, "not a readable .npz"),
        (gzip.compress(CLEAN.encode())[:-40], "t.csv.gz", {}, "damaged"),
        (bytes(range(256)) * 9, "t.csv", {}, "does not look like text"),
        (CLEAN.encode() + b"\xe9", "t.csv", {"encoding": "utf-8"}, "--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_invalid_file_error_names_the_cause(content, name, options, message):
    with pytest.raises(InputError, match=message):
        load_file(content, name, **options)


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS", "BYTES"])
def test_size_limits_are_checked_before_parsing(limit, monkeypatch):
    monkeypatch.setattr(limits, f"MAX_{limit}", 4)
    monkeypatch.delattr(delimited, "_parse_block")
    with pytest.raises(InputError, match="the limit is 4"):
        load_file(CLEAN)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "résilié fidèle Besançon état"),
        ("cp1252", "gekündigt treu München Größe"),
        ("cp1252", "yes no Oslo T(°C)"),
        ("cp1252", "£10 £25 Oslo plan"),
        ("cp1250", "Łódź Gdańsk Kraków miasto"),
        ("cp1250", "odešel zůstal Plzeň stav"),
        ("cp1254", "Evet Hayır İstanbul durum"),
        ("cp1251", "ушёл остался Москва статус"),
        ("cp1253", "ναι όχι Αθήνα κατάσταση"),
        ("cp949", "해지 유지 서울특별시 상태"),
        ("cp932", "はい いいえ 東京 状態"),
        ("gb18030", "流失 保留 北京 状态"),
        ("big5", "流失 保留 臺北 狀態"),
    ],
)
def test_legacy_encodings_are_detected_and_reported(encoding, words):
    names = dict(zip(["yes", "no", "Oslo", "churned"], words.split()))
    frame = FRAME.replace(names).rename(columns=names)
    dataset = load_file(frame.to_csv(index=False).encode(encoding))
    assert set(dataset.classes) == {names["yes"], names["no"]}
    assert dataset.facts.target == names["churned"]
    non_ascii = [word for word in names.values() if not word.isascii()]
    assert all(f'"{word}"' in dataset.facts.notes[0] for word in non_ascii)


@pytest.mark.parametrize(
    ("preamble", "name"),
    [
        ("% A remark\n\n@RELATION t\n@attribute y {no,yes}\n@data\n", "ARFF"),
        ("%%MatrixMarket matrix coordinate real general\n", "Matrix Market"),
        ("+1 3:0.5 7:1\n" * 5, "LIBSVM"),
        ("# A remark\n" + "0 3:0.5 7:1\n" * 5, "LIBSVM"),
        ("% A long remark\n" * 300 + "@relation t\n", "ARFF"),
    ],
    ids=lambda text: text[:20],
)
def test_unsupported_text_format_error_names_the_format(preamble, name):
    with pytest.raises(InputError, match=name):
        load_file(preamble + join_lines(*ROWS))


def test_line_breaks_in_cells_and_blank_lines_do_not_count_as_rows(monkeypatch):
    text = FRAME.assign(city=FRAME.city + "\n\nCity").to_csv(index=False) + "\n" * 9
    monkeypatch.setattr(file_scan, "SCAN_BLOCK_SIZE", 50)
    monkeypatch.setattr(limits, "MAX_ROWS", 60)
    assert load_file(text).facts.rows == 60
    monkeypatch.setattr(limits, "MAX_ROWS", 59)
    with pytest.raises(InputError, match="has 60 rows"):
        load_file(text)


def test_huge_cell_in_date_column_uses_bounded_memory_and_preserves_global_state():
    days = pd.date_range("2024-01-01", periods=60).strftime("%m/%d/%Y").tolist()
    text = FRAME.assign(city=[*days[:9], "x" * 1_000_000, *days[10:]]).to_csv(index=False)
    load_file(CLEAN)
    global_state = csv.field_size_limit(), list(warnings.filters)
    tracemalloc.start()
    facts = load_file(text).facts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert facts.kinds[2] == "date" and len(facts.notes[0]) < 200 and peak < 40_000_000
    assert global_state == (csv.field_size_limit(), warnings.filters)
