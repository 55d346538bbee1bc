"""Effect of the initial weights on activations and gradients, before training."""

from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.experiments.context import SEED_COUNT, Claim, ExperimentContext, ExperimentResult
from hpsearch.nn.activations import Activation
from hpsearch.nn.architecture import Architecture
from hpsearch.nn.dense import Dense
from hpsearch.nn.embeddings import InputLayout
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.losses import CrossEntropy
from hpsearch.reporting.canvas import draw_median_band, open_figure

DEPTH, SAMPLE_COUNT, BIN_COUNT, CLASS_COUNT = 5, 1000, 20, 10
INITS: dict[str, dict[str, Any]] = {
    "deviation 1": {"init": "normal", "init_std": 1.0},
    "deviation 0.01": {"init": "normal", "init_std": 0.01},
    "Xavier": {"init": "xavier_normal"},
    "He": {"init": "he_normal"},
}
HISTOGRAM_RANGES = {"sigmoid": (0, 1), "tanh": (-1, 1), "relu": (0, 3)}
MEASURES = ["mean", "deviation", "gradient", *(f"share_in_bin_{i + 1}" for i in range(BIN_COUNT))]
MEAN, DEVIATION, GRADIENT, HISTOGRAM = 0, 1, 2, slice(3, None)

Measurements = dict[tuple[str, str], np.ndarray]  # (activation, init) -> (seeds, layers, measures)


def run_experiment(context: ExperimentContext, figure: Path) -> ExperimentResult:
    measurements = {
        (activation, init): np.array(
            [_measure_layers(context, activation, init, s) for s in range(SEED_COUNT)]
        )
        for activation in HISTOGRAM_RANGES
        for init in INITS
    }
    _draw_figure(measurements, figure)
    rows = [
        [*configuration, seed, layer + 1, *values[seed, layer].tolist()]
        for configuration, values in measurements.items()
        for seed, layer in np.ndindex(SEED_COUNT, DEPTH)
    ]
    return ExperimentResult(
        ["activation", "init", "seed", "layer", *MEASURES], rows, _evaluate_claims(measurements)
    )


def _measure_layers(
    context: ExperimentContext, activation: str, init: str, seed_index: int
) -> list[list[float]]:
    rng = np.random.default_rng([context.seed, seed_index])
    x, layout = context.fold.x[context.fold.train[0][:SAMPLE_COUNT]], context.fold.layout
    if context.bundled:
        x, layout = (
            rng.standard_normal((SAMPLE_COUNT, 100), np.float32),
            InputLayout.from_width(100),
        )
    hyper = Hyperparameters(depth=DEPTH, activation=activation, **INITS[init])
    network, outputs = Architecture(hyper, layout, CLASS_COUNT).build(rng), []
    x = x[None]  # a stack of one
    for layer in network.layers:
        x = layer.forward(x, True)
        if isinstance(layer, Activation):
            outputs.append(x)
    loss = CrossEntropy()
    y = rng.integers(CLASS_COUNT, size=x.shape[1])
    network.backward(loss.compute_gradient(loss.predict(x[0]), y)[None] / len(y))
    gradients = [layer.w.grad for layer in network.layers if isinstance(layer, Dense)]
    value_range = HISTOGRAM_RANGES[activation]
    return [
        [
            float(y.mean()),
            float(y.std()),
            float(np.sqrt(np.square(gradient, dtype=float).mean())),
            *np.histogram(y.clip(*value_range), BIN_COUNT, value_range)[0] / y.size,
        ]
        for y, gradient in zip(outputs, gradients)
    ]


def _evaluate_claims(measurements: Measurements) -> list[Claim]:
    median = {
        configuration: np.median(values, axis=0) for configuration, values in measurements.items()
    }
    wide, narrow, xavier = (median["sigmoid", init] for init in list(INITS)[:3])
    saturated_fraction = float(wide[-1, HISTOGRAM][[0, 1, -2, -1]].sum())
    central_fraction = float(narrow[-1, HISTOGRAM][BIN_COUNT // 2 - 2 : BIN_COUNT // 2 + 2].sum())
    final_stds = xavier[-1, DEVIATION], narrow[-1, DEVIATION]
    std_ratios = {
        i: median["relu", i][-1, DEVIATION] / median["relu", i][0, DEVIATION] for i in INITS
    }
    gradient_ratio = xavier[0, GRADIENT] / xavier[-1, GRADIENT]
    return [
        Claim(
            saturated_fraction > 0.5,
            "sigmoid with deviation 1 concentrates at 0 and 1",
            f"{saturated_fraction:.0%} of layer {DEPTH} is within 0.1 of them",
        ),
        Claim(
            central_fraction > 0.9,
            "sigmoid with deviation 0.01 concentrates at 0.5",
            f"{central_fraction:.0%} of layer {DEPTH} is within 0.1 of it",
        ),
        Claim(
            final_stds[0] > 3 * final_stds[1],
            "sigmoid with Xavier has a wider distribution",
            f"deviation {final_stds[0]:.2f} in layer {DEPTH}, against {final_stds[1]:.3f}",
        ),
        Claim(
            std_ratios["Xavier"] < 0.5 < std_ratios["He"] < 2,
            "ReLU activations shrink with depth under Xavier and keep their scale under He",
            f"layer {DEPTH} keeps {std_ratios['Xavier']:.0%} and {std_ratios['He']:.0%} "
            f"of layer 1's deviation",
        ),
        Claim(
            gradient_ratio < 0.1,
            "gradients vanish toward the input of a deep sigmoid network",
            f"with Xavier, layer 1's is {gradient_ratio:.2g} times layer {DEPTH}'s",
        ),
    ]


def _draw_figure(measurements: Measurements, path: Path) -> None:
    """Draw a row per activation: a histogram per layer and initializer, then the gradients."""
    layers = np.arange(1, DEPTH + 1)
    with open_figure(path, 15, 8.5) as figure:
        grid = figure.subplots(len(HISTOGRAM_RANGES), len(INITS) + 1)
        for panels, activation in zip(grid, HISTOGRAM_RANGES):
            edges = np.linspace(*HISTOGRAM_RANGES[activation], BIN_COUNT + 1)
            for index, (axes, init) in enumerate(zip(panels, INITS)):
                values = measurements[activation, init]
                for layer, fractions in zip(layers, values[:, :, HISTOGRAM].mean(axis=0)):
                    heights = layer + 0.9 * np.sqrt(fractions / fractions.max())
                    axes.stairs(heights, edges, baseline=layer, fill=True, color=f"C{index}")
                axes.set(title=f"{activation}, {init}", yticks=layers, ylim=(0.9, DEPTH + 1))
                log_gradients = np.log10(values[:, :, GRADIENT].clip(1e-30))
                draw_median_band(panels[-1], layers, log_gradients, init, marker="o", ms=3)
            panels[0].set_ylabel("layer")
            panels[-1].set(title=f"{activation}, gradient", xticks=layers, xlabel="layer")
            panels[-1].set_ylabel("log10 of its root mean square")
        figure.supxlabel(
            "Activation. Bar heights are square roots; ReLU's last bar holds all above 3.",
            size=10,
        )
