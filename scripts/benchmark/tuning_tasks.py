"""Real training objectives for the `tuning` benchmark. Each trains in well under a second.

A task has a `space` of Optuna distributions, `conditions` that map a parameter to its parent and
the parent's values, a `step_count`, and `compute_curve(params)`, which returns the loss after each
step. Tasks named `heldout/...` are only reported on: no choice in the sampler or the pruner rests
on them.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from optuna.distributions import CategoricalDistribution as Categorical
from optuna.distributions import FloatDistribution as Float
from optuna.distributions import IntDistribution as Int
from sklearn import datasets

from hpsearch.metrics import METRICS
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.training import fit

EPOCHS = 20
MAX_LOSS = 1e3  # stands for divergence, which not every peer accepts


@dataclass(frozen=True)
class RealTask:
    name: str
    space: dict
    train: Callable[[dict], list[float]]
    step_count: int = 1
    conditions: dict = field(default_factory=dict)

    def compute_curve(self, params):
        with warnings.catch_warnings(action="ignore"):
            losses = np.nan_to_num(self.train(params), nan=MAX_LOSS).clip(max=MAX_LOSS)
        return np.pad(losses, (0, self.step_count - len(losses)), constant_values=MAX_LOSS)

    def compute_true_loss(self, params):
        return float(self.compute_curve(params)[-1])


@cache
def load_data(name, train_count):
    """Standardized inputs and targets, of which the first `train_count` are for training."""
    x, y = {
        "digits": lambda: datasets.load_digits(return_X_y=True),
        "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
        "friedman1": lambda: datasets.make_friedman1(900, noise=1, random_state=0),
        "friedman3": lambda: datasets.make_friedman3(900, noise=0.05, random_state=0),
    }[name]()
    rows = np.random.default_rng(0).permutation(len(y))[: 2 * train_count]
    x, y = (x[rows] - x.mean(axis=0)) / (x.std(axis=0) + 1e-3), y[rows]
    return x.astype(np.float32), (y - y.mean()) / y.std() if y.dtype == float else y


def train_lightgbm(params, data, objective, rounds_per_step, step_count):
    import lightgbm

    (x, y), history = load_data(data, 280), {}
    train = lightgbm.Dataset(x[:280], y[:280])
    options = {"objective": objective, "verbose": -1, "num_threads": 1, "bagging_freq": 1}
    lightgbm.train(
        params | options | {"max_bin": 31, "seed": 0},
        train,
        rounds_per_step * step_count,
        valid_sets=[train.create_valid(x[280:], y[280:])],
        callbacks=[lightgbm.record_evaluation(history)],
    )
    (losses,) = history["valid_0"].values()
    return losses[rounds_per_step - 1 :: rounds_per_step]


def train_network(params, data, output_count, metric):
    x, y = load_data(data, 300)
    folds = Folds.from_holdout(
        x, y if output_count > 1 else y.astype(np.float32), 300, output_count
    )
    result = fit(folds, Hyperparameters(**params), epochs=EPOCHS, metric=METRICS[metric], seed=[0])
    return [scores.score for scores in result.validation]


def train_svm(params):
    from sklearn.svm import SVC

    x, y = load_data("digits", 200)
    labels = SVC(**params, max_iter=2000).fit(x[:200], y[:200]).predict(x[200:])
    return [np.mean(labels != y[200:])]


def train_regressor(params):
    from sklearn import kernel_ridge, neighbors, svm, tree

    x, y = load_data("friedman3", 250)
    options = {name: value for name, value in params.items() if name != "model"}
    model = {
        "kernel_ridge": lambda: kernel_ridge.KernelRidge(kernel="rbf", **options),
        "neighbors": lambda: neighbors.KNeighborsRegressor(**options),
        "svr": lambda: svm.SVR(max_iter=5000, **options),
        "tree": lambda: tree.DecisionTreeRegressor(random_state=0, **options),
    }[params["model"]]()
    return [np.sqrt(np.mean(np.square(model.fit(x[:250], y[:250]).predict(x[250:]) - y[250:])))]


LIGHTGBM_SPACE = {
    "learning_rate": Float(0.005, 1, log=True),
    "num_leaves": Int(2, 32, log=True),
    "min_data_in_leaf": Int(2, 80, log=True),
    "feature_fraction": Float(0.1, 1),
    "bagging_fraction": Float(0.2, 1),
    "lambda_l1": Float(1e-4, 30, log=True),
    "lambda_l2": Float(1e-4, 100, log=True),
    "extra_trees": Categorical([False, True]),
}
NETWORK_SPACE = {
    "optimizer": Categorical(["sgd", "momentum", "adam"]),
    "lr": Float(1e-4, 1, log=True),
    "weight_decay": Float(1e-6, 0.1, log=True),
    "depth": Int(1, 3),
    "width": Int(8, 96, log=True),
    "batch_size": Int(32, 300, log=True),
    "activation": Categorical(["relu", "tanh", "sigmoid"]),
    "dropout": Float(0, 0.6),
    "momentum": Float(0.5, 0.99),
}
MOMENTUM_CONDITION = {"momentum": ("optimizer", ["momentum"])}
REAL_TASKS = [
    RealTask(
        "real/lightgbm-friedman",
        LIGHTGBM_SPACE,
        lambda params: train_lightgbm(params, "friedman1", "regression", 3, 20),
        step_count=20,
    ),
    RealTask(
        "real/network-digits",
        NETWORK_SPACE,
        lambda params: train_network(params, "digits", 10, "log_loss"),
        EPOCHS,
        MOMENTUM_CONDITION,
    ),
    RealTask(
        "real/svm-digits",
        {
            "kernel": Categorical(["rbf", "poly", "sigmoid"]),
            "C": Float(1e-3, 1e3, log=True),
            "gamma": Float(1e-6, 1, log=True),
            "coef0": Float(-1, 1),
            "degree": Int(1, 5),
        },
        train_svm,
        conditions={"coef0": ("kernel", ["poly", "sigmoid"]), "degree": ("kernel", ["poly"])},
    ),
    RealTask(
        "heldout/lightgbm-cancer",
        LIGHTGBM_SPACE,
        lambda params: train_lightgbm(params, "cancer", "binary", 50, 1),
    ),
    RealTask(
        "heldout/network-friedman",
        NETWORK_SPACE,
        lambda params: train_network(params, "friedman1", 1, "rmse"),
        EPOCHS,
        MOMENTUM_CONDITION,
    ),
    RealTask(
        "heldout/regressors-friedman",
        {
            "model": Categorical(["kernel_ridge", "neighbors", "svr", "tree"]),
            "gamma": Float(1e-4, 10, log=True),
            "alpha": Float(1e-6, 100, log=True),
            "C": Float(1e-2, 1e3, log=True),
            "epsilon": Float(1e-3, 1, log=True),
            "n_neighbors": Int(1, 50, log=True),
            "min_samples_leaf": Int(1, 50, log=True),
        },
        train_regressor,
        conditions={
            "gamma": ("model", ["kernel_ridge", "svr"]),
            "alpha": ("model", ["kernel_ridge"]),
            "C": ("model", ["svr"]),
            "epsilon": ("model", ["svr"]),
            "n_neighbors": ("model", ["neighbors"]),
            "min_samples_leaf": ("model", ["tree"]),
        },
    ),
]
