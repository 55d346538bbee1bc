"""The fitted state of a model, and inference on parsed columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hpsearch._utils.validation import Number
from hpsearch.data.dataset import Dataset
from hpsearch.data.infer.schema import Schema
from hpsearch.data.infer.target import Label
from hpsearch.data.read.columns import Values
from hpsearch.data.read.readers import read_parts
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.data.training_statistics import TrainingStatistics
from hpsearch.exceptions import InputError
from hpsearch.metrics import Decision
from hpsearch.metrics.decision import find_threshold_for_recall
from hpsearch.problems.tabular.calibration import Calibration
from hpsearch.problems.tabular.ensemble import Ensemble
from hpsearch.problems.tabular.input_warnings import InputWarnings

check_fraction = Number(0, 1)
NO_CALIBRATION_MESSAGE = (
    "{} needs out-of-fold predictions, which a model saved by hpsearch 0.1.0 does not have. "
    "Run a new search, or retrain this model with hpsearch refit."
)


@dataclass(frozen=True, eq=False, repr=False)
class BaseModel:
    """The part of `Model` that the model file, prediction tables and ONNX export depend on."""

    schema: Schema
    classes: list[Label]
    ensemble: Ensemble
    calibration: Calibration = field(default_factory=Calibration)
    seen: TrainingStatistics = field(default_factory=TrainingStatistics)

    @classmethod
    def from_ensemble(cls, ensemble: Ensemble, out_of_fold: np.ndarray, dataset: Dataset) -> Self:
        """Calibrate `ensemble` on `out_of_fold`, the result of `Ensemble.predict_out_of_fold`."""
        calibration = Calibration.fit(ensemble.postprocess(out_of_fold), dataset)
        return cls(
            dataset.schema, dataset.classes, ensemble, calibration, dataset.training_statistics
        )

    @property
    def features(self) -> list[str]:
        """The names of the input columns."""
        return [feature.name for feature in self.schema.features]

    @property
    def positive(self) -> Label | None:
        """The class that `threshold` and `recall` refer to. None unless there are two classes."""
        index = self.calibration.decision.positive
        return self.classes[1 if index is None else index] if len(self.classes) == 2 else None

    @property
    def threshold(self) -> float | None:
        """The minimum probability for predicting `positive`. None means argmax."""
        return self.calibration.decision.threshold

    def get_decision(self, threshold: float | None = None, recall: float | None = None) -> Decision:
        """The stored decision rule, with its threshold overridden by `threshold` or `recall`."""
        default = self.calibration.decision
        if threshold is None and recall is None:
            return default
        if threshold is not None and recall is not None:
            raise InputError(f"Pass {threshold=} or {recall=}, not both.")
        if len(self.classes) != 2:
            actual = f"has {len(self.classes)}" if self.classes else "predicts numbers"
            raise InputError(f"threshold or recall needs two classes; this model {actual}.")
        if recall is None:
            return replace(default, threshold=check_fraction("threshold", threshold))
        if self.calibration.positives is None:
            raise InputError(NO_CALIBRATION_MESSAGE.format(f"{recall=}"))
        if not self.calibration.positives:
            raise InputError(
                f'{recall=} needs validation rows of class "{self.positive}"; use threshold.'
            )
        threshold = find_threshold_for_recall(
            self.calibration.positives, check_fraction("recall", recall)
        )
        return replace(default, threshold=threshold)

    def check_interval(self, level: float) -> None:
        if self.classes:
            raise InputError(f"interval={level} needs a regression model, not a classifier.")
        if self.calibration.conformal is None:
            raise InputError(NO_CALIBRATION_MESSAGE.format(f"interval={level}"))
        self.calibration.conformal.get_factors(check_fraction("interval", level))

    def compute_outputs(self, values: Sequence[Values]) -> np.ndarray:
        """Predictions (rows, outputs) for parsed columns, in the target's units."""
        return self.ensemble.predict(values)

    def compute_bounds(
        self, values: Sequence[Values], outputs: np.ndarray, level: float
    ) -> np.ndarray:
        conformal, target_range = self.calibration.conformal, self.ensemble.target_range
        assert conformal and target_range
        bounds = np.empty((len(outputs), 2))
        for rows, x in self.ensemble.encode_chunks(values, self.ensemble.encodings[0]):
            bounds[rows] = conformal.compute_bounds(x, outputs[rows], level)
        return bounds.clip(0) if target_range[0] >= 0 else bounds

    def create_input_warnings(self) -> InputWarnings:
        return InputWarnings(self.schema, self.ensemble.encodings[0], self.seen)

    def read_chunks(
        self, rows: Any, read_options: ReadOptions, input_warnings: InputWarnings
    ) -> Iterator[tuple[Table, list[Values]]]:
        """Yield each chunk of `rows` as read, with the parsed values of the model's columns."""
        for table in read_parts(rows, self.schema.configure_read_options(read_options)):
            if table.malformed and not len(table):
                raise InputError(f"No row of {table.source} has as many fields as its header.")
            aligned = self.schema.align_table(table)
            values = self.schema.parse_features(aligned, read_options)
            input_warnings.add(aligned, values)
            yield table, values
