"""Helpers that load a DataFrame or a file's content as a search does."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import openpyxl

from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from hpsearch.data.infer.examples import load_examples
from hpsearch.data.infer.feature import Feature
from hpsearch.data.infer.schema import Schema
from hpsearch.data.read.columns import Labels
from hpsearch.data.read.readers import read_parts
from hpsearch.data.read.table import ReadOptions
from tests.support import make_customers

FRAME = make_customers(60)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def join_lines(*rows):
    return "\n".join(rows) + "\n"


def build_workbook(**sheets):
    """Build a workbook. Each sheet is a DataFrame or a list of rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows if isinstance(rows, list) else [list(rows), *rows.to_numpy().tolist()]:
            sheet.append(row)
    return book


def load_file(content, name="t.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(DataOptions(data=name, **options))


def assert_same_dataset(dataset, frame=FRAME):
    expected = load_dataset(DataOptions(data=frame))
    assert dataset.facts.fingerprint == expected.facts.fingerprint
    assert dataset.facts.kinds == expected.facts.kinds


def read_examples(data, **options):
    return load_examples(DataOptions(data=data, **options))


def get_column(loaded, name):
    """Return the parsed numbers or label keys of the feature `name`."""
    return _to_array(
        loaded.values[[feature.name for feature in loaded.schema.features].index(name)]
    )


def parse_rows(schema, rows):
    """Parse `rows` into arrays by feature name, after a JSON round trip of `schema`."""
    stored = json.loads(json.dumps(asdict(schema)))
    schema = Schema(**stored | {"features": [Feature(**entry) for entry in stored["features"]]})
    tables = read_parts(rows, schema.configure_read_options(ReadOptions()))
    parts = [
        map(_to_array, schema.parse_features(schema.align_table(table), ReadOptions()))
        for table in tables
    ]
    return {f.name: np.concatenate(values) for f, values in zip(schema.features, zip(*parts))}


def _to_array(values):
    return np.array(values.keys)[values.codes] if isinstance(values, Labels) else values


def load_source(frame, target="churned", **options):
    return load_dataset(DataOptions(data=frame, target=target, **options))


def get_split_targets(dataset):
    """Return the regression targets of the first fold's training, validation and test rows."""
    folds = dataset.folds
    return set(folds.y[folds.train[0]]), set(folds.y[folds.validation[0]]), set(dataset.test_y)
