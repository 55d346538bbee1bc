"""The encoded rows of a search, and each fold's training and validation indices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpsearch.metrics import Metric
from hpsearch.nn.embeddings import InputLayout, InputRole, compute_knots
from hpsearch.nn.losses import Loss, get_default_loss

MAX_KNOT_ROWS = 50_000


class Scores(NamedTuple):
    score: float
    loss: float


@dataclass(kw_only=True)
class Folds:
    """Predictions for these rows are (rows, outputs): probabilities, or values like `y`."""

    x: np.ndarray  # (rows, inputs), float32
    y: np.ndarray  # class indices, or regression targets
    train: Sequence[np.ndarray]  # row indices per fold
    validation: Sequence[np.ndarray]
    outputs: int
    layout: InputLayout
    loss: Loss
    weights: np.ndarray | None = None  # per row, for training and scoring; mean 1
    log_target: bool = False  # y is log(1 + the user's target)
    _knots: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def from_holdout(cls, x: np.ndarray, y: np.ndarray, n_train: int, outputs: int) -> Folds:
        """Create one fold of plain inputs whose first `n_train` rows are for training."""
        rows = np.arange(len(x))
        return cls(
            x=x,
            y=y,
            train=[rows[:n_train]],
            validation=[rows[n_train:]],
            outputs=outputs,
            layout=InputLayout.from_width(x.shape[1]),
            loss=get_default_loss(outputs),
        )

    def __len__(self) -> int:
        return len(self.train)

    @property
    def n_train(self) -> int:
        """The largest number of training rows in any fold."""
        return max(map(len, self.train))

    @cached_property
    def validation_rows(self) -> np.ndarray:
        """The row indices of out-of-fold predictions: all validation rows, in fold order."""
        return np.concatenate(self.validation)

    @cached_property
    def gram(self) -> np.ndarray:
        return self.x @ self.x[self.train[0]].T

    def get_knots(self, pieces: int) -> np.ndarray:
        if pieces not in self._knots:
            sample = self.x[
                :: -(-len(self.x) // MAX_KNOT_ROWS), self.layout.get_columns(InputRole.NUMBER)
            ]
            self._knots[pieces] = compute_knots(sample, pieces)
        return self._knots[pieces]

    def get_weights(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    @cached_property
    def constant_predictions(self) -> np.ndarray:
        """(folds, outputs): the best constant prediction for each fold's training rows."""
        fit_constant = self.loss.fit_constant
        return np.array(
            [
                fit_constant(self.y[rows], self.outputs, self.get_weights(rows))
                for rows in self.train
            ]
        )

    @cached_property
    def scalings(self) -> np.ndarray:
        """(folds, 2): the target's centre and scale, from each fold's training rows only."""
        return np.array(
            [self.loss.compute_scaling(self.y[rows], self.get_weights(rows)) for rows in self.train]
        )

    def compute_mean_loss(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        """Regression targets use the first fold's scale, so a constant baseline gets ½ to 1."""
        y = self.y[rows]
        if self.outputs == 1:
            predictions, y = predictions / self.scalings[0, 1], y / self.scalings[0, 1]
        losses = self.loss.compute_row_losses(predictions, y)
        if self.weights is None:
            return float(np.add.reduce(losses, dtype=float)) / len(y)
        return float(losses @ self.weights[rows] / self.weights[rows].sum())

    def to_original_units(self, values: np.ndarray) -> np.ndarray:
        return np.expm1(values) if self.log_target else values

    def compute_scores(self, predictions: np.ndarray, rows: np.ndarray, metric: Metric) -> Scores:
        y = self.to_original_units(self.y[rows])
        score = metric.compute_validation_score(
            self.to_original_units(predictions), y, self.get_weights(rows)
        )
        return Scores(score, self.compute_mean_loss(predictions, rows))

    def score_constant_baseline(self, metric: Metric, *, validation: bool) -> Scores:
        """Score the constant baseline on the validation rows or the first fold's training rows."""
        parts = self.validation if validation else self.train[:1]
        shape = sum(map(len, parts)), self.outputs
        if len(parts) == 1:
            predictions = np.broadcast_to(self.constant_predictions[0], shape)
        else:
            predictions = self.constant_predictions.repeat([len(part) for part in parts], axis=0)
        return self.compute_scores(predictions, np.concatenate(parts), metric)
