"""Optimizers and learning-rate schedules. A step overwrites the gradient buffer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpsearch.nn.layers import Network

BLOCK_SIZE = 1 << 15  # values per block, so that an update's passes stay in the CPU cache
FLUSH_INTERVAL = 128
FLUSH_THRESHOLD = 1e-18
NEWTON_SCHULZ_STEPS = 3  # iterations of Muon's orthogonalization


@dataclass(frozen=True, kw_only=True)
class OptimizerOptions:
    """The fields of `Hyperparameters` that the update rules read."""

    weight_decay: float
    momentum: float
    beta2: float
    l1: float


class Block(NamedTuple):
    """A contiguous slice of the network's flat buffers."""

    w: np.ndarray
    g: np.ndarray
    decayed_w: np.ndarray
    decayed_g: np.ndarray
    rates: np.ndarray | None  # None if all are 1
    moments: list[np.ndarray]


class Optimizer:
    """Weight decay is L2 by default: λ·w is added to the gradient of decayed parameters only."""

    n_moments = 0
    # True if a step is a linear combination of gradients, which `GramDense` relies on.
    linear = True

    def __init__(self, network: Network, options: OptimizerOptions, *, start: int = 0) -> None:
        """A subclass updates the network's values before index `start`."""
        self.options = options
        self.steps = 0
        self.sparse = [p for p in network.parameters if p.sparse and options.l1]
        size, rates = len(network.values), network.get_rates()
        length = math.ceil((size - start) / max(1, (size - start) // BLOCK_SIZE))
        self.blocks = []
        for first in range(start, size, length):
            span = slice(first, first + length)
            w, g = network.values[span], network.grads[span]
            decayed = slice(max(0, network.n_decayed - first))
            moments = [np.zeros_like(w) for _ in range(self.n_moments)]
            block_rates = None if rates is None else rates[span]
            self.blocks.append(Block(w, g, w[decayed], g[decayed], block_rates, moments))

    def step(self, lr: float) -> None:
        self.steps += 1
        for w, g, decayed_w, decayed_g, rates, moments in self.blocks:
            if self.options.weight_decay:
                self.apply_decay(decayed_w, decayed_g, lr)
            self.compute_update(g, lr, moments)
            if rates is not None:
                g *= rates
            w -= g
            self.flush_denormals(w, *moments[:1])
        for parameter in self.sparse:
            shrinkage = lr * parameter.rate * self.options.l1
            parameter.value -= parameter.value.clip(
                -shrinkage, shrinkage
            )  # w ← sign(w)·max(|w| − pull, 0)

    def flush_denormals(self, *arrays: np.ndarray) -> None:
        """Zero tiny values: those of a dead unit decay into denormal floats, which are slow."""
        if self.steps % FLUSH_INTERVAL == 0:
            for array in arrays:
                array *= np.abs(array) > FLUSH_THRESHOLD

    def apply_decay(self, w: np.ndarray, g: np.ndarray, lr: float) -> None:
        g += self.options.weight_decay * w

    def compute_update(self, g: np.ndarray, lr: float, moments: list[np.ndarray]) -> None:
        """Overwrite the gradient `g` with the update to subtract from the weights."""
        raise NotImplementedError


class SGD(Optimizer):
    """w ← w − lr·g"""

    def compute_update(self, g: np.ndarray, lr: float, moments: list[np.ndarray]) -> None:
        g *= lr


class Momentum(Optimizer):
    """v ← μ·v + g;  w ← w − lr·v"""

    n_moments = 1

    def compute_update(self, g: np.ndarray, lr: float, moments: list[np.ndarray]) -> None:
        (v,) = moments
        v *= self.options.momentum
        v += g
        np.multiply(v, lr, out=g)


class Adam(Optimizer):
    """m ← β₁·m + g;  v ← β₂·v + g²;  w ← w − lr·m̂/(√v̂ + ε)

    m and v are kept as discounted sums. Dividing by the sum of the discounts gives the
    bias-corrected means m̂ and v̂, and that division is folded into two scalars.
    """

    BETA1, EPSILON = 0.9, 1e-8
    n_moments = 2
    linear = False

    def compute_update(self, g: np.ndarray, lr: float, moments: list[np.ndarray]) -> None:
        m, v = moments
        beta2 = self.options.beta2
        m_total = (1 - self.BETA1**self.steps) / (1 - self.BETA1)
        v_root = math.sqrt((1 - beta2**self.steps) / (1 - beta2))
        m *= self.BETA1
        m += g
        v *= beta2
        v += np.square(g, out=g)
        if self.steps % FLUSH_INTERVAL == 0:
            np.maximum(v, FLUSH_THRESHOLD**1.5, out=v)
        np.sqrt(v, out=g)
        g += self.EPSILON * v_root
        np.divide(m, g, out=g)
        g *= lr * v_root / m_total


class AdamW(Adam):
    """Adam with decoupled decay: w ← (1 − lr·λ)·w, independent of the gradient."""

    def apply_decay(self, w: np.ndarray, g: np.ndarray, lr: float) -> None:
        w *= 1 - lr * self.options.weight_decay


class Muon(AdamW):
    """M ← μ·M + G;  W ← W − lr·orthogonalize(G + μ·M) for hidden matrices; AdamW otherwise.

    The update has equal magnitude in every singular direction, so rare directions are learned as
    fast as common ones.
    """

    def __init__(self, network: Network, options: OptimizerOptions) -> None:
        self.matrices = [(p, np.zeros_like(p.value)) for p in network.parameters if p.hidden]
        super().__init__(network, options, start=sum(p.value.size for p, _ in self.matrices))

    def step(self, lr: float) -> None:
        for matrix, m in self.matrices:
            w, g = matrix.value, matrix.grad
            m *= self.options.momentum
            m += g
            g += self.options.momentum * m
            step = orthogonalize(g)
            step *= lr * matrix.rate * math.sqrt(max(w.shape[1:]))  # entries of about lr, as Adam's
            self.apply_decay(w, g, lr)
            w -= step
            self.flush_denormals(w, m)
        super().step(lr)


def orthogonalize(g: np.ndarray) -> np.ndarray:
    """Bring the larger singular values of each matrix in a stack close to 1.

    Uses Newton–Schulz iterations: X ← X·(a + b·A + c·A²), where A = Xᵀ·X.
    """
    if g.shape[1] < g.shape[2]:
        return orthogonalize(np.ascontiguousarray(g.mT)).mT
    a, b, c = 3.4445, -4.775, 2.0315
    x = g / _compute_norms(g)
    for iteration in range(NEWTON_SCHULZ_STEPS):
        gram = x.copy().mT @ x  # without the copy, NumPy selects a slower routine
        if not iteration:  # ‖A‖ bounds the largest singular value more tightly than ‖X‖ does
            bound = _compute_norms(gram)
            gram /= bound
            x /= np.sqrt(bound)
        factor = c * gram
        _get_diagonals(factor)[...] += b
        factor = factor @ gram
        _get_diagonals(factor)[...] += a
        x = x @ factor
    return x


def _compute_norms(matrices: np.ndarray) -> np.ndarray:
    entries = matrices.reshape(len(matrices), 1, -1)
    return np.sqrt(np.vecdot(entries, entries))[:, :, None] + 1e-12


def _get_diagonals(matrices: np.ndarray) -> np.ndarray:
    return matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "sgd": SGD,
    "momentum": Momentum,
    "adam": Adam,
    "adamw": AdamW,
    "muon": Muon,
}


# A schedule maps (fractional epochs completed, total epochs) to a learning-rate multiplier.
WARMUP_FRACTION = 0.1


def compute_constant_factor(progress: float, epochs: int) -> float:
    return 1.0


def compute_cosine_factor(progress: float, epochs: int) -> float:
    """Cosine decay, updated once per epoch."""
    return _compute_cosine_decay(int(progress) / epochs)


def compute_warm_cosine_factor(progress: float, epochs: int) -> float:
    """Linear warm-up followed by cosine decay, updated at every step."""
    fraction = progress / epochs
    if fraction < WARMUP_FRACTION:
        return 0.02 + 0.98 * fraction / WARMUP_FRACTION
    return _compute_cosine_decay((fraction - WARMUP_FRACTION) / (1 - WARMUP_FRACTION))


def _compute_cosine_decay(fraction: float) -> float:
    return (1 + math.cos(math.pi * fraction)) / 2


SCHEDULES: dict[str, Callable[[float, int], float]] = {
    "constant": compute_constant_factor,
    "cosine": compute_cosine_factor,
    "warm_cosine": compute_warm_cosine_factor,
}
