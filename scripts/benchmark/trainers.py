"""The same training run in each library: python trainers.py NAME prints the seconds per case.

Each builds a network, then shuffles, trains and scores validation rows in every epoch.
Compilation is not timed.
"""

import json
import os
import sys
import timeit
from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

if __name__ == "__main__":  # before any library sizes its thread pool
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np

HIDDEN, CLASSES, BATCH, LR, DECAY = [128, 128], 10, 100, 0.003, 1e-4


class Case(NamedTuple):
    features: int
    rows: int
    optimizer: str
    batch_norm: bool
    dropout: float

    @property
    def epochs(self) -> int:
        return max(2, 40_000 // self.rows)

    @property
    def sizes(self) -> list[int]:
        return [self.features, *HIDDEN, CLASSES]


SHAPES = [(10, 400), (784, 400), (100, 4000), (10, 48_000), (784, 48_000)]
CASES = [
    Case(*shape, *rest)
    for shape, *rest in product(SHAPES, ["sgd", "adam"], [False, True], [0.0, 0.2])
]
Run = Callable[[], object] | None


def make_hpsearch_run(case: Case, x: np.ndarray, y: np.ndarray) -> Run:
    from hpsearch.metrics import METRICS
    from hpsearch.nn.folds import Folds
    from hpsearch.nn.hyperparameters import Hyperparameters
    from hpsearch.nn.training import fit

    choices = {name: getattr(case, name) for name in ("optimizer", "batch_norm", "dropout")}
    hyper = Hyperparameters(LR, DECAY, len(HIDDEN), HIDDEN[0], BATCH, **choices)
    fit_options = {"epochs": case.epochs, "metric": METRICS["accuracy"], "seed": [0]}
    return lambda: fit(Folds.from_holdout(x, y, case.rows, CLASSES), hyper, **fit_options)


def make_jax_run(case: Case, x: np.ndarray, y: np.ndarray) -> Run:
    import jax
    import jax.numpy as jnp

    def forward(params, moving, h, masks):
        updated = []
        for i, layer in enumerate(params[:-1]):
            h = h @ layer["w"]
            if case.batch_norm:
                stats = moving[i] if masks is None else jnp.stack([h.mean(0), h.var(0)])
                updated.append(0.9 * moving[i] + 0.1 * stats)
                h = (h - stats[0]) * (layer["gamma"] * jax.lax.rsqrt(stats[1] + 1e-6))
            h = jax.nn.relu(h + layer["b"])
            if case.dropout and masks is not None:
                h = h * masks[i] / (1 - case.dropout)
        return h @ params[-1]["w"] + params[-1]["b"], updated or moving

    def compute_loss(params, moving, xb, yb, masks):
        scores, moving = forward(params, moving, xb, masks)
        mean = -jnp.take_along_axis(jax.nn.log_softmax(scores), yb[:, None], 1).mean()
        return mean, (moving, (scores.argmax(1) == yb).mean())

    @jax.jit
    def train_epoch(state, order, masks, x, y):
        def train_step(state, batch):
            (params, moving, m, v, t), (rows, mask) = state, batch
            grads, (moving, accuracies) = jax.grad(compute_loss, has_aux=True)(
                params, moving, x[rows], y[rows], mask
            )
            grads = [g | {"w": g["w"] + DECAY * p["w"]} for g, p in zip(grads, params)]
            if case.optimizer == "adam":
                m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
                v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
                scale = jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
                grads = jax.tree.map(lambda m, v: scale * m / (jnp.sqrt(v) + 1e-8), m, v)
            return (
                jax.tree.map(lambda p, g: p - LR * g, params, grads),
                moving,
                m,
                v,
                t + 1,
            ), accuracies

        state, accuracies = jax.lax.scan(train_step, state, (order, masks))
        scores, _ = forward(*state[:2], x[case.rows :], None)
        return state, accuracies.mean(), (scores.argmax(1) == y[case.rows :]).mean()

    arrays, rng = (jnp.asarray(x), jnp.asarray(y)), np.random.default_rng(0)
    steps = case.rows // BATCH

    def sample_dropout_masks():
        """From NumPy, which is faster here than JAX's own generator."""
        if not case.dropout:
            return np.zeros(steps, bool)
        draws = rng.bit_generator.random_raw(case.rows * sum(HIDDEN) // 4).view(np.uint16)
        return (draws >= case.dropout * 65536).reshape(steps, len(HIDDEN), BATCH, -1)

    def train_network():
        params = [
            {"w": rng.standard_normal((i, o), "f4") * (2 / i) ** 0.5, "b": np.zeros(o, "f4")}
            | ({"gamma": np.ones(o, "f4")} if case.batch_norm else {})
            for i, o in pairwise(case.sizes)
        ]
        zeros = jax.tree.map(np.zeros_like, params) if case.optimizer == "adam" else ()
        state = params, [np.ones((2, n), "f4") for n in HIDDEN], zeros, zeros, np.float32(1)
        for _ in range(case.epochs):
            order = rng.permutation(case.rows).reshape(steps, BATCH)
            state, _, validation = train_epoch(state, order, sample_dropout_masks(), *arrays)
            float(validation)

    return train_network


def make_torch_run(case: Case, x: np.ndarray, y: np.ndarray) -> Run:
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    inputs, targets = torch.from_numpy(x), torch.from_numpy(y)

    def train_network():
        layers = []
        for i, o in pairwise(case.sizes[:-1]):
            layers += [
                nn.Linear(i, o),
                *[nn.BatchNorm1d(o)] * case.batch_norm,
                nn.ReLU(inplace=True),
            ]
            layers += [nn.Dropout(case.dropout)] * bool(case.dropout)
        net = nn.Sequential(*layers, nn.Linear(HIDDEN[-1], CLASSES))
        optimizer_class = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[case.optimizer]
        optimizer = optimizer_class(net.parameters(), LR, weight_decay=DECAY, fused=True)
        for _ in range(case.epochs):
            net.train()
            for rows in torch.randperm(case.rows).view(-1, BATCH):
                optimizer.zero_grad()
                nn.functional.cross_entropy(net(inputs[rows]), targets[rows]).backward()
                optimizer.step()
            with torch.inference_mode():
                (net.eval()(inputs[case.rows :]).argmax(1) == targets[case.rows :]).sum().item()

    return train_network


def make_sklearn_run(case: Case, x: np.ndarray, y: np.ndarray) -> Run:
    """It has no batch norm or dropout. One `fit` is its fastest mode, so it is scored once."""
    import warnings

    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    net = MLPClassifier(
        HIDDEN,
        solver=case.optimizer,
        momentum=0,
        batch_size=BATCH,
        learning_rate_init=LR,
        alpha=DECAY * BATCH,
        max_iter=case.epochs,
        n_iter_no_change=case.epochs,
    )
    if case.batch_norm or case.dropout:
        return None
    return lambda: net.fit(x[: case.rows], y[: case.rows]).predict(x[case.rows :])


TRAINERS = {
    "hpsearch": make_hpsearch_run,
    "jax": make_jax_run,
    "torch": make_torch_run,
    "sklearn": make_sklearn_run,
}


def time_case(trainer: str, case: Case) -> float | None:
    x = np.random.default_rng(0).standard_normal((case.rows * 5 // 4, case.features), np.float32)
    train_network = TRAINERS[trainer](case, x, x[:, :CLASSES].argmax(axis=1))
    return min(timeit.repeat(train_network, number=1, repeat=3)) if train_network else None


if __name__ == "__main__":
    print(json.dumps([time_case(sys.argv[1], case) for case in CASES]))
