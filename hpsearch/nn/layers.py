"""Layers with a forward and a backward pass, and the network that chains them.

Arrays are (stack, rows, units): the networks of all folds go through each operation together. At
inference, an input with a stack size of 1 is broadcast to every network. A layer may overwrite its
input, except the first, whose input is the data. Nothing is cached unless `training` is true.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np


@dataclass(eq=False)
class Parameter:
    """A trained array, its gradient, and how optimizers treat it."""

    value: np.ndarray
    rate: float = 1.0  # learning-rate multiplier
    decays: bool = False  # weight decay applies
    sparse: bool = False  # the L1 penalty applies
    hidden: bool = False  # it is a hidden layer's matrix
    grad: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.grad = np.zeros(self.value.shape, self.value.dtype)


class Layer:
    parameters: Sequence[Parameter] = ()
    statistics: Sequence[np.ndarray] = ()  # updated in training, but not by gradients

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        raise NotImplementedError

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        """Fill in each parameter's `grad` from d = ∂loss/∂output."""

    def backward(self, d: np.ndarray) -> np.ndarray:
        """Return ∂loss/∂input. Called after `compute_parameter_gradients`, and only if needed."""
        raise NotImplementedError

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the arrays that inference needs. Writing into them loads a saved layer."""
        return {}


@lru_cache(maxsize=32)
def get_constant_array(shape: int | tuple[int, ...], value: float, dtype: np.dtype) -> np.ndarray:
    """Return a cached constant array, which callers must not modify.

    `ones @ x` is several times faster than `x.sum(0)`, as is `maximum(x, zeros)` than `maximum(x,
    0)`.
    """
    return np.full(shape, value, dtype)


def sum_over_rows(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """(stack, rows, units) to (stack, 1, units)."""
    return np.matmul(get_constant_array((1, x.shape[1]), 1, x.dtype), x, out=out)


class BatchNorm(Layer):
    """y = γ·(x − μ)/√(σ² + ε) + β: batch statistics in training, moving averages at inference."""

    EPSILON = 1e-6
    MOMENTUM = 0.1

    def __init__(self, stack: int, units: int, dtype: np.dtype) -> None:
        zeros = np.zeros((stack, 1, units), dtype)
        self.gamma, self.beta = Parameter(zeros + 1), Parameter(zeros)
        self.parameters = [self.gamma, self.beta]
        self.moving = np.stack([zeros, zeros + 1])
        self.statistics = [self.moving]
        self.batch = self.moving.copy()  # μ and σ² in one array, for a single update
        self.steps = 0

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        statistics = self.batch if training else self.moving
        mean, variance = statistics[0], statistics[1]
        if training:
            rows = x.shape[1]
            average = get_constant_array((1, rows), 1 / rows, x.dtype)
            x -= np.matmul(average, x, out=mean)
            np.matmul(average, x * x, out=variance)
            # An arithmetic mean over the first steps, so the initial values add no bias.
            self.steps += 1
            self.moving += max(1 / self.steps, self.MOMENTUM) * (self.batch - self.moving)
        else:
            x -= mean
        std = np.sqrt(variance + self.EPSILON)
        scale = self.gamma.value / std
        if training:
            self.centred, self.std, self.scale = x, std, scale
        y = x * scale
        y += self.beta.value
        return y

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        sum_over_rows(d, out=self.beta.grad)  # ∂β = Σ d
        np.divide(sum_over_rows(d * self.centred), self.std, out=self.gamma.grad)  # ∂γ = Σ d·x̂

    def backward(self, d: np.ndarray) -> np.ndarray:
        # ∂x = γ/σ · (d − ∂β/n − x̂·∂γ/n)
        rows = d.shape[1]
        through_statistics = self.centred
        through_statistics *= self.gamma.grad / (self.std * rows)
        through_statistics += self.beta.grad / rows
        d -= through_statistics
        d *= self.scale
        return d

    def get_state(self) -> dict[str, np.ndarray]:
        mean, variance = self.moving
        return {"gamma": self.gamma.value, "beta": self.beta.value, "mean": mean, "var": variance}


class Dropout(Layer):
    """y = x·mask/(1 − p) in training and x at inference, so the expected output is equal."""

    LEVELS = 1 << 16

    def __init__(self, rate: float, rng: np.random.Generator) -> None:
        self.threshold = round(rate * self.LEVELS)
        self.gain = np.float32(self.LEVELS / (self.LEVELS - self.threshold))
        self.random_words = rng.bit_generator.random_raw

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        if not training:
            return x
        # Four 16-bit draws per random word are much cheaper than four random floats.
        draws = self.random_words(x.size // 4 + 1).view(np.uint16)[: x.size]
        self.mask = (draws >= self.threshold).astype(x.dtype).reshape(x.shape)
        self.mask *= self.gain
        return x * self.mask

    def backward(self, d: np.ndarray) -> np.ndarray:
        d *= self.mask
        return d


class Network:
    """A stack of networks of one shape, whose parameters share one flat buffer.

    `values` and `grads` hold every parameter: the hidden matrices first, then the rest of the
    `n_decayed` values to which weight decay applies, then all others.
    """

    def __init__(self, layers: list[Layer]) -> None:
        self.layers = layers
        self.parameters = [parameter for layer in layers for parameter in layer.parameters]
        self.parameters.sort(key=lambda parameter: (not parameter.decays, not parameter.hidden))
        self.n_decayed = sum(p.value.size for p in self.parameters if p.decays)
        self.values = np.concatenate([p.value.ravel() for p in self.parameters])
        self.grads = np.zeros(self.values.shape, self.values.dtype)
        start = 0
        for parameter in self.parameters:
            shape, stop = parameter.value.shape, start + parameter.value.size
            parameter.value = self.values[start:stop].reshape(shape)
            parameter.grad = self.grads[start:stop].reshape(shape)
            start = stop
        first = next(index for index, layer in enumerate(layers) if layer.parameters)
        self.first_trained, self.later_reversed = layers[first], layers[first + 1 :][::-1]

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        for layer in self.layers:
            x = layer.forward(x, training)
        return x

    def backward(self, d: np.ndarray) -> None:
        for layer in self.later_reversed:
            layer.compute_parameter_gradients(d)
            d = layer.backward(d)
        self.first_trained.compute_parameter_gradients(d)

    def get_rates(self) -> np.ndarray | None:
        """Return the learning-rate multiplier of each value, or None if all are 1."""
        if all(parameter.rate == 1 for parameter in self.parameters):
            return None
        rates = np.array([parameter.rate for parameter in self.parameters], self.values.dtype)
        return rates.repeat([parameter.value.size for parameter in self.parameters])

    def take_snapshot(self) -> list[np.ndarray]:
        return [array.copy() for array in self._get_mutable_arrays()]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        for array, saved in zip(self._get_mutable_arrays(), snapshot, strict=True):
            array[...] = saved

    def _get_mutable_arrays(self) -> list[np.ndarray]:
        return [self.values, *(array for layer in self.layers for array in layer.statistics)]

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the arrays that inference needs, keyed by "<layer index>.<name>"."""
        return {
            f"{index}.{name}": array
            for index, layer in enumerate(self.layers)
            for name, array in layer.get_state().items()
        }

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self.get_state().items():
            if state[name].shape != array.shape:
                raise ValueError(f"{name} has shape {state[name].shape}, expected {array.shape}")
            array[...] = state[name]
