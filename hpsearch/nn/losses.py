"""Loss functions: the output transform, the per-row loss and its gradient."""

import numpy as np

from hpsearch.nn.layers import get_constant_array


class Loss:
    """Predictions are (rows, outputs) and targets (rows,)."""

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def compute_row_losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def compute_gradient(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the gradient of each row's loss with respect to the network's outputs."""
        raise NotImplementedError

    def fit_constant(self, y: np.ndarray, outputs: int, weights: np.ndarray | None) -> np.ndarray:
        """Return the constant prediction (outputs,) that minimizes the loss."""
        raise NotImplementedError

    def compute_scaling(self, y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
        """Return the centre and scale that standardize these targets for training."""
        return 0.0, 1.0


class CrossEntropy(Loss):
    """Predictions are class probabilities, and targets are class indices."""

    MIN_LOG_PROBABILITY = -40.0  # keeps the loss finite and avoids denormal gradients

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        z = outputs.T.copy()  # NumPy reduces much faster across long rows than along short ones
        z -= np.maximum.reduce(z)
        np.exp(np.maximum(z, self.MIN_LOG_PROBABILITY, out=z), out=z)
        z /= get_constant_array(len(z), 1, z.dtype).dot(z)  # softmax
        return z.T

    def compute_row_losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.log(predictions[np.arange(len(y)), y])

    def compute_gradient(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return predictions - (np.arange(predictions.shape[1])[:, None] == y).T  # p − onehot

    def fit_constant(self, y: np.ndarray, outputs: int, weights: np.ndarray | None) -> np.ndarray:
        counts = np.bincount(y, weights, minlength=outputs) + 0.5
        return counts / counts.sum()


class SquaredError(Loss):
    """(p − y)²/2"""

    def compute_row_losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(predictions[:, 0] - y) / 2

    def compute_gradient(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return predictions - y[:, None]

    def fit_constant(self, y: np.ndarray, outputs: int, weights: np.ndarray | None) -> np.ndarray:
        return np.array([np.average(y, weights=weights)])

    def compute_scaling(self, y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
        mean = float(self.fit_constant(y, 1, weights)[0])
        return mean, float(np.average(np.square(y - mean), weights=weights)) ** 0.5 or 1.0


class AbsoluteError(Loss):
    """|p − y|, which the median minimizes."""

    def compute_row_losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(predictions[:, 0] - y)

    def compute_gradient(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.sign(predictions - y[:, None])

    def fit_constant(self, y: np.ndarray, outputs: int, weights: np.ndarray | None) -> np.ndarray:
        return np.quantile(y, [0.5], weights=weights, method="inverted_cdf")

    def compute_scaling(self, y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
        median = float(self.fit_constant(y, 1, weights)[0])
        distances = np.abs(y - median)
        distances = distances[distances > 0]
        # The third quartile, so that an outlier does not determine the scale.
        return median, float(np.quantile(distances, 0.75)) if len(distances) else 1.0


def get_default_loss(outputs: int) -> Loss:
    """Return squared error for one output (regression), otherwise cross-entropy."""
    return SquaredError() if outputs == 1 else CrossEntropy()
