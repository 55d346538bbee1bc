"""Trains a stack of networks, one per fold, one epoch at a time."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import numpy as np

from hpsearch.metrics import Metric
from hpsearch.nn.architecture import Architecture
from hpsearch.nn.dense import GramDense
from hpsearch.nn.folds import Folds, Scores
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.optimizers import OPTIMIZERS, SCHEDULES, OptimizerOptions
from hpsearch.nn.predictor import Predictor

MAX_GRAM_ROWS = 2000  # a larger Gram matrix would use too much memory per worker
MAX_SCORED_ROWS = 4096  # training rows per fold; their scores are only for display
AVERAGING_INTERVAL = 4  # steps


def get_batch_bounds(rows: int, batch_size: int) -> list[tuple[int, int]]:
    """Return (start, stop) pairs. A final one-row batch has no variance, so it is merged."""
    starts = list(range(0, rows, batch_size))
    if batch_size > 1 and len(starts) > 1 and rows - starts[-1] == 1:
        starts.pop()
    return list(pairwise([*starts, rows]))


class BatchSampler:
    """Samples a fold's training rows without replacement, and reshuffles when none remain."""

    def __init__(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.rows, self.remaining, self.rng = rows, rows[:0], rng

    def sample_rows(self, count: int) -> np.ndarray:
        if count > len(self.remaining):
            shuffles = math.ceil((count - len(self.remaining)) / len(self.rows))
            permutations = [self.rng.permutation(self.rows) for _ in range(shuffles)]
            self.remaining = np.concatenate([self.remaining, *permutations])
        sampled, self.remaining = self.remaining[:count], self.remaining[count:]
        return sampled


class Learner:
    """An epoch is `hyper.steps / epochs` steps or, if `steps` is 0, one pass over the rows."""

    def __init__(
        self,
        folds: Folds,
        hyper: Hyperparameters,
        epochs: int,
        metric: Metric,
        rng: np.random.Generator,
    ) -> None:
        self.folds, self.hyper, self.epochs, self.metric = folds, hyper, epochs, metric
        architecture = Architecture(hyper, folds.layout, folds.outputs, len(folds))
        self.inputs, first_dense, knots = folds.x, None, None
        if _can_use_gram(architecture, folds):
            self.inputs = np.arange(len(folds.x))
            first_dense = partial(GramDense, x=folds.x, gram=folds.gram)
        if hyper.embedding == "piecewise_linear":
            knots = folds.get_knots(hyper.pieces)
        self.network = architecture.build(rng, knots=knots, first_dense=first_dense)
        if hyper.zero_output and folds.outputs > 1:
            self.network.layers[-1].parameters[1].value[:, 0] = np.log(
                folds.constant_predictions
            )  # the bias
        self.predictor = Predictor(architecture, self.network, folds.scalings)
        options = OptimizerOptions(
            weight_decay=hyper.weight_decay, momentum=hyper.momentum, beta2=hyper.beta2, l1=hyper.l1
        )
        self.optimizer = OPTIMIZERS[hyper.optimizer](self.network, options)
        self.average = self.network.values.copy() if hyper.averaging else None
        self.samplers = [BatchSampler(rows, rng) for rows in folds.train]
        self.batch_size = min(hyper.batch_size, folds.n_train)
        self.epoch_rows = math.ceil(hyper.steps / epochs) * self.batch_size or folds.n_train
        self.batches = get_batch_bounds(self.epoch_rows, self.batch_size)

    def train_epoch(self, epoch: int) -> Scores:
        """Train one epoch, and return scores from the forward passes of its last batches."""
        folds, schedule = self.folds, SCHEDULES[self.hyper.schedule]
        order = np.array([sampler.sample_rows(self.epoch_rows) for sampler in self.samplers])
        y, weights = self._scale_targets(order), folds.get_weights(order)
        recent: deque[np.ndarray] = deque(maxlen=MAX_SCORED_ROWS // self.batch_size + 1)
        for index, (start, stop) in enumerate(self.batches):
            outputs = self.network.forward(self.inputs.take(order[:, start:stop], axis=0), True)
            predictions = folds.loss.predict(outputs.reshape(-1, folds.outputs))
            if not math.isfinite(predictions[0, 0]):
                return Scores(math.nan, math.nan)
            recent.append(predictions.reshape(outputs.shape))
            d = folds.loss.compute_gradient(predictions, y[:, start:stop].ravel())
            if weights is not None:
                d *= weights[:, start:stop].reshape(-1, 1)
            d *= 1 / (stop - start)
            self.network.backward(d.reshape(outputs.shape))
            progress = epoch + index / len(self.batches)
            self.optimizer.step(self.hyper.lr * schedule(progress, self.epochs))
            if self.average is not None:
                self._update_average(self.average)
        predictions = self.predictor.unscale(np.concatenate(recent, axis=1))
        rows = order[:, -predictions.shape[1] :].ravel()
        return folds.compute_scores(predictions.reshape(-1, folds.outputs), rows, self.metric)

    def predict_out_of_fold(self) -> np.ndarray:
        """Return predictions for `folds.validation_rows`."""
        return self.predictor.predict_by_fold(self.inputs, self.folds.validation)

    def score_training_rows(self) -> Scores:
        """Score in inference mode, since dropout biases the training curve downward."""
        parts = [rows[:: math.ceil(len(rows) / MAX_SCORED_ROWS)] for rows in self.folds.train]
        predictions = self.predictor.predict_by_fold(self.inputs, parts)
        return self.folds.compute_scores(predictions, np.concatenate(parts), self.metric)

    @contextmanager
    def use_averaged_weights(self) -> Iterator[None]:
        """Temporarily load the averaged weights, if averaging is enabled."""
        if self.average is None:
            yield
            return
        latest = self.network.values.copy()
        self.network.values[:] = self.average
        yield
        self.network.values[:] = latest

    def _update_average(self, average: np.ndarray) -> None:
        """a ← a + (w − a)/span; an arithmetic mean at first, so initial weights add no bias."""
        steps = self.optimizer.steps
        interval = min(AVERAGING_INTERVAL, len(self.batches))
        if steps % interval == 0:
            span = min(steps, self.hyper.averaging * self.epochs * len(self.batches)) / interval
            average += (self.network.values - average) / max(1, span)

    def _scale_targets(self, rows: np.ndarray) -> np.ndarray:
        if self.folds.outputs > 1:
            return self.folds.y[rows]
        centres, scales = np.hsplit(self.folds.scalings, 2)
        return ((self.folds.y[rows] - centres) / scales).astype(np.float32)


def _can_use_gram(architecture: Architecture, folds: Folds) -> bool:
    hyper = architecture.hyper
    if len(folds) > 1 or folds.n_train >= min(folds.x.shape[1], MAX_GRAM_ROWS):
        return False
    default_steps = not (hyper.steps or hyper.input_scale or hyper.scaled_rates or hyper.l1)
    direct_inputs = architecture.has_no_embeddings() and not hyper.input_dropout
    linear = OPTIMIZERS[hyper.optimizer].linear and default_steps and direct_inputs
    return linear and np.array_equal(folds.train[0], np.arange(folds.n_train))
