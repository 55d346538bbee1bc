"""Learning curves of a deep ReLU network under each initialization."""

from pathlib import Path

import numpy as np

from hpsearch.experiments.context import Claim, Curves, ExperimentContext, ExperimentResult
from hpsearch.nn.dense import INITIALIZERS
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.reporting.canvas import draw_median_band, open_figure

EPOCHS = 30


def run_experiment(context: ExperimentContext, path: Path) -> ExperimentResult:
    curves = {
        init: context.train(Hyperparameters(init=init, init_std=0.01, lr=0.01), EPOCHS)
        for init in INITIALIZERS
    }
    with open_figure(path, 10, 4) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for init, result in curves.items():
            label = "deviation 0.01" if init == "normal" else init.replace("_", " ")
            for axes, runs in zip(panels, (result.train, result.validation)):
                draw_median_band(
                    axes, range(1, EPOCHS + 1), runs, label, ls="--" if init == "normal" else "-"
                )
        for axes, title in zip(panels, ("training", "validation")):
            axes.set(title=title, xlabel="epoch")
        panels[0].set(ylabel=context.metric.label, ylim=context.get_score_limits())
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    rows = [row for init, result in curves.items() for row in result.to_rows(init)]
    return ExperimentResult(context.build_header("init"), rows, _evaluate_claims(context, curves))


def _evaluate_claims(context: ExperimentContext, curves: dict[str, Curves]) -> list[Claim]:
    zeros = curves["zeros"]
    state = zeros.fits[0].learner.network.get_state()
    weights = next(array[0] for name, array in state.items() if name.endswith(".w"))
    distinct_units = np.unique(weights, axis=1).shape[1]
    mean_scores = {
        init: float(np.median(result.train, axis=0).mean()) for init, result in curves.items()
    }
    best_he = max(
        (init for init in mean_scores if init.startswith("he")), key=mean_scores.__getitem__
    )
    best_other = max(
        (init for init in mean_scores if not init.startswith("he")), key=mean_scores.__getitem__
    )
    return [
        Claim(
            distinct_units == 1 and zeros.get_final_score() < context.baseline_score + 0.02,
            "with zeros the hidden units stay identical and the network does not learn",
            f"{distinct_units} distinct unit of {weights.shape[1]}; "
            f"training {context.metric.label} {zeros.get_final_score():.2f}, "
            f"and {context.baseline_score:.2f} for a constant prediction",
        ),
        Claim(
            mean_scores[best_he] > mean_scores[best_other] + 0.01,
            "He is best on a deep ReLU network with SGD at 0.01",
            f"training {context.metric.label} averages {mean_scores[best_he]:.2f} "
            f"over the epochs with {best_he}, and {mean_scores[best_other]:.2f} with {best_other}",
        ),
    ]
