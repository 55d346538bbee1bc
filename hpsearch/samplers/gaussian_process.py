"""Gaussian process regression with a Matérn-5/2 kernel plus an additive one.

The additive term learns each parameter's main effect from all trials at once, and the Matérn term
learns the interactions. Both share one length scale for each parameter.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from hpsearch.samplers.encoding import Encoder, Features
from hpsearch.samplers.forecast import compute_matern, compute_squared_distances

CONSTANT_VARIANCE = 1.0
JITTER = 1e-6
MAX_ITERATIONS = 12
# Log-normal priors as (median, deviation of the logarithm)
LENGTH_PRIOR = 0.28, 0.9  # the median is multiplied by the square root of the dimension
MATERN_PRIOR = 0.8, 0.7
ADDITIVE_PRIOR = 0.35, 1.0
NOISE_PRIOR = 0.002, 2.5
RELEVANCE_EXPONENT = (
    0.3  # from the inverse squared length scale to a share of the additive variance
)
MAX_FIT_ROWS = 150


@dataclass(frozen=True)
class Kernel:
    encoder: Encoder
    log_values: np.ndarray  # each length scale, then the Matérn, additive and noise variances

    @property
    def noise_variance(self) -> float:
        return math.exp(self.log_values[-1]) + JITTER

    def compute_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """For each parameter: its inverse squared length scale, and its additive variance."""
        precisions = np.exp(-2 * self.log_values[:-3])
        shares = precisions**RELEVANCE_EXPONENT
        return precisions, math.exp(self.log_values[-2]) * shares / shares.sum()

    def scale_features(self, features: Features) -> Features:
        precisions, variances = self.compute_weights()
        return Features(
            features.coordinates * np.sqrt(precisions)[self.encoder.coordinate_owners],
            features.bases * np.sqrt(variances)[self.encoder.basis_owners],
        )

    def compute_covariance(self, left: Features, right: Features) -> np.ndarray:
        """Of scaled features."""
        matern = compute_matern(left.coordinates, right.coordinates)
        return (
            math.exp(self.log_values[-3]) * matern + left.bases @ right.bases.T + CONSTANT_VARIANCE
        )

    def compute_variance(self, features: Features) -> np.ndarray:
        return math.exp(self.log_values[-3]) + np.square(features.bases).sum(1) + CONSTANT_VARIANCE


def invert_cholesky(matrix: np.ndarray) -> np.ndarray:
    """L⁻¹, where L Lᵀ = `matrix`."""
    lower, status = lapack.dpotrf(matrix, lower=True)
    if status:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return lapack.dtrtri(lower, lower=True)[0]


def get_prior(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The means and deviations of a kernel's `log_values`."""
    length = LENGTH_PRIOR[0] * math.sqrt(dimension), LENGTH_PRIOR[1]
    medians, deviations = np.array(
        [*[length] * dimension, MATERN_PRIOR, ADDITIVE_PRIOR, NOISE_PRIOR]
    ).T
    return np.log(medians), deviations


def compute_negative_log_likelihood(
    kernel: Kernel, features: Features, targets: np.ndarray, extra_noise: np.ndarray
) -> tuple[float, np.ndarray]:
    """Up to a constant, with its gradient by `kernel.log_values`."""
    scaled, encoder = kernel.scale_features(features), kernel.encoder
    x, bases, dimension = scaled.coordinates, scaled.bases, len(encoder.axes)
    distances = np.sqrt(5 * compute_squared_distances(x, x))
    decay = math.exp(kernel.log_values[-3]) * np.exp(-distances)
    slope = (1 + distances) * decay
    matern = slope + np.square(distances) / 3 * decay
    covariance = matern + bases @ bases.T + CONSTANT_VARIANCE
    covariance.flat[:: len(x) + 1] += kernel.noise_variance + extra_noise
    root = invert_cholesky(covariance)
    inverse = root.T @ root
    alpha = inverse @ targets
    sensitivity = 0.5 * (inverse - np.outer(alpha, alpha))  # of the loss to the covariance
    slope *= sensitivity
    by_column = 10 / 3 * (slope.sum(axis=1) @ np.square(x) - (x * (slope @ x)).sum(axis=0))
    by_length = np.bincount(encoder.coordinate_owners, by_column, dimension)
    by_basis = (bases * (sensitivity @ bases)).sum(axis=0)
    by_variance = np.bincount(encoder.basis_owners, by_basis, dimension)
    variances = kernel.compute_weights()[1]
    by_length -= (
        2 * RELEVANCE_EXPONENT * (by_variance - variances / variances.sum() * by_variance.sum())
    )
    by_noise = (kernel.noise_variance - JITTER) * sensitivity.trace()
    gradient = np.append(by_length, [np.vdot(sensitivity, matern), by_variance.sum(), by_noise])
    return 0.5 * targets @ alpha - np.log(root.diagonal()).sum(), gradient


def fit_kernel(
    encoder: Encoder, features: Features, targets: np.ndarray, extra_noise: np.ndarray
) -> Kernel:
    """The maximum a posteriori kernel. It starts from the prior, so it has no hidden state."""
    means, deviations = get_prior(len(encoder.axes))

    def compute_loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = Kernel(encoder, means + deviations * scores)
        loss, gradient = compute_negative_log_likelihood(kernel, features, targets, extra_noise)
        return loss + 0.5 * scores @ scores, gradient * deviations + scores

    bounds, options = [(-4, 4)] * len(means), {"maxiter": MAX_ITERATIONS, "ftol": 1e-3}
    result = minimize(
        compute_loss,
        np.zeros_like(means),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=options,
    )
    return Kernel(encoder, means + deviations * result.x)


class Posterior:
    def __init__(
        self, kernel: Kernel, features: Features, targets: np.ndarray, extra_noise: np.ndarray
    ) -> None:
        self.features, self.targets, self.extra_noise = features, targets, extra_noise
        self.kernel, self.scaled = kernel, kernel.scale_features(features)
        covariance = kernel.compute_covariance(self.scaled, self.scaled)
        covariance.flat[:: len(targets) + 1] += kernel.noise_variance + extra_noise
        self.root = invert_cholesky(covariance)
        self.whitened = self.root @ targets

    def predict(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the function without noise."""
        scaled = self.kernel.scale_features(features)
        projected = self.kernel.compute_covariance(scaled, self.scaled) @ self.root.T
        variance = self.kernel.compute_variance(scaled) - np.einsum(
            "ij,ij->i", projected, projected
        )
        return projected @ self.whitened, np.sqrt(np.maximum(variance, 1e-12))

    def add_observations(self, features: Features, targets: np.ndarray) -> Posterior:
        """With the same kernel."""
        if not len(targets):
            return self
        extra_noise = np.append(self.extra_noise, np.zeros(len(targets)))
        features = self.features.append_rows(features)
        return Posterior(self.kernel, features, np.append(self.targets, targets), extra_noise)


def fit_posterior(
    encoder: Encoder, features: Features, targets: np.ndarray, extra_noise: np.ndarray | None = None
) -> Posterior:
    """`targets` are standardized. `extra_noise` has a known variance for each."""
    noise = np.zeros(len(targets)) if extra_noise is None else extra_noise
    rows = np.linspace(0, len(targets) - 1, min(len(targets), MAX_FIT_ROWS)).astype(int)
    kernel = fit_kernel(encoder, features.select_rows(rows), targets[rows], noise[rows])
    return Posterior(kernel, features, targets, noise)
