from dataclasses import replace

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor

from hpsearch.metrics import METRICS
from hpsearch.nn import learner, optimizers
from hpsearch.nn.dense import GramDense
from hpsearch.nn.diagnosis import diagnose
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.learner import Learner, get_batch_bounds
from hpsearch.nn.training import fit

ACCURACY = METRICS["accuracy"]


def make_fold(rows=200, features=8, outputs=3, noise=0.0):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows + 200, features), np.float32)
    y = x[:, :outputs] + noise * rng.normal(size=(len(x), outputs))
    return Folds.from_holdout(
        x, y.argmax(1) if outputs > 1 else y[:, 0].astype(np.float32), rows, outputs
    )


def fit_network(fold, epochs, **hyper):
    return fit(fold, Hyperparameters(**hyper), epochs=epochs, metric=ACCURACY, seed=[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh"])
def test_steps_match_scikit_learn_from_the_same_weights(
    activation, optimizer, outputs, monkeypatch
):
    monkeypatch.setattr(optimizers, "BLOCK_SIZE", 30)  # so that blocks span weights and biases
    fold = make_fold(40, outputs=outputs)
    hyper = Hyperparameters(0.02, 0.03, 2, 6, 40, activation, optimizer=optimizer)
    actual = Learner(
        fold, hyper, 5, METRICS["r2" if outputs == 1 else "accuracy"], np.random.default_rng(0)
    )
    reference = (MLPRegressor if outputs == 1 else MLPClassifier)(
        hidden_layer_sizes=(6, 6),
        activation=activation.replace("sigmoid", "logistic"),
        solver="adam" if optimizer == "adam" else "sgd",
        momentum=0.9 * (optimizer == "momentum"),
        nesterovs_momentum=False,
        learning_rate_init=0.02,
        alpha=0.03 * 40,
        batch_size=40,
        epsilon=1e-12,
    )
    x, y = fold.x[:40].astype(float), fold.y[:40]
    y = (y - y.mean()) / y.std() if outputs == 1 else y
    reference.partial_fit(x, y, **({} if outputs == 1 else {"classes": [0, 1, 2]}))
    del reference._optimizer
    state = {name: array[0] for name, array in actual.network.get_state().items()}
    pairs = list(
        zip(["0.w", "2.w", "4.w", "0.b", "2.b", "4.b"], reference.coefs_ + reference.intercepts_)
    )
    for name, array in pairs:
        array[...] = state[name]
    for epoch in range(5):
        actual.train_epoch(epoch)
        reference.partial_fit(x, y)
    for name, array in pairs:
        np.testing.assert_allclose(state[name].ravel(), array.ravel(), atol=2e-5)


def test_adamw_decay_is_decoupled_and_skips_biases():
    hyper = Hyperparameters(weight_decay=0.5, depth=1, optimizer="adamw")
    actual = Learner(make_fold(), hyper, 1, ACCURACY, np.random.default_rng(0))
    actual.network.values[:] = 1
    actual.optimizer.step(0.1)
    assert actual.network.get_state()["0.w"] == pytest.approx(0.95)
    assert actual.network.get_state()["0.b"] == pytest.approx(1)


@pytest.mark.parametrize("optimizer", ["sgd", "momentum"])
@pytest.mark.parametrize("batch_norm", [False, True])
def test_gram_layer_trains_the_same_weights_as_the_dense_one(optimizer, batch_norm, monkeypatch):
    hyper = {"depth": 2, "width": 9, "batch_size": 8, "weight_decay": 0.1, "dropout": 0.1}
    hyper |= {"optimizer": optimizer, "batch_norm": batch_norm}
    gram = fit_network(make_fold(30, 50), 4, **hyper)
    monkeypatch.setattr(learner, "MAX_GRAM_ROWS", 0)
    dense = fit_network(make_fold(30, 50), 4, **hyper)
    networks = [trained.learner.network for trained in (gram, dense)]
    assert [isinstance(network.layers[0], GramDense) for network in networks] == [True, False]
    for name, array in networks[0].get_state().items():
        np.testing.assert_allclose(array, networks[1].get_state()[name], atol=1e-4)
    np.testing.assert_allclose(gram.validation, dense.validation, atol=1e-4)


def test_batches_partition_rows_without_single_row_batch():
    for rows, size in np.random.default_rng(0).integers(2, 60, (300, 2)):
        bounds = get_batch_bounds(rows, size)
        assert [row for bound in bounds for row in range(*bound)] == list(range(rows))
        assert all(2 <= stop - start <= size + 1 for start, stop in bounds)


def test_training_uses_float32_and_does_not_mutate_data_or_global_rng():
    fold = make_fold(101)
    x, global_state = fold.x.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    hyper = {"depth": 2, "batch_norm": True, "dropout": 0.2, "optimizer": "adam"}
    first, second = fit_network(fold, 3, **hyper), fit_network(fold, 3, **hyper)
    assert first.validation == second.validation and len(first.validation) == 3
    assert first.learner.network.forward(x[None], False).dtype == np.float32
    assert (fold.x == x).all() and (np.random.get_state()[1] == global_state).all()  # noqa: NPY002


def test_a_diverging_trial_ends_within_its_first_epoch():
    trained = fit_network(make_fold(), 50, lr=1e9, batch_size=2)
    assert (trained.status, trained.validation) == ("diverged", [])
    assert trained.learner.optimizer.steps < 10


HEALTHY = Hyperparameters(0.05, 0.01, depth=2, width=32, batch_size=20, schedule="cosine")


@pytest.mark.parametrize(
    ("diagnosis", "noise", "changes"),
    [
        ("healthy", 0.3, {}),
        ("barely moved", 0.3, {"lr": 1e-6}),
        ("still improving", 0.3, {"lr": 0.002, "schedule": "constant"}),
        ("overfitting", 2.0, {"optimizer": "adam", "lr": 0.01, "weight_decay": 0}),
        ("dead units", 0.3, {"init": "zeros"}),
        (
            "saturated units",
            0.3,
            {"activation": "tanh", "init": "normal", "init_std": 20, "lr": 1e-4},
        ),
        ("diverged", 0.3, {"lr": 1e6}),
    ],
)
def test_diagnose_detects_each_condition(diagnosis, noise, changes):
    assert (
        diagnose(fit_network(make_fold(noise=noise), 40, **vars(replace(HEALTHY, **changes))))
        == diagnosis
    )


def test_late_loss_spike_is_diagnosed_as_unstable(monkeypatch):
    monkeypatch.setitem(
        optimizers.SCHEDULES, "cosine", lambda progress, _: 1 if progress < 39 else 100
    )
    hyper = replace(HEALTHY, depth=0, lr=0.5)
    assert diagnose(fit_network(make_fold(noise=0.3), 40, **vars(hyper))) == "unstable"
