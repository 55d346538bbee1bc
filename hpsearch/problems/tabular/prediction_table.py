"""Predictions as Arrow tables, and their CSV output."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hpsearch._utils.files import escape_formula, format_csv, write_atomically
from hpsearch._utils.validation import validate_strings
from hpsearch.data.dataset import Dataset
from hpsearch.data.infer.schema import Schema
from hpsearch.data.infer.target import Label
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.exceptions import InputError
from hpsearch.metrics import Decision
from hpsearch.problems.tabular.inference import BaseModel

if TYPE_CHECKING:
    import pandas as pd

MAX_TEST_PROBABILITIES = 10_000_000  # rows × classes; more would take seconds to write
MAX_HEADER_CHARACTERS = 10_000_000


def build_prediction_columns(
    outputs: np.ndarray,
    classes: Sequence[Label],
    decision: Decision,
    bounds: np.ndarray | None = None,
    *,
    for_csv: bool,
) -> dict[str, pa.Array]:
    if classes:
        probabilities = {
            f"probability_{label}": _to_arrow(p) for label, p in zip(classes, outputs.T)
        }
        return {
            "prediction": _to_label_array(
                classes, decision.predict_classes(outputs), for_csv=for_csv
            )
        } | probabilities
    numbers = outputs if bounds is None else np.hstack([outputs, bounds])
    return dict(zip(("prediction", "lower", "upper"), map(_to_arrow, numbers.T)))


def check_replaceable(path: Path, schema: Schema) -> None:
    """Refuse an existing file, unless it is empty or holds earlier predictions.

    The content decides, because recorded paths do not identify data that was moved or renamed.
    """
    if not path.exists() or not path.stat().st_size:
        return
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            header = next(csv.reader([file.readline(MAX_HEADER_CHARACTERS)]))
        except csv.Error:
            header = []
    training_columns = {schema.target, *(feature.name for feature in schema.features)}
    if training_columns <= set(header):
        cause = f'has the model\'s inputs and its target "{schema.target}", as training data does'
    elif not _is_prediction_header(header):
        cause = "exists and is not an output of hpsearch predict"
    else:
        return
    raise InputError(f"--out {path} {cause}. Nothing was changed; name another file, or delete it.")


def _is_prediction_header(header: list[str]) -> bool:
    if "prediction" not in header:
        return False
    rest = header[header.index("prediction") + 1 :]
    return rest == ["lower", "upper"] or all(name.startswith("probability_") for name in rest)


def write_rows(table: pa.Table, file: BinaryIO, *, header: bool) -> None:
    if header:
        file.write(format_csv([table.column_names]).encode())
    if table.num_columns == 1 and table[0].null_count:  # quoted, or a reader would skip the line
        table = pa.table([table[0].cast(pa.string()).fill_null("")], table.column_names)
    pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=False))


def write_test_predictions(
    path: Path, outputs: np.ndarray, dataset: Dataset, decision: Decision
) -> None:
    y, classes = dataset.test_y, dataset.classes
    actual = _to_label_array(classes, y, for_csv=True) if classes else _to_arrow(y)
    if outputs.size > MAX_TEST_PROBABILITIES:
        class_indices = decision.predict_classes(outputs)
        probability = outputs[np.arange(len(y)), class_indices]
        columns = {
            "prediction": _to_label_array(classes, class_indices, for_csv=True),
            "probability": probability,
        }
    else:
        columns = build_prediction_columns(outputs, classes, decision, for_csv=True)
    table = pa.table({"line": _to_arrow(dataset.test_lines), "actual": actual} | columns)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        write_rows(table, file, header=True)


def _to_label_array(
    classes: Sequence[Label], class_indices: np.ndarray, *, for_csv: bool
) -> pa.Array:
    """The index `len(classes)` becomes null."""
    numeric = all(type(label) in (int, float) for label in classes)
    if numeric and (class_indices < len(classes)).all():
        return _to_arrow(np.array(classes)[class_indices])
    as_text = for_csv and not numeric
    labels = [escape_formula(str(label)) if as_text else label for label in classes]
    return pa.array([*labels, None]).take(class_indices)


def _to_arrow(values: np.ndarray) -> pa.Array:
    """Avoids `pa.array`, which imports pandas; a search on images does not otherwise need it."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


class BatchPredictor:
    def __init__(
        self,
        model: BaseModel,
        include: str | Sequence[str],
        decision: Decision,
        interval: float | None,
    ) -> None:
        if interval is not None:
            model.check_interval(interval)
        self.model, self.decision, self.interval = model, decision, interval
        self.include = validate_strings("include", include)
        self.input_warnings = model.create_input_warnings()

    def write_csv(self, rows: Any, read_options: ReadOptions, file: BinaryIO) -> None:
        for index, table in enumerate(self._predict_chunks(rows, read_options, for_csv=True)):
            write_rows(table, file, header=not index)

    def predict_frame(self, rows: Any, read_options: ReadOptions) -> pd.DataFrame:
        tables = list(self._predict_chunks(rows, read_options, for_csv=False))
        return pa.concat_tables(tables or [pa.table({})]).to_pandas()

    def _predict_chunks(
        self, rows: Any, read_options: ReadOptions, *, for_csv: bool
    ) -> Iterator[pa.Table]:
        model = self.model
        for table, values in model.read_chunks(rows, read_options, self.input_warnings):
            outputs, level = model.compute_outputs(values), self.interval
            bounds = None if level is None else model.compute_bounds(values, outputs, level)
            columns = build_prediction_columns(
                outputs, model.classes, self.decision, bounds, for_csv=for_csv
            )
            included = self._get_included_columns(table)
            if duplicates := sorted(included.keys() & columns.keys()):
                raise InputError(
                    f'include="{duplicates[0]}" is also an output column; rename it in the input.'
                )
            yield _insert_malformed_rows(pa.table(included | columns), table)

    def _get_included_columns(self, table: Table) -> dict[str, pa.Array]:
        included = {}
        for name in map(table.resolve_column, self.include):
            if table.columns[name].kind == "pixels":
                raise InputError(
                    f'include="{name}" is invalid: it holds the images of {table.source}.'
                )
            included[name] = pa.array(table.columns[name].to_source_texts(), pa.string())
        return included


def _insert_malformed_rows(predictions: pa.Table, source: Table) -> pa.Table:
    """Insert an empty row for each malformed line, so that outputs align with inputs."""
    if not source.malformed:
        return predictions
    indices = np.searchsorted(source.lines, source.malformed)
    rows = np.insert(np.arange(len(source)), indices, -1)
    return predictions.take(pa.array(rows, mask=rows < 0))
