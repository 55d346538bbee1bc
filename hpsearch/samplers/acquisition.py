"""Expected improvement under the fitted models, and its maximization."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from hpsearch.samplers.encoding import Features
from hpsearch.samplers.gaussian_process import Posterior, fit_posterior
from hpsearch.samplers.history import History

PRIOR_MEAN = 1.2  # in deviations above the observed mean: an unexplored region is likely worse
FORECAST_NOISE_FACTOR = 2.0  # the errors of the forecasts are correlated
EXPLORATION = 1.35  # times the posterior deviation, which ignores the kernel's own uncertainty
# Every third trial must promise this many deviations of improvement, which leaves a local optimum.
MARGIN, MARGIN_PERIOD = 0.7, 3
SUCCESS_EXPONENT = 10.0  # a regression on ±1 is underconfident as a classifier
COST_EXPONENT = 1.0
MIN_SECONDS = 1e-3
RANDOM_COUNT, START_COUNT, NEIGHBOR_COUNT = 200, 4, 100
STEP_SIZES = 0.4, 0.25, 0.12, 0.04


def compute_log_expected_improvement(
    means: np.ndarray, deviations: np.ndarray, best: float
) -> np.ndarray:
    """log E[max(best − y, 0)] for normal y. It stays finite where the expectation underflows."""
    z = (best - means) / deviations
    upper, lower = np.maximum(z, -1), np.clip(z, -1e6, -1)
    near = np.log(upper * ndtr(upper) + np.exp(-0.5 * upper**2) / math.sqrt(2 * math.pi))
    mills = math.sqrt(math.pi / 2) * erfcx(-lower / math.sqrt(2))
    far = -0.5 * lower**2 - 0.5 * math.log(2 * math.pi) + np.log1p(lower * mills)
    return np.log(deviations) + np.where(z > -1, near, far)


class Acquisition:
    """The logarithm of: expected improvement × the chance of a usable result ÷ the duration."""

    def __init__(
        self, history: History, running_points: np.ndarray, number: int, *, uses_cost: bool
    ) -> None:
        self.encoder, features = history.encoder, history.features
        losses, variances = history.estimate_final_losses()
        has_loss = ~np.isnan(losses)
        is_usable = has_loss & history.is_feasible
        if history.is_ranked.any():  # an infeasible trial is no improvement, whatever its loss
            floor = np.where(history.is_feasible, -math.inf, losses[history.is_ranked].min())
            losses = np.maximum(losses, floor)
        deviation = losses[has_loss].std() or 1.0
        targets = (losses[has_loss] - losses[has_loss].mean()) / deviation - PRIOR_MEAN
        noise = FORECAST_NOISE_FACTOR * variances[has_loss] / deviation**2
        model = fit_posterior(self.encoder, features.select_rows(has_loss), targets, noise)
        means = model.predict(features)[0]
        best = means[history.is_ranked if history.is_ranked.any() else has_loss].min()
        self.starts = history.points[np.lexsort((means, ~is_usable))[:START_COUNT]]

        # Running and failed trials count as observed, so that they are not explored again.
        running = self.encoder.compute_features(running_points)
        running_means, failed_means = model.predict(running)[0], np.maximum(means[~has_loss], best)
        pending = running.append_rows(features.select_rows(~has_loss))
        self.loss_model = model.add_observations(pending, np.append(running_means, failed_means))
        self.best = running_means.min(initial=best) - MARGIN * (number % MARGIN_PERIOD == 0)

        self.success_model: Posterior | None = None
        if not is_usable.all():
            self.success_model = fit_posterior(self.encoder, features, 2.0 * is_usable - 1)
        self.cost_model = _fit_cost_model(history) if uses_cost else None

    def evaluate(self, features: Features) -> np.ndarray:
        means, deviations = self.loss_model.predict(features)
        scores = compute_log_expected_improvement(means, EXPLORATION * deviations, self.best)
        if self.success_model:
            means, deviations = self.success_model.predict(features)
            variances = np.square(deviations) + self.success_model.kernel.noise_variance
            scores += SUCCESS_EXPONENT * log_ndtr(means / np.sqrt(variances))
        if self.cost_model:
            scores -= COST_EXPONENT * self.cost_model(features)
        return scores


def _fit_cost_model(history: History) -> Callable[[Features], np.ndarray] | None:
    """A function that predicts the logarithm of a complete trial's seconds, up to a constant."""
    rows = np.flatnonzero(history.is_complete)
    durations = [history.trials[row].duration for row in rows]
    logs = np.log([max(d.total_seconds() if d else 0, MIN_SECONDS) for d in durations])
    if not (deviation := logs.std()):
        return None
    targets = (logs - logs.mean()) / deviation
    model = fit_posterior(history.encoder, history.features.select_rows(rows), targets)
    return lambda features: deviation * model.predict(features)[0]


def maximize(
    evaluate: Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    is_categorical: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """All evaluated points of an evolutionary search from `starts`, the highest scoring first."""

    def mutate(parents: np.ndarray, count: int, step_size: float) -> np.ndarray:
        points = parents[rng.integers(len(parents), size=count)]
        rates = rng.uniform(0.5 / points.shape[1], 0.6, (count, 1))
        is_resampled = is_categorical | (rng.random(points.shape) < 0.1)
        steps = points + step_size * rng.normal(size=points.shape)
        moved = np.where(is_resampled, rng.random(points.shape), steps)
        return np.where(rng.random(points.shape) < rates, moved, points).clip(0, 1)

    starts = np.where(np.isnan(starts), 0.5, starts)
    uniform = rng.random((RANDOM_COUNT, starts.shape[1]))
    points = np.vstack([uniform, mutate(starts, 2 * NEIGHBOR_COUNT, 0.2)])
    scores = evaluate(points)
    for step_size in STEP_SIZES:
        neighbors = mutate(points[np.argsort(-scores)[:5]], NEIGHBOR_COUNT, step_size)
        points, scores = np.vstack([points, neighbors]), np.append(scores, evaluate(neighbors))
    return points[np.argsort(-scores, kind="stable")]
