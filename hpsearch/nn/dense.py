"""The fully connected layer, two variants for the first layer, and weight initializers."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from hpsearch.nn.layers import Layer, Parameter, sum_over_rows


class Dense(Layer):
    """y = x·W + b"""

    def __init__(self, w: Parameter, b: Parameter | None) -> None:
        self.w, self.b = w, b
        self.parameters = [w, b] if b else [w]

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        if training:
            self.x = x
        y = self._multiply(x)
        if self.b:
            y += self.b.value
        return y

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        self._compute_weight_gradient(d)
        if self.b:
            sum_over_rows(d, out=self.b.grad)  # ∂b = Σ d

    def backward(self, d: np.ndarray) -> np.ndarray:
        # ∂x = d·Wᵀ, in the memory layout of x. With one output, matmul would not use BLAS.
        product = np.multiply if d.shape[2] == 1 else np.matmul
        return product(d, self._get_weights().mT, out=np.empty_like(self.x))

    def get_state(self) -> dict[str, np.ndarray]:
        return {"w": self._get_weights()} | ({"b": self.b.value} if self.b else {})

    def _get_weights(self) -> np.ndarray:
        return self.w.value

    def _multiply(self, x: np.ndarray) -> np.ndarray:
        return x @ self._get_weights()

    def _compute_weight_gradient(self, d: np.ndarray) -> None:
        np.matmul(self.x.mT, d, out=self.w.grad)  # ∂W = xᵀ·d


class ScaledDense(Dense):
    """y = (x⊙s)·W + b, with a learned scale s per input. Saved as a `Dense` layer."""

    SCALE_RATE = 6.0

    def __init__(self, w: Parameter, b: Parameter | None) -> None:
        super().__init__(w, b)
        self.s = Parameter(np.ones_like(w.value[:, :, :1]), self.SCALE_RATE, decays=True)
        self.parameters = [*self.parameters, self.s]

    def _get_weights(self) -> np.ndarray:
        return self.s.value * self.w.value

    def _compute_weight_gradient(self, d: np.ndarray) -> None:
        super()._compute_weight_gradient(d)
        np.vecdot(self.w.grad, self.w.value, out=self.s.grad[:, :, 0])  # ∂s = Σ W⊙(xᵀ·d)
        self.w.grad *= self.s.value  # ∂W = s⊙(xᵀ·d)


class GramDense(Dense):
    """A first layer for one fold with fewer rows than inputs. Its input is row indices.

    SGD and momentum only shrink W and add multiples of training rows X to it, so W = c·W₀ + Xᵀ·A
    always holds. Training A and c gives the same weights with less arithmetic.
    """

    def __init__(
        self, w: Parameter, b: Parameter | None, *, x: np.ndarray, gram: np.ndarray
    ) -> None:
        """`x` (rows, inputs) has the training rows first, and `gram` is x·Xᵀ."""
        n_train, self.w0 = gram.shape[1], w.value[0]
        a = np.zeros((1, n_train, self.w0.shape[1]), self.w0.dtype)
        super().__init__(Parameter(a, decays=True), b)
        self.c = Parameter(np.ones(1, self.w0.dtype), decays=True)
        self.parameters = [*self.parameters, self.c]
        self.gram, self.x_train, self.x_w0 = gram, x[:n_train], x @ self.w0

    def _get_weights(self) -> np.ndarray:
        return self.c.value * self.w0 + self.x_train.T @ self.w.value

    def _multiply(self, x: np.ndarray) -> np.ndarray:
        y = self.x_w0.take(x, axis=0)  # x·W = c·x·W₀ + (x·Xᵀ)·A
        y *= self.c.value[0]
        y += self.gram.take(x, axis=0) @ self.w.value
        return y

    def _compute_weight_gradient(self, d: np.ndarray) -> None:
        self.c.grad[0] = 0  # c only decays
        self.w.grad.fill(0)
        self.w.grad[0, self.x[0]] = d[0]  # ∂W = Xᵀ·(d in the batch's rows)


# name -> (distribution, its standard deviation or bound given n_in, n_out and `init_std`)
INITIALIZERS: dict[str, tuple[str, Callable[[int, int, float], float]]] = {
    "zeros": ("normal", lambda n_in, n_out, std: 0.0),
    "normal": ("normal", lambda n_in, n_out, std: std),
    "xavier_normal": ("normal", lambda n_in, n_out, std: sqrt(1 / n_in)),
    "xavier_uniform": ("uniform", lambda n_in, n_out, std: sqrt(6 / (n_in + n_out))),
    "he_normal": ("normal", lambda n_in, n_out, std: sqrt(2 / n_in)),
    "he_uniform": ("uniform", lambda n_in, n_out, std: sqrt(6 / n_in)),
}


def initialize_weights(
    scheme: str, shape: tuple[int, int, int], std: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a float32 array of `shape`, which is (stack, n_in, n_out)."""
    distribution, scale = INITIALIZERS[scheme]
    if distribution == "normal":
        weights = rng.standard_normal(shape, np.float32)
    else:
        weights = 2 * rng.random(shape, np.float32) - 1
    weights *= scale(shape[1], shape[2], std)
    return weights
