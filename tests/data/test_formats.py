"""Sources with typed columns: workbooks, Parquet, DataFrames and arrays."""

import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse

from hpsearch import InputError
from hpsearch._utils import limits
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from tests.data.support import (
    CLEAN,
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


def test_frames_with_a_date_index_compact_dates_bytes_or_numbered_columns():
    days = pd.date_range("2024-01-01", periods=60)
    dated = pd.concat([pd.Series(days, name="day"), FRAME], axis=1)
    for frame in (
        FRAME.set_index(days),
        dated.assign(day=days.strftime("%Y%m%d").astype(int)),
        dated.assign(city=FRAME.city.map(str.encode), age=FRAME.age.astype(object)),
    ):
        assert_same_dataset(load_dataset(DataOptions(data=frame)), dated)
    numbered = FRAME.set_axis(range(5), axis=1)
    assert_same_dataset(load_dataset(DataOptions(data=numbered, target="4")))


def test_gzip_parquet_and_a_workbook_with_a_cover_and_a_title():
    assert_same_dataset(load_file(gzip.compress(CLEAN.encode()), "t.CSV.GZ"))
    assert_same_dataset(load_file(FRAME.to_parquet(), "t.parquet"))
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet("rows")
    for row in [["Customers"], [], list(FRAME), *FRAME.to_numpy().tolist()]:
        sheet.append(row)
    book.save(file)
    assert_same_dataset(load_file(file.getvalue(), "t.xlsx"))


def test_arrays_npz_and_idx_with_its_test_pair():
    rng = np.random.default_rng(0)
    images, labels = (
        rng.integers(256, size=(90, 4, 4), dtype=np.uint8),
        np.arange(90, dtype="u1") % 3,
    )
    np.savez("t.npz", x=images, y=labels)
    assert_same_dataset(load_dataset(DataOptions(data="t.npz")), (images, labels))
    Path("idx").mkdir()
    for part, rows in (("train", slice(60)), ("t10k", slice(60, 90))):
        for kind, array in (("images-idx3", images[rows]), ("labels-idx1", labels[rows])):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            Path(f"idx/{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(head + array.tobytes()))
    dataset = load_dataset(DataOptions(data="idx"))
    np.testing.assert_array_equal(dataset.test_values[0], images[60:].reshape(30, 16))
    assert dataset.folds.x.shape == (60, 16) and dataset.folds.x.max() == 1


def test_an_npz_with_pickled_objects_is_not_unpickled():
    np.savez("t.npz", x=np.array([[{}]], object), y=[1])
    with pytest.raises(InputError, match="Object arrays"):
        load_dataset(DataOptions(data="t.npz"))


def test_idx_directory_ignores_macos_metadata_files():
    Path("idx").mkdir()
    images = np.random.default_rng(0).integers(256, size=(30, 4, 4), dtype=np.uint8)
    for kind, array in (("images-idx3", images), ("labels-idx1", np.arange(30, dtype="u1") % 2)):
        head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        Path(f"idx/train-{kind}-ubyte").write_bytes(head + array.tobytes())
        Path(f"idx/._train-{kind}-ubyte").write_bytes(b"Mac OS X")
    assert read_examples("idx").data_row_count == 30


def test_hidden_sheet_is_read_only_when_named():
    book = build_workbook(lookup=make_customers(90), rows=FRAME)
    book["lookup"].sheet_state = "hidden"
    book.save("t.xlsx")
    assert (
        read_examples("t.xlsx").data_row_count,
        read_examples("t.xlsx", sheet="lookup").data_row_count,
    ) == (
        60,
        90,
    )


@pytest.mark.parametrize("sheet", ["notes", "rows"])
@pytest.mark.parametrize("cell", ["XFD1048576", "B900000", "ZZ3"])
def test_isolated_cell_is_ignored(sheet, cell):
    book = build_workbook(notes=[["Read me"]], rows=FRAME)
    book[sheet][cell] = "oops"
    book.save("t.xlsx")
    dataset = load_source("t.xlsx", None)
    assert_same_dataset(dataset)
    assert (cell in "".join(dataset.facts.notes)) == (sheet == "rows")


def test_merged_cells_and_formulas_with_no_saved_value():
    book = build_workbook(
        rows=[
            ["Customers"],
            [*FRAME, "twice"],
            *([*row, "=2*A3"] for row in FRAME.to_numpy().tolist()),
        ]
    )
    book["rows"].merge_cells("A1:F1")
    book.save("t.xlsx")
    dataset = load_source("t.xlsx")
    assert_same_dataset(dataset)
    assert "formulas with no saved value" in dataset.facts.dropped["twice"]
    with pytest.raises(InputError, match=r'"twice".*formulas with no saved value'):
        load_source("t.xlsx", "twice")


def test_directory_of_parquet_parts():
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    Path("parts/._part.0.parquet").write_bytes(b"Mac OS X")
    for part in range(12):
        FRAME[5 * part : 5 * part + 5].to_parquet(f"parts/part.{part}.parquet", index=False)
    assert_same_dataset(load_source("parts"))
    assert parse_rows(read_examples(FRAME).schema, "parts")["age"].tolist() == FRAME.age.tolist()
    FRAME.to_parquet("by_city.parquet", partition_cols=["city"], index=False)
    loaded = read_examples("by_city.parquet")
    rows = zip(get_column(loaded, "city"), get_column(loaded, "income"))
    assert sorted(rows) == sorted(zip(FRAME.city.str.lower(), FRAME.income))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False},
        {"use_dictionary": False, "column_encoding": {"city": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_parquet_file_above_the_unpacked_size_limit_is_rejected(options, monkeypatch):
    FRAME.assign(city="x" * 10_000).to_parquet("t.parquet", **options)
    monkeypatch.setattr(limits, "MAX_BYTES", 500_000)
    with pytest.raises(InputError, match="bytes or more unpacked"):
        load_source("t.parquet")


def test_int96_timestamps_do_not_overflow():
    years = np.array([f"{1500 + 15 * i}-01-01" for i in range(60)], "datetime64[us]")
    cells = pa.table({"day": years, "y": FRAME.churned})
    pa.parquet.write_table(
        cells, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert (
        get_column(read_examples("t.parquet"), "day").tolist()
        == years.astype("datetime64[D]").astype(int).tolist()
    )


@pytest.mark.parametrize("saved", [False, True])
def test_declared_types(saved):
    months = pd.period_range("2001Q1", periods=60, freq="Q")
    frame = FRAME.assign(
        postcode=pd.Categorical(10_000 + FRAME.age % 7),
        shop=2**60 + FRAME.age % 5,
        owner=(2**61 + FRAME.age % 3).astype("Int64").mask(FRAME.index < 9),
        quarter=months,
        wait=pd.to_timedelta(FRAME.age, unit="min"),
        grade=pd.Categorical(FRAME.age % 25 / 2),
    )
    frame.to_parquet("t.parquet")
    loaded = read_examples("t.parquet" if saved else frame)
    assert loaded.target.task == "classification"
    assert set(get_column(loaded, "postcode")) == set(map(str, frame.postcode))
    assert get_column(loaded, "shop").tolist() == list(map(str, frame.shop))
    assert len(set(get_column(loaded, "owner"))) == 4
    assert (
        get_column(loaded, "quarter").tolist()
        == (months.start_time - pd.Timestamp(0)).days.tolist()
    )
    assert get_column(loaded, "wait").tolist() == (60 * FRAME.age).tolist()
    assert read_examples((FRAME, frame.grade)).target.task == "classification"


def test_sparse_matrix_is_read_from_memory_but_rejected_in_npz():
    x, y = FRAME[["age", "income"]].to_numpy(), FRAME.churned.to_numpy()
    assert_same_dataset(load_source((scipy.sparse.csr_matrix(x), y), None), (x, y))
    with pytest.raises(InputError, match="sparse matrix"):
        load_source((scipy.sparse.csr_matrix((60, 10**6)), y), None)
    scipy.sparse.save_npz("t.npz", scipy.sparse.csr_matrix(x))
    with pytest.raises(InputError, match="sparse matrix"):
        load_source("t.npz", None)


def test_dict_record_is_parsed_like_a_dataframe_row():
    frame = FRAME.assign(
        day=pd.date_range("2024-01-01", periods=60, tz="Asia/Seoul"),
        member=FRAME.age > 40,
        shop=2**60 + FRAME.age % 5,
    )
    frame.loc[1, ["income", "city"]] = None
    schema = read_examples(frame, target="churned").schema
    expected = parse_rows(schema, frame)
    for i, record in enumerate(frame[:3].to_dict("records")):
        for name, values in parse_rows(schema, record).items():
            np.testing.assert_array_equal(values, expected[name][i : i + 1])


def test_parquet_parts_with_different_columns_are_rejected():
    Path("contest").mkdir()
    FRAME.to_parquet("contest/train.parquet")
    FRAME.drop(columns="churned").to_parquet("contest/test.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_examples("contest")
