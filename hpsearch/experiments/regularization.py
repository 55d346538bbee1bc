"""Weight decay and dropout against overfitting, on a small training set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpsearch.experiments.context import Claim, Curves, ExperimentContext, ExperimentResult
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.training import FitResult, FitStatus
from hpsearch.reporting.canvas import draw_median_band, open_figure

EPOCHS, TRAIN_ROWS = 60, 300
UNREGULARIZED = Hyperparameters(depth=1, lr=0.05)
VARIANTS = {
    "plain": UNREGULARIZED,
    "weight decay 0.1": replace(UNREGULARIZED, weight_decay=0.1),
    "dropout 0.85": replace(UNREGULARIZED, dropout=0.85),
}


def run_experiment(context: ExperimentContext, path: Path) -> ExperimentResult:
    fold = _subsample_fold(context)
    runs = {name: _train_variant(context, hyper, fold) for name, hyper in VARIANTS.items()}
    with open_figure(path, 11, 6) as figure:
        grid = figure.subplots(2, len(runs), sharex=True, sharey="row")
        for panels, (name, measures) in zip(grid.T, runs.items()):
            for axes, curves in zip(panels, measures):
                draw_median_band(axes, range(1, EPOCHS + 1), curves.train, "training")
                draw_median_band(
                    axes, range(1, EPOCHS + 1), curves.validation, "validation", ls=":"
                )
            panels[0].set_title(name)
            panels[1].set_xlabel("epoch")
        grid[0, 0].set(
            ylabel=f"{context.metric.label} in inference mode", ylim=context.get_score_limits()
        )
        grid[1, 0].set(ylabel="loss in inference mode", ylim=(0, None))
        grid[0, 0].legend()
    plain_scores, plain_losses = runs["plain"]
    # Compare losses, since accuracy saturates at 100% and hides further overfitting.
    claims = [
        Claim(
            _narrows_gap(losses, plain_losses)
            and context.has_learned(
                scores.get_final_score(validation=True),
                plain_scores.get_final_score(validation=True),
            ),
            f"{name} narrows the gap between training and validation, and the model still learns",
            f"gap in loss {-_compute_gap(losses):.2f} against {-_compute_gap(plain_losses):.2f}, "
            f"and in {context.metric.label} {_compute_gap(scores):.3f} "
            f"against {_compute_gap(plain_scores):.3f}; validation "
            f"{scores.get_final_score(validation=True):.2f} against "
            f"{plain_scores.get_final_score(validation=True):.2f}",
        )
        for name, (scores, losses) in runs.items()
        if name != "plain"
    ]
    rows = [
        row + loss_row[-2:]
        for name, (scores, losses) in runs.items()
        for row, loss_row in zip(scores.to_rows(name), losses.to_rows())
    ]
    return ExperimentResult(
        [*context.build_header("variant"), "train_loss", "val_loss"], rows, claims
    )


def _subsample_fold(context: ExperimentContext) -> Folds:
    fold = context.fold
    train = np.random.default_rng(context.seed).permutation(fold.train[0])[:TRAIN_ROWS]
    rows = np.concatenate([train, fold.validation_rows])
    indices = np.split(np.arange(len(rows)), [len(train)])
    return replace(
        fold,
        x=fold.x[rows],
        y=fold.y[rows],
        weights=fold.get_weights(rows),
        train=indices[:1],
        validation=indices[1:],
    )


def _train_variant(
    context: ExperimentContext, hyper: Hyperparameters, fold: Folds
) -> tuple[Curves, Curves]:
    """Return scores and losses in inference mode, since dropout would understate the gap."""

    def rescore(progress: FitResult) -> bool:
        progress.train[-1] = progress.learner.score_training_rows()
        return False

    fits = context.train(hyper, EPOCHS, fold, rescore).fits
    for trained in fits:
        if trained.status is FitStatus.COMPLETE:
            rescore(trained)  # `fit` skips the callback after the last epoch
    return context.collect_curves(fits, EPOCHS, "score"), context.collect_curves(
        fits, EPOCHS, "loss"
    )


def _compute_gap(curves: Curves) -> float:
    """Return training minus validation over the last quarter of the epochs, to reduce noise."""
    return float(np.median((curves.train - curves.validation)[:, -EPOCHS // 4 :].mean(axis=1)))


def _narrows_gap(losses: Curves, plain: Curves) -> bool:
    """Return whether `plain` overfits and the gap of `losses` is at least 10% smaller."""
    excess, plain_excess = (
        -_compute_gap(losses),
        -_compute_gap(plain),
    )  # validation loss minus training loss
    return plain_excess > 0 and excess < 0.9 * plain_excess
