"""Activation functions. Each works in place; most compute their derivative from the output."""

import numpy as np

from hpsearch.nn.layers import Layer, get_constant_array


class Activation(Layer):
    default_init = "xavier_normal"
    saturates = True

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        y = self.apply(x)
        if training:
            self.y = y
        return y

    def backward(self, d: np.ndarray) -> np.ndarray:
        d *= self.compute_derivative(self.y)
        return d

    def apply(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def compute_derivative(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def compute_inactive_fraction(self, y: np.ndarray) -> float:
        """Return the fraction of one network's outputs (rows, units) with a near-zero gradient."""
        return float((self.compute_derivative(y) < 0.02).mean())


class ReLU(Activation):
    default_init = "he_normal"
    saturates = False

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, get_constant_array(x.shape, 0, x.dtype), out=x)

    def compute_derivative(self, y: np.ndarray) -> np.ndarray:
        return (y > 0).astype(y.dtype)

    def compute_inactive_fraction(self, y: np.ndarray) -> float:
        # Half of a healthy layer is zero on any one row; a dead unit is zero on all rows.
        return np.count_nonzero(get_constant_array(len(y), 1, y.dtype).dot(y) == 0) / y.shape[1]


class Sigmoid(Activation):
    def apply(self, x: np.ndarray) -> np.ndarray:
        # 1/(1 + e⁻ˣ) = (1 + tanh(x/2))/2, which cannot overflow
        x *= 0.5
        np.tanh(x, out=x)
        x += 1
        x *= 0.5
        return x

    def compute_derivative(self, y: np.ndarray) -> np.ndarray:
        return y * (1 - y)


class Tanh(Activation):
    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.tanh(x, out=x)

    def compute_derivative(self, y: np.ndarray) -> np.ndarray:
        return 1 - y * y


class SiLU(Activation):
    """y = x·σ(x), a smooth ReLU. Its derivative is σ + y·(1 − σ)."""

    default_init = "he_normal"
    saturates = False

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        x *= 0.5
        gate = np.tanh(x)
        gate += 1  # 2σ(x)
        x *= gate
        if training:
            self.y, self.gate = x, gate
        return x

    def compute_derivative(self, y: np.ndarray) -> np.ndarray:
        derivative = 1 - y
        derivative *= self.gate
        derivative *= 0.5
        derivative += y
        return derivative

    def compute_inactive_fraction(self, y: np.ndarray) -> float:
        return float((np.abs(y).max(axis=0) < 0.02).mean())


ACTIVATIONS: dict[str, type[Activation]] = {
    "relu": ReLU,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "silu": SiLU,
}
