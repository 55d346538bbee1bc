"""Raw versus scaled inputs, over a sweep of learning rates."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpsearch.data.encoding import NumberEncoder
from hpsearch.experiments.context import Claim, ExperimentContext, ExperimentResult
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.reporting.canvas import draw_median_band, open_figure, set_log_scale

EPOCHS = 10
LEARNING_RATES = [float(f"{rate:.0e}") for rate in np.logspace(-7, 0, 15)]


def run_experiment(context: ExperimentContext, path: Path) -> ExperimentResult:
    folds = {"scaled": context.fold, "raw": replace(context.fold, x=_build_raw_inputs(context))}
    curves = {
        name: [
            context.train(Hyperparameters(depth=2, lr=lr), EPOCHS, fold) for lr in LEARNING_RATES
        ]
        for name, fold in folds.items()
    }
    with open_figure(path, 6.5, 4) as figure:
        axes = figure.subplots()
        for name, results in curves.items():
            runs = np.array([result.validation[:, -1] for result in results]).T
            draw_median_band(
                axes, LEARNING_RATES, runs.clip(-1), f"{name} inputs", marker="o", ms=3
            )
        axes.set(xlabel="learning rate", ylim=context.get_score_limits())
        axes.set_ylabel(f"validation {context.metric.label} after {EPOCHS} epochs")
        set_log_scale(axes.xaxis)
        axes.legend()
    max_rates, evidence = {}, []
    for name, results in curves.items():
        scores = [result.get_final_score(validation=True) for result in results]
        working_rates = [
            lr
            for lr, score in zip(LEARNING_RATES, scores)
            if context.has_learned(score, max(scores))
        ]
        max_rates[name] = max(working_rates, default=0.0)
        rate_range = f"up to lr {max_rates[name]:g}" if working_rates else "at no lr"
        evidence.append(f"{name} inputs learn {rate_range}, with {max(scores):.2f} at best")
    statement = "scaled inputs tolerate a higher learning rate"
    rows = [
        row
        for name in curves
        for lr, c in zip(LEARNING_RATES, curves[name])
        for row in c.to_rows(name, lr)
    ]
    claim = Claim(max_rates["scaled"] > max_rates["raw"], statement, "; ".join(evidence))
    return ExperimentResult(context.build_header("inputs", "lr"), rows, [claim])


def _build_raw_inputs(context: ExperimentContext) -> np.ndarray:
    """Undo the scaling of numeric columns. Pixels share one scale, so each gets a random one."""
    x = context.fold.x.copy()
    if context.dataset.schema.features[0].kind == "pixels":
        x *= 10 ** np.random.default_rng(context.seed).uniform(0, 3, x.shape[1])
        return x
    encoding = context.dataset.encoding
    for encoder, span in zip(encoding.encoders, encoding.spans):
        if isinstance(encoder, NumberEncoder):
            bounded = x[:, span.start]
            z = 3 * bounded / np.sqrt((9 - bounded**2).clip(1e-6))
            x[:, span.start] = z * encoder.scale + encoder.centre
    return x
