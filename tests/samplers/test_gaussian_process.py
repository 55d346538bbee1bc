"""The kernel, the posterior and the acquisition, against independent implementations."""

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import integrate, stats
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from hpsearch.samplers import gaussian_process
from hpsearch.samplers.acquisition import compute_log_expected_improvement
from hpsearch.samplers.encoding import Axis, Encoder
from hpsearch.samplers.gaussian_process import Kernel, Posterior, compute_negative_log_likelihood

SPACE = {
    "kind": CategoricalDistribution(["a", "b", None]),
    "rate": FloatDistribution(1e-5, 1, log=True),
    "fraction": FloatDistribution(0.1, 0.9, step=0.2),
    "width": IntDistribution(1, 300, log=True),
    "depth": IntDistribution(-4, 8, step=3),
}


@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_matches_finite_differences(seed):
    rng, encoder = np.random.default_rng(seed), Encoder(SPACE)
    points = np.where(rng.random((25, 5)) < 0.15, np.nan, rng.random((25, 5)))
    data = encoder.compute_features(points), rng.normal(size=25), rng.random(25) / 10
    log_values = rng.normal(-0.5, 0.7, 8)

    def compute_loss(values):
        return compute_negative_log_likelihood(Kernel(encoder, values), *data)

    expected = approx_fprime(log_values, lambda values: compute_loss(values)[0], 1e-6)
    assert compute_loss(log_values)[1] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_the_posterior_and_the_likelihood_match_scikit_learn():
    rng, lengths = np.random.default_rng(0), np.array([0.3, 0.7, 2.0])
    encoder = Encoder({name: FloatDistribution(0, 1) for name in "xyz"})
    x, new_x, y, noise = (
        rng.random((30, 3)),
        rng.random((9, 3)),
        rng.normal(size=30),
        rng.random(30),
    )
    kernel = Kernel(encoder, np.log([*lengths, 1.7, 1e-30, 0.05]))  # with no additive term
    reference = GaussianProcessRegressor(
        1.7 * Matern(lengths, nu=2.5) + ConstantKernel(gaussian_process.CONSTANT_VARIANCE),
        alpha=kernel.noise_variance + noise,
        optimizer=None,
    ).fit(x, y)
    data = encoder.compute_features(x), y, noise
    actual = Posterior(kernel, *data).predict(encoder.compute_features(new_x))
    np.testing.assert_allclose(actual, reference.predict(new_x, return_std=True), atol=1e-7)
    loss = compute_negative_log_likelihood(kernel, *data)[0] + 15 * np.log(2 * np.pi)
    assert loss == pytest.approx(-reference.log_marginal_likelihood_value_)


@pytest.mark.parametrize("mean", [-3, 0, 0.4, 2, 6, 14])
def test_expected_improvement_matches_its_integral(mean):
    def integrand(y):
        return -y * stats.norm.pdf(y, mean, 0.5)

    expected, _ = integrate.quad(integrand, -8, 0, epsabs=0, points=[-3, -0.1])
    actual = compute_log_expected_improvement(np.array([mean]), np.array([0.5]), 0)
    assert actual[0] == pytest.approx(np.log(expected), abs=1e-6)


@pytest.mark.parametrize("name", SPACE)
def test_every_position_decodes_to_a_valid_value_that_encodes_back(name):
    axis, distribution = Axis(SPACE[name]), SPACE[name]
    for position in [0.0, 1.0, *np.random.default_rng(0).random(200)]:
        value = axis.decode(position)
        optuna.create_trial(params={name: value}, distributions={name: distribution}, value=0)
        assert axis.encode(value) == pytest.approx(axis.snap(np.array(position)))


def test_nested_and_numeric_conditions_are_inferred():
    def objective(trial):
        trial.suggest_categorical("unrelated", [0, 1])
        if trial.suggest_categorical("model", ["linear", "deep", "wide"]) != "linear":
            for index in range(trial.suggest_int("layers", 1, 3)):
                trial.suggest_float(f"dropout{index}", 0, 1)
        return 0

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 60)
    encoder = Encoder(
        {name: d for trial in study.trials for name, d in trial.distributions.items()}
    )
    points = encoder.encode_params([trial.params for trial in study.trials])
    encoder.infer_conditions(study.trials[:30], points[:30])
    filled = np.nan_to_num(points[30:], nan=0.9)
    assert (np.isnan(encoder.snap_points(filled)) == np.isnan(points[30:])).all()
