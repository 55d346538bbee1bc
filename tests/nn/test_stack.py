"""Folds trained as one stack, with the tabular configuration."""

from dataclasses import replace

import numpy as np
import pytest

from hpsearch.metrics import METRICS
from hpsearch.nn.embeddings import InputLayout, InputRole, InputSpec
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.learner import BatchSampler, Learner
from hpsearch.nn.losses import AbsoluteError, SquaredError
from hpsearch.nn.optimizers import orthogonalize
from hpsearch.nn.predictor import Predictor
from hpsearch.nn.training import fit

RMSE = METRICS["rmse"]
TABULAR = Hyperparameters(
    lr=0.05,
    depth=1,
    width=16,
    batch_size=32,
    optimizer="muon",
    schedule="warm_cosine",
    steps=100,
    scaled_rates=True,
    zero_output=True,
    input_scale=True,
    embedding="piecewise_linear",
    pieces=8,
    averaging=0.1,
)


def make_folds(rows=300, noise=0.1):
    """Three folds of unequal sizes. The target is 1000, a step in one number, and a category."""
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(rows, 2)), rng.integers(1, 5, rows)]).astype(np.float32)
    y = 1000.0 + 3 * (x[:, 0] > 0) + (x[:, 2] == 2) + noise * rng.normal(size=rows)
    validation = np.split(np.arange(rows), [rows // 4, rows // 2])
    return Folds(
        x=x,
        y=y,
        train=[np.setdiff1d(np.arange(rows), part) for part in validation],
        validation=validation,
        outputs=1,
        layout=InputLayout(
            [
                InputSpec(InputRole.NUMBER),
                InputSpec(InputRole.NUMBER),
                InputSpec(InputRole.CATEGORY, 5),
            ]
        ),
        loss=SquaredError(),
    )


def fit_stack(folds, epochs=5, **changes):
    return fit(folds, replace(TABULAR, **changes), epochs=epochs, metric=RMSE, seed=[0])


@pytest.mark.parametrize("embedding", ["piecewise_linear", "periodic"])
def test_saved_state_reproduces_out_of_fold_predictions(embedding):
    folds = make_folds()
    trained = fit_stack(folds, embedding=embedding, batch_norm=True, best_epoch=True)
    assert trained.result.score < folds.y.std() / 2
    predictor = trained.learner.predictor
    loaded = Predictor.from_state(predictor.architecture, predictor.get_state())
    assert (
        loaded.predict_by_fold(folds.x, folds.validation) == trained.learner.predict_out_of_fold()
    ).all()
    per_network = loaded.predict_by_fold(folds.x, [np.arange(9)] * 3).reshape(3, 9)
    np.testing.assert_allclose(loaded.predict_mean(folds.x[:9])[:, 0], np.mean(per_network, axis=0))


def test_validation_targets_do_not_leak_into_their_fold():
    folds = make_folds()
    rows, y = folds.validation[0], folds.y.copy()
    y[rows] = np.random.default_rng(1).normal(0, 1e4, len(rows))
    first, second = (
        fit_stack(variant).learner.predict_out_of_fold() for variant in (folds, replace(folds, y=y))
    )
    assert (first[: len(rows)] == second[: len(rows)]).all()
    assert (first[len(rows) :] != second[len(rows) :]).all()


def test_early_stopping_restores_best_epoch():
    folds = make_folds(60, noise=3)
    trained = fit_stack(folds, 20, steps=400, best_epoch=True)
    assert trained.result == min(trained.validation, key=lambda scores: scores.loss)
    assert (
        trained.selected_epoch < len(trained.validation) - 1 < 19 and trained.status == "complete"
    )
    learner = trained.learner
    assert (
        folds.compute_scores(learner.predict_out_of_fold(), folds.validation_rows, learner.metric)
        == trained.result
    )


def test_pruned_fit_reports_last_score():
    def has_worsened(progress):
        return progress.selected_epoch + 1 < len(progress.validation)

    hyper, folds = replace(TABULAR, steps=400, best_epoch=True), make_folds(60, noise=3)
    trained = fit(folds, hyper, epochs=20, metric=RMSE, seed=[0], should_stop=has_worsened)
    assert trained.status == "pruned" and trained.result == trained.validation[-1]


def test_step_budget_is_independent_of_row_count():
    for rows in (40, 900):
        assert fit_stack(make_folds(rows), steps=35).learner.optimizer.steps == 35


def test_batch_sampler_samples_without_replacement():
    sampler = BatchSampler(np.arange(10, 17), np.random.default_rng(0))
    sampled = np.concatenate([sampler.sample_rows(count) for count in (3, 16, 1, 8)]).reshape(4, 7)
    assert (np.sort(sampled) == np.arange(10, 17)).all() and len(np.unique(sampled, axis=0)) == 4


@pytest.mark.parametrize(("loss", "expected"), [(SquaredError(), 4.75), (AbsoluteError(), 1)])
def test_fit_converges_to_weighted_loss_minimizer(loss, expected):
    """Targets 0, 1 and 17 with weights 1, 2 and 1 have mean 4.75 and median 1."""
    y, weights = np.resize([0.0, 1, 17], 300), np.resize([0.75, 1.5, 0.75], 300)
    folds = replace(make_folds(), x=np.zeros((300, 3), np.float32), y=y, weights=weights, loss=loss)
    trained = fit_stack(folds, zero_output=False, steps=300, batch_size=150)
    assert trained.learner.predict_out_of_fold() == pytest.approx(expected, abs=0.25)


def test_log_target_is_scored_in_original_units():
    folds = make_folds()
    log_folds = replace(folds, y=np.log1p(folds.y), log_target=True)
    assert fit_stack(log_folds).result.score == pytest.approx(
        fit_stack(folds).result.score, rel=0.1
    )


@pytest.mark.parametrize("shape", [(2, 30, 8), (2, 8, 30)])
def test_orthogonalize_equalizes_singular_values_and_preserves_vectors(shape):
    g = np.random.default_rng(0).normal(size=shape) * np.geomspace(1, 0.2, shape[2])
    u, _, vt = np.linalg.svd(g, full_matrices=False)
    projected = u.mT @ orthogonalize(g) @ vt.mT
    values = np.diagonal(projected, axis1=1, axis2=2)
    np.testing.assert_allclose(projected, values[:, :, None] * np.eye(8), atol=1e-9)
    assert values == pytest.approx(0.95, abs=0.3)


def test_l1_penalty_zeroes_small_weights_in_first_layer_only():
    hyper = Hyperparameters(depth=1, l1=2)
    folds = Folds.from_holdout(np.zeros((9, 2), np.float32), np.arange(9.0), 5, 1)
    learner = Learner(folds, hyper, 1, RMSE, np.random.default_rng(0))
    state = learner.network.get_state()
    learner.network.values[:] = 0.1
    state["0.w"][0, 0] = -0.5
    learner.optimizer.step(0.1)
    np.testing.assert_allclose(state["0.w"][0, :, 0], [-0.3, 0])
    assert state["2.w"] == pytest.approx(0.1)
