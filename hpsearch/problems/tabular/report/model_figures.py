"""Figures of the saved model on the test rows. Each writes nothing if it has nothing to show."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from hpsearch._utils import output_files
from hpsearch.data.facts import DataFacts
from hpsearch.metrics import METRICS
from hpsearch.metrics.metric import ProportionMetric
from hpsearch.problems.tabular.problem import TrainingDetails
from hpsearch.problems.tabular.records import Evaluation
from hpsearch.reporting.canvas import (
    COLORS,
    GRAY,
    Margins,
    add_top_legend,
    compute_score_limits,
    estimate_text_width,
    open_axes,
    open_figure,
)
from hpsearch.reporting.formats import format_score, truncate_label, truncate_labels
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.trial import Trial

MAX_PLOTTED_CLASSES = 20
MAX_LINE_LENGTH, LINES_PER_MATRIX = 24, 20
UNIT_LIMITS = -0.02, 1.02


def draw_test_errors(evaluation: Evaluation, data: DataFacts, path: Path) -> None:
    if not evaluation.residuals:
        _draw_confusion(np.array(evaluation.confusion), data.classes, path)
        return
    predicted, actual = np.array(evaluation.residuals)
    with open_axes(path) as axes:
        axes.axhline(0, color=GRAY, lw=0.8)
        axes.plot(predicted, actual - predicted, "o", ms=3, alpha=0.5, mew=0, rasterized=True)
        axes.set(xlabel=f"predicted {truncate_label(data.target, 40)}", ylabel="actual − predicted")


def draw_precision_recall(evaluation: Evaluation, path: Path) -> None:
    if not (curve := evaluation.precision_recall):
        return
    with open_axes(path) as axes:
        axes.step([0, *curve.recall], [curve.precision[0], *curve.precision], where="pre")
        axes.axhline(curve.positive_share, color=GRAY, lw=1, ls="dashed", label="a guess")
        if (scores := evaluation.scores).keys() >= {"recall", "precision"}:
            point = scores["recall"].value, scores["precision"].value
            axes.plot(*point, "o", color=COLORS[1], label="as the model decides")
        axes.set(xlabel="recall", ylabel="precision", xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
        add_top_legend(axes)


def draw_calibration(evaluation: Evaluation, path: Path) -> None:
    if not (bins := evaluation.calibration):
        return
    predicted = [entry.predicted for entry in bins]
    lows, highs = zip(*(entry.interval for entry in bins))
    with open_axes(path) as axes:
        axes.plot([0, 1], [0, 1], color=GRAY, lw=1, ls="dashed")
        axes.vlines(predicted, lows, highs, color=COLORS[0], alpha=0.35, lw=2)
        axes.plot(predicted, [entry.observed for entry in bins], "o", color=COLORS[0])
        axes.set(xlabel="predicted probability", ylabel="how often it came true")
        axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)


def _draw_confusion(cells: np.ndarray, classes: Sequence[Any], path: Path) -> None:
    """`cells` has a row for each pair that occurs: the actual class, the predicted, the count."""
    actual, predicted, counts = cells.T
    if actual.max() == len(classes):
        classes = [*classes, "(not in the data)"]
    totals = np.bincount(actual, counts, len(classes))
    shown = np.sort(np.argsort(-totals, kind="stable")[:MAX_PLOTTED_CLASSES])
    inside = np.isin(actual, shown) & np.isin(predicted, shown)
    matrix = np.zeros((len(shown), len(shown)), int)
    matrix[tuple(np.searchsorted(shown, cells[inside, :2].T))] = counts[inside]
    shares = matrix / np.maximum(1, totals[shown, None])
    x_labels, y_labels = _format_class_labels([classes[i] for i in shown.tolist()])
    margins = Margins(left=0.45 + estimate_text_width(y_labels))
    with open_axes(path, height=3.5 if len(shown) < 5 else 4.6, margins=margins) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
        size = min(11, 2 + 60 / len(shown))
        for row, column in np.argwhere(matrix).tolist():
            color = "white" if shares[row, column] > 0.55 else "black"
            text = str(matrix[row, column])
            axes.text(column, row, text, color=color, ha="center", va="center", size=size)
        axes.set_xticks(range(len(shown)), x_labels, size=9)
        axes.set_yticks(range(len(shown)), y_labels, size=9)
        axes.set(xlabel="predicted", ylabel="actual")
        if len(shown) < len(classes):
            axes.set_title(f"The {len(shown)} commonest of {len(classes)} classes")


def _format_class_labels(classes: Sequence[Any]) -> tuple[list[str], list[str]]:
    """The x and y tick labels. Names that do not fit on the x axis are numbered."""
    lines = int(np.clip(LINES_PER_MATRIX // len(classes), 1, 3))
    names = truncate_labels(classes, MAX_LINE_LENGTH * lines)
    if len(names) * max(map(len, names)) <= 40:
        return names, names
    numbers = [
        f"#{number}" if len(names) <= 12 else str(number) for number in range(1, len(names) + 1)
    ]
    width = MAX_LINE_LENGTH + 6
    return numbers, [textwrap.fill(f"{name} ({n})", width) for n, name in zip(numbers, names)]


PANELS_PER_ROW = 5
PANEL_WIDTH, PANEL_HEIGHT = 0.9, 0.74  # of a cell


def draw_top_curves(trials: list[Trial], problem: ProblemSpec, output_directory: Path) -> None:
    """All panels are drawn on one pair of axes; twenty pairs would take ten times as long."""
    metric = METRICS[problem.facts["metric"]]
    if not trials:
        return
    curves = [
        np.array([TrainingDetails.from_result(t.result).train_curve, t.result.curve])
        for t in trials
    ]
    epochs = max(pair.shape[1] for pair in curves)  # a trial that overfits ends sooner
    low, high = compute_score_limits(curves, is_share=isinstance(metric, ProportionMetric))
    heights = [(pair.clip(low, high) - low) / (high - low) * PANEL_HEIGHT for pair in curves]
    x_offsets = np.linspace(0, PANEL_WIDTH, max(2, epochs))
    row_count = -(-len(trials) // PANELS_PER_ROW)
    height, margins = 1.65 * row_count + 0.7, Margins(left=0.65, right=0.05, bottom=0.25, top=0.45)
    with open_figure(output_directory / output_files.CURVES, 10, height, margins=margins) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-0.01, PANELS_PER_ROW - 0.05), ylim=(0.99 - row_count, 1))
        axes.set_axis_off()
        frames, lines = [], []
        for i, trial in enumerate(trials):
            x, y = i % PANELS_PER_ROW, -(i // PANELS_PER_ROW)
            frames.append([(x, y + PANEL_HEIGHT), (x, y), (x + PANEL_WIDTH, y)])
            x_values = x + x_offsets[: heights[i].shape[1]] if epochs > 1 else x + x_offsets
            lines += [np.column_stack(np.broadcast_arrays(x_values, y + h)) for h in heights[i]]
            title = f"Best-{i + 1}: {format_score(trial.result.score)} ({trial.study.sampler})"
            axes.text(x, y + PANEL_HEIGHT + 0.04, title, size=9)
            if x == 0:
                for value, y_offset in ((low, 0.0), (high, PANEL_HEIGHT)):
                    axes.text(
                        -0.03, y + y_offset, format_score(value), size=8, ha="right", va="center"
                    )
            if i + PANELS_PER_ROW >= len(trials):
                axes.text(
                    x + PANEL_WIDTH, y - 0.03, f"epoch {epochs}", size=8, ha="right", va="top"
                )
        axes.add_collection(LineCollection(frames, colors=GRAY, linewidths=0.8))
        axes.add_collection(
            LineCollection(lines, colors=COLORS[:2], linestyles=["solid", "dotted"])
        )
        heading = f"Training (solid) and validation (dotted) {metric.label}, by epoch"
        figure.text(0.065, 1 - 0.3 / height, heading, size=11)
