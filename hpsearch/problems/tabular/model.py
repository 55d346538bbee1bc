"""The public interface of a trained model."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpsearch._utils.output_files import MODEL
from hpsearch.data.read.columns import Values
from hpsearch.data.read.table import ReadOptions
from hpsearch.exceptions import InputError
from hpsearch.problems.tabular.inference import BaseModel
from hpsearch.problems.tabular.model_file import read_model, write_model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Model(BaseModel):
    """An ensemble of networks with the schema of its input columns.

    In every method, `rows` is a path, a DataFrame, an array, a dict or a list of dicts, and
    `read_options` are `encoding`, `separator`, `decimal`, `dates`, `header` and `sheet`. A missing
    column or an invalid option raises `InputError`, as does a malformed line except in
    `predict_table`. Suspicious input values emit a `UserWarning`.
    """

    def predict(
        self,
        rows: Any,
        *,
        threshold: float | None = None,
        recall: float | None = None,
        **read_options: Any,
    ) -> np.ndarray:
        """Predict a label or a number for each row.

        Args:
            threshold: the minimum probability for the positive class (default: `self.threshold`)
            recall: use the threshold with this expected recall of the positive class

        Raises:
            InputError: if both are passed, or either is and the model is not a binary classifier
        """
        decision = self.get_decision(threshold, recall)
        parts = map(self.compute_outputs, self._read_values(rows, read_options))
        if not self.classes:
            return np.concatenate([np.zeros((0, 1)), *parts])[:, 0]
        class_indices = np.concatenate([np.zeros(0, int), *map(decision.predict_classes, parts)])
        return np.array(self.classes)[class_indices]

    def predict_proba(self, rows: Any, **read_options: Any) -> np.ndarray:
        """Predict probabilities (rows, classes), in the order of `classes`.

        Raises:
            InputError: for a regression model
        """
        if not self.classes:
            raise InputError("predict_proba needs a classifier; use predict for a regression.")
        parts = map(self.compute_outputs, self._read_values(rows, read_options))
        probabilities = np.concatenate([np.zeros((0, len(self.classes))), *parts])
        probabilities /= probabilities.sum(axis=1, keepdims=True)  # they were computed in float32
        return probabilities

    def predict_interval(self, rows: Any, level: float = 0.9, **read_options: Any) -> np.ndarray:
        """Predict lower and upper bounds (rows, 2).

        Args:
            level: the expected fraction of true values within the bounds (default: 0.9)

        Raises:
            InputError: for a classifier, or if there are too few calibration rows for `level`
        """
        self.check_interval(level)
        parts = [np.zeros((0, 2))]
        for values in self._read_values(rows, read_options):
            parts.append(self.compute_bounds(values, self.compute_outputs(values), level))
        return np.concatenate(parts)

    def predict_table(
        self,
        rows: Any,
        *,
        include: str | Sequence[str] = (),
        threshold: float | None = None,
        recall: float | None = None,
        interval: float | None = None,
        **read_options: Any,
    ) -> "pd.DataFrame":  # noqa: UP037 - inspect.signature evaluates it, and pandas loads lazily
        """Return the columns that `hpsearch predict` writes. A malformed line gives an empty row.

        Args:
            include: input columns to copy to the output, as text (default: none)
            threshold, recall: as in `predict`
            interval: add the bounds of `predict_interval` at this level (default: no bounds)

        Raises:
            InputError: as those methods do, or if an `include` name is also an output column
        """
        from hpsearch.problems.tabular.prediction_table import BatchPredictor  # imports pyarrow

        predictor = BatchPredictor(self, include, self.get_decision(threshold, recall), interval)
        frame = predictor.predict_frame(rows, ReadOptions.from_options(read_options))
        for message in predictor.input_warnings.format_messages():
            warnings.warn(message, stacklevel=2)
        return frame

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` as ONNX.

        Raises:
            InputError: if the extra "onnx" is missing, or `path` exists and is not an ONNX model
        """
        from hpsearch.problems.tabular.export import export_onnx

        export_onnx(self, Path(path).expanduser())

    def _read_values(self, rows: Any, read_options: dict[str, Any]) -> Iterator[list[Values]]:
        input_warnings = self.create_input_warnings()
        for table, values in self.read_chunks(
            rows, ReadOptions.from_options(read_options), input_warnings
        ):
            if table.malformed:
                raise InputError(
                    f"Line {table.malformed[0]} of {table.source} has the wrong number of fields."
                )
            yield values
        for message in input_warnings.format_messages():
            warnings.warn(message, stacklevel=3)

    def save(self, path: Path) -> None:
        write_model(path, self)


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Load a saved model.

    Args:
        folder: the output directory of a search or a refit, or the model file itself

    Raises:
        InputError: if the model file is missing, damaged or of a newer format
    """
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / MODEL
    if not path.is_file():
        raise InputError(
            f"{folder} has no {MODEL}; pass the output directory of a finished search."
        )
    return read_model(path, Model)
