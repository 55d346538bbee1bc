import itertools

import numpy as np
import pytest

from hpsearch.nn.activations import ACTIVATIONS
from hpsearch.nn.architecture import Architecture
from hpsearch.nn.dense import initialize_weights
from hpsearch.nn.embeddings import (
    InputLayout,
    InputRole,
    InputSpec,
    PiecewiseLinearEmbedding,
    UniformRamps,
    compute_knots,
)
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.layers import BatchNorm, Dropout, Parameter
from hpsearch.nn.losses import AbsoluteError, CrossEntropy, SquaredError

MIXED = InputLayout(
    [
        InputSpec(InputRole.NUMBER),
        InputSpec(InputRole.CATEGORY, 4),
        InputSpec(InputRole.PLAIN),
        InputSpec(InputRole.NUMBER),
        InputSpec(InputRole.VALUE, 3),
        InputSpec(InputRole.CATEGORY, 2),
    ]
)
TABULAR_CONFIGURATIONS = [
    {"ramps": 3},
    {"embedding": "periodic", "input_scale": True, "input_dropout": 0.3},
    {"embedding": "piecewise_linear", "value_vectors": True, "depth": 0},
    {"embedding": "piecewise_linear", "input_scale": True, "ramps": 2, "batch_norm": True},
]


def check_gradients(layout, loss, outputs, **configuration):
    rng = np.random.default_rng(0)
    defaults = {"depth": 2, "width": 3, "pieces": 3, "embedding_size": 2, "category_size": 2}
    architecture = Architecture(
        Hyperparameters(**defaults | configuration), layout, outputs, 2, np.float64
    )
    x = rng.normal(size=(2, 7, len(layout.inputs)))
    for column, spec in enumerate(layout.inputs):
        if spec.codes:
            x[:, :, column] = rng.integers(spec.codes, size=(2, 7))
    network = architecture.build(
        rng, knots=compute_knots(x[0][:, layout.get_columns(InputRole.NUMBER)], 3)
    )
    network.values += rng.normal(0, 0.1, network.values.shape)
    y = rng.normal(size=14) if outputs == 1 else rng.integers(outputs, size=14)
    rng_state = rng.bit_generator.state

    def predict():
        rng.bit_generator.state = rng_state
        return loss.predict(network.forward(x, True).reshape(14, outputs))

    def compute_perturbed_loss(i, step):
        network.values[i] += step
        value = loss.compute_row_losses(predict(), y).sum()
        network.values[i] -= step
        return value

    network.backward(loss.compute_gradient(predict(), y).reshape(2, 7, outputs))
    numeric = [
        (compute_perturbed_loss(i, 1e-6) - compute_perturbed_loss(i, -1e-6)) / 2e-6
        for i in range(len(network.values))
    ]
    np.testing.assert_allclose(network.grads, numeric, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("activation", "batch_norm", "dropout"),
    list(itertools.product(ACTIVATIONS, [False, True], [0.0, 0.3])),
)
def test_gradients_of_the_hidden_layers_match_finite_differences(activation, batch_norm, dropout):
    configuration = {"activation": activation, "batch_norm": batch_norm, "dropout": dropout}
    check_gradients(InputLayout.from_width(4), CrossEntropy(), 3, **configuration)


@pytest.mark.parametrize("configuration", TABULAR_CONFIGURATIONS)
@pytest.mark.parametrize(
    ("loss", "outputs"), [(CrossEntropy(), 3), (SquaredError(), 1), (AbsoluteError(), 1)]
)
def test_gradients_of_embeddings_and_losses_match_finite_differences(configuration, loss, outputs):
    check_gradients(MIXED, loss, outputs, category_dropout=0.3, **configuration)


def test_even_ramps_worked_example():
    """Four ramps of slope 1, centred on -1.5, -0.5, 0.5 and 1.5."""
    ramps = UniformRamps(np.arange(1), 4).forward(np.array([[[-3, 0.25]]]), False)
    assert ramps[0].T.tolist() == [[-0.5, -0.5, -0.5, -0.5], [0.5, 0.5, -0.25, -0.5]]


