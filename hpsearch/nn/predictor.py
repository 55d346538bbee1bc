"""Inference with a trained stack of networks: encoded rows to probabilities or values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpsearch.nn.architecture import Architecture
from hpsearch.nn.layers import Network
from hpsearch.nn.losses import get_default_loss

State = Mapping[str, np.ndarray]
SCALINGS = "scalings"


@dataclass(frozen=True)
class Predictor:
    architecture: Architecture
    network: Network
    scalings: np.ndarray  # (stack, 2): the centre and scale of a regression target

    @classmethod
    def from_state(cls, architecture: Architecture, state: State) -> Predictor:
        # The input scales were folded into the first layer's weights when saved.
        saved = replace(architecture, hyper=replace(architecture.hyper, input_scale=False))
        network = saved.build(np.random.default_rng(0))
        network.load_state(state)
        return cls(architecture, network, state[SCALINGS].reshape(architecture.stack, 2))

    def get_state(self) -> dict[str, np.ndarray]:
        return self.network.get_state() | {SCALINGS: self.scalings}

    @property
    def chunk_size(self) -> int:
        """Rows per forward pass, small enough that activations stay in the CPU cache."""
        return max(128, 512 // self.architecture.stack)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return (stack, rows, outputs). `x` has rows per network, or a stack size of 1."""
        outputs = self.network.forward(x, False)
        size = outputs.shape[2]
        scaled = get_default_loss(size).predict(outputs.reshape(-1, size))
        return self.unscale(scaled.reshape(outputs.shape))

    def unscale(self, predictions: np.ndarray) -> np.ndarray:
        """Convert regression predictions back to the target's units."""
        if predictions.shape[2] > 1:
            return predictions
        return self.scalings[:, :1, None] + self.scalings[:, 1:, None] * predictions

    def predict_by_fold(self, x: np.ndarray, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Return (rows, outputs): network i's predictions for `x[parts[i]]`, concatenated."""
        max_length, step = max(map(len, parts)), self.chunk_size
        rows = np.array([part.take(np.arange(max_length), mode="clip") for part in parts])
        starts = range(0, max_length, step)
        chunks = [self.predict(x.take(rows[:, i : i + step], axis=0)) for i in starts]
        stacked = np.concatenate(chunks, axis=1)
        return np.concatenate(
            [predictions[: len(part)] for predictions, part in zip(stacked, parts)]
        )

    def predict_mean(self, x: np.ndarray) -> np.ndarray:
        """Return (rows, outputs): the mean prediction of the networks for x (rows, inputs)."""
        step = self.chunk_size
        parts = [self.predict(x[None, i : i + step]).sum(0) for i in range(0, len(x), step)]
        return np.concatenate(parts) / self.architecture.stack
