"""A weighted mean of network stacks, and the selection of its weights (Caruana et al., 2004)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpsearch.data.encoding import Encoding
from hpsearch.data.read.columns import Values
from hpsearch.nn.folds import Folds
from hpsearch.nn.predictor import Predictor

CHUNK_CELLS = 1 << 21

SELECTION_STEPS = 25
MAX_MEMBERS = 6  # prediction time grows with each member
MAX_SELECTION_ROWS = 50_000  # per fold


@dataclass(frozen=True)
class Member:
    """One trial's networks. Their hyperparameters and `epochs` suffice to retrain them."""

    encoding: Encoding
    predictor: Predictor
    epochs: int | None  # None in a model of format 1
    weight: float = 1.0


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Member]  # their weights sum to 1
    log_target: bool = False  # the members predict log(1 + target)
    target_range: tuple[float, float] | None = None  # regression predictions are clipped to it

    @property
    def n_outputs(self) -> int:
        return self.members[0].predictor.architecture.outputs

    @property
    def encodings(self) -> list[Encoding]:
        """The distinct encodings. The members of one search share a single one."""
        return list(dict.fromkeys(member.encoding for member in self.members))

    @property
    def _dtype(self) -> type:
        return np.float32 if self.n_outputs > 1 else float

    def predict(self, values: Sequence[Values]) -> np.ndarray:
        """(rows, outputs): float32 probabilities, or float64 values in the target's units."""
        total: np.ndarray = np.zeros((len(values[0]), self.n_outputs), self._dtype)
        for encoding in self.encodings:
            members = [member for member in self.members if member.encoding is encoding]
            for rows, x in self.encode_chunks(values, encoding):
                for member in members:
                    total[rows] += member.weight * member.predictor.predict_mean(x)
        return self.postprocess(total)

    def encode_chunks(
        self, values: Sequence[Values], encoding: Encoding
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield row slices with their encoded inputs, in chunks that bound memory use."""
        n_rows, step = len(values[0]), max(1024, CHUNK_CELLS // max(encoding.width, self.n_outputs))
        for start in range(0, n_rows, step):
            stop = min(n_rows, start + step)
            yield slice(start, stop), encoding.encode(values, np.arange(start, stop))

    def predict_out_of_fold(self, folds: Folds) -> np.ndarray:
        """The weighted mean for the validation rows, each from the networks that did not train on
        it. `postprocess` converts it to the target's units."""
        return self.predict_by_fold(folds.x, folds.validation)

    def predict_by_fold(self, x: np.ndarray, fold_rows: Sequence[np.ndarray]) -> np.ndarray:
        """Like `predict_out_of_fold`; `fold_rows` has the indices into `x` for each fold."""
        total: np.ndarray = np.zeros((sum(map(len, fold_rows)), self.n_outputs), self._dtype)
        for member in self.members:
            total += member.weight * member.predictor.predict_by_fold(x, fold_rows)
        return total

    def postprocess(self, mean: np.ndarray) -> np.ndarray:
        """Invert the log transform, and clip to `target_range`."""
        if self.log_target:
            mean = np.expm1(mean)
        return mean.clip(*self.target_range) if self.target_range else mean


def build_ensemble(members: Sequence[Member], folds: Folds) -> Ensemble:
    """`members` must have been trained on `folds`."""
    if folds.outputs > 1:
        return Ensemble(members)
    low, high = folds.to_original_units(np.array([folds.y.min(), folds.y.max()], float)).tolist()
    return Ensemble(members, folds.log_target, (low, high))


def select_weights(candidates: Iterable[Predictor], folds: Folds) -> np.ndarray:
    """Return a weight for each candidate. Only one candidate at a time needs to be in memory."""
    fold_rows = [rows[:: -(-len(rows) // MAX_SELECTION_ROWS)] for rows in folds.validation]
    rows = np.concatenate(fold_rows)
    y, loss = folds.y[rows], folds.loss
    columns = []
    for candidate in candidates:
        predictions = candidate.predict_by_fold(folds.x, fold_rows)
        # The loss needs only the probability of the true class.
        columns.append(predictions[np.arange(len(y)), y if folds.outputs > 1 else 0])
    if folds.outputs > 1:
        y = np.zeros_like(y)
    weights = folds.get_weights(rows)

    def compute_loss(column: np.ndarray) -> float:
        return float(np.average(loss.compute_row_losses(column[:, None], y), weights=weights))

    return compute_greedy_weights(np.array(columns, float), compute_loss)


def compute_greedy_weights(
    predictions: np.ndarray, compute_loss: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Forward selection with replacement: each step adds the candidate that most lowers the loss of
    the mean. Returns the weights of the best step; ties go to the earlier one."""
    selection_counts, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    stages = []
    for step in range(1, SELECTION_STEPS + 1):
        is_full = np.count_nonzero(selection_counts) >= MAX_MEMBERS
        allowed = np.flatnonzero(selection_counts) if is_full else np.arange(len(selection_counts))
        loss, best_index = min((compute_loss((total + predictions[i]) / step), i) for i in allowed)
        selection_counts[best_index] += 1
        total += predictions[best_index]
        stages.append((loss, selection_counts / step))
    return min(stages, key=lambda stage: stage[0])[1]