def test_piecewise_linear_embedding_interpolates_between_its_knots():
    knots, rises = np.array([[0.0, 1, 5, 5]]), np.array([2.0, -6, 100])
    layer = PiecewiseLinearEmbedding(np.arange(1), Parameter(rises.reshape(1, 1, 1, 3)), knots)
    x = np.linspace(-2, 7, 19)
    expected = np.interp(x, [0, 1, 5], [2, 4, -2])  # from minus half of the total rise
    np.testing.assert_allclose(layer.forward(x[None, None], False)[0, 0], expected)


def test_sparse_column_has_knots_among_nonzero_values():
    column = np.r_[np.zeros(9500), np.arange(1, 501)]
    knots = compute_knots(np.column_stack([column, column > 0]), 10)
    assert np.diff(knots[0]) == pytest.approx(50, abs=1)
    assert knots[1].tolist() == [0] + [1] * 10


def test_batch_norm_worked_example_in_training_and_after_one_step():
    x = np.array([[1, -1, 1], [2, -2, 1], [3, -3, 2], [4, -4, 2], [5, -5, 4]], float)[None]
    layer = BatchNorm(1, 3, x.dtype)
    layer.gamma.value[:] = [2**0.5, 2 * 2**0.5, 30**0.5]
    layer.beta.value[:] = [2, 4, 5]
    expected = [[0, 8, 0], [1, 6, 0], [2, 4, 5], [3, 2, 5], [4, 0, 15]]
    np.testing.assert_allclose(layer.forward(x.copy(), True)[0], expected, atol=1e-5)
    np.testing.assert_allclose(layer.forward(x.copy(), False)[0], expected, atol=1e-5)


def test_batch_norm_averages_follow_a_shift():
    rng, layer = np.random.default_rng(0), BatchNorm(1, 2, np.dtype(float))
    for mean in [0] * 50 + [10] * 80:
        layer.forward(rng.normal(mean, 2, (1, 500, 2)), True)
    np.testing.assert_allclose(layer.get_state()["mean"], 10, atol=0.1)
    np.testing.assert_allclose(layer.get_state()["var"], 4, atol=0.3)


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_dropout_preserves_expected_activation(rate):
    layer, x = Dropout(rate, np.random.default_rng(0)), np.ones((1001, 999), np.float32)
    y = layer.forward(x, True)
    assert (y == 0).mean() == pytest.approx(rate, abs=0.002)
    assert y.mean() == pytest.approx(1, abs=0.01)
    assert (layer.forward(x, False) == 1).all()


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relu", lambda x: x.clip(0)),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("tanh", np.tanh),
        ("silu", lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_activations_match_reference_formulas(name, function):
    x = np.linspace(-20, 20, 50).reshape(5, 10)
    np.testing.assert_allclose(
        ACTIVATIONS[name]().forward(x.copy(), False), function(x), atol=1e-12
    )


@pytest.mark.parametrize(
    ("scheme", "deviation", "bound"),
    [
        ("zeros", 0, 0),
        ("normal", 0.3, None),
        ("xavier_normal", (1 / 400) ** 0.5, None),
        ("xavier_uniform", (2 / 600) ** 0.5, (6 / 600) ** 0.5),
        ("he_normal", (2 / 400) ** 0.5, None),
        ("he_uniform", (2 / 400) ** 0.5, (6 / 400) ** 0.5),
    ],
)
def test_initial_weights_have_expected_scale(scheme, deviation, bound):
    weights = initialize_weights(scheme, (1, 400, 200), 0.3, np.random.default_rng(0))
    assert weights.dtype == np.float32
    assert weights.std() == pytest.approx(deviation, rel=0.01)
    assert bound is None or np.abs(weights).max() == pytest.approx(bound, rel=0.001)


@pytest.mark.parametrize(("activation", "gain"), [("relu", 2), ("sigmoid", 1), ("tanh", 1)])
def test_default_initialization_follows_the_activation(activation, gain):
    architecture = Architecture(
        Hyperparameters(activation=activation), InputLayout.from_width(500), 2
    )
    network = architecture.build(np.random.default_rng(0))
    assert network.get_state()["0.w"].var() == pytest.approx(gain / 500, rel=0.03)
