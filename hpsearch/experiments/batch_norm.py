"""Training with and without batch norm, over a sweep of initial deviations."""

from pathlib import Path

import numpy as np

from hpsearch.experiments.context import Claim, Curves, ExperimentContext, ExperimentResult
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.reporting.canvas import draw_median_band, open_figure

EPOCHS = 15
INIT_STDS = [1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001]
LABELS = {True: "with batch norm", False: "without"}


def run_experiment(context: ExperimentContext, path: Path) -> ExperimentResult:
    curves = {
        (std, batch_norm): context.train(
            Hyperparameters(depth=5, init="normal", init_std=std, batch_norm=batch_norm), EPOCHS
        )
        for std in INIT_STDS
        for batch_norm in LABELS
    }
    with open_figure(path, 13, 4.8) as figure:
        grid = figure.subplots(2, len(INIT_STDS), sharex=True, sharey=True)
        for (std, batch_norm), result in curves.items():
            panels = grid[:, INIT_STDS.index(std)]
            for axes, runs in zip(panels, (result.train, result.validation)):
                draw_median_band(axes, range(1, EPOCHS + 1), runs, LABELS[batch_norm])
            panels[0].set_title(f"deviation {std:g}")
            panels[1].set_xlabel("epoch")
        for axes, split in zip(grid[:, 0], ("training", "validation")):
            axes.set(ylabel=f"{split} {context.metric.label}", ylim=context.get_score_limits())
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    rows = [
        row for configuration, result in curves.items() for row in result.to_rows(*configuration)
    ]
    return ExperimentResult(
        context.build_header("init_std", "batch_norm"), rows, _evaluate_claims(context, curves)
    )


def _evaluate_claims(
    context: ExperimentContext, curves: dict[tuple[float, bool], Curves]
) -> list[Claim]:
    early_scores = {
        key: np.median(c.train[:, : EPOCHS // 3], axis=0).mean() for key, c in curves.items()
    }
    faster_count = sum(
        early_scores[std, True] > early_scores[std, False] + 0.01 for std in INIT_STDS
    )
    best = max(result.get_final_score() for result in curves.values())
    learned_counts = {
        n: sum(context.has_learned(curves[s, n].get_final_score(), best) for s in INIT_STDS)
        for n in LABELS
    }
    validation = {
        n: max(curves[s, n].get_final_score(validation=True) for s in INIT_STDS) for n in LABELS
    }
    return [
        Claim(
            faster_count > len(INIT_STDS) / 2,
            f"with batch norm, training {context.metric.label} rises faster",
            f"ahead in the first {EPOCHS // 3} epochs "
            f"at {faster_count} of {len(INIT_STDS)} deviations",
        ),
        Claim(
            learned_counts[True] > learned_counts[False],
            "it learns over a wider range of initial deviations",
            f"{learned_counts[True]} of {len(INIT_STDS)} with it, {learned_counts[False]} without",
        ),
        Claim(
            validation[True] >= validation[False],
            "the validation score is no worse, which can fail on small datasets",
            f"at best {validation[True]:.2f} with it, {validation[False]:.2f} without",
        ),
    ]
