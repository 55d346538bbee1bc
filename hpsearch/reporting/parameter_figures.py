"""Figures of the parameters: their importance and the sampled values."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from hpsearch.analysis.effects import ParameterEffect
from hpsearch.analysis.overflow import MAX_MAGNITUDE
from hpsearch.metrics.statistics import SIGNIFICANCE_LEVEL
from hpsearch.reporting.canvas import (
    COLORS,
    Margins,
    estimate_text_width,
    is_drawable,
    open_axes,
    open_figure,
    set_log_scale,
)
from hpsearch.reporting.formats import (
    format_parameter,
    get_group_name,
    truncate_label,
    truncate_labels,
)
from hpsearch.reporting.run_report import RunReport
from hpsearch.search.space import Dimension, Range
from hpsearch.search.trial import Trial

MAX_BARS, INSIGNIFICANT_COLOR = 20, "#b5d3e6"
MAX_UNRANKED_PARAMETERS = 4


def draw_importance(effects: dict[str, ParameterEffect], path: Path) -> None:
    if not effects:
        return
    names = sorted(effects, key=lambda name: effects[name].share)[-MAX_BARS:]
    labels = truncate_labels(names, 26)
    margins = Margins(left=0.2 + estimate_text_width(labels), top=0.05)
    with open_axes(path, height=0.75 + 0.28 * len(names), margins=margins) as axes:
        shares = [100 * effects[name].share for name in names]
        colors = [
            COLORS[0] if effects[name].p_value <= SIGNIFICANCE_LEVEL else INSIGNIFICANT_COLOR
            for name in names
        ]
        axes.bar_label(axes.barh(labels, shares, 0.6, color=colors), fmt="%.0f%%", padding=3)
        axes.set(xlabel="share of the score's variation (%)", xlim=(0, 112))


def draw_coverage(report: RunReport, path: Path) -> None:
    """Scatter each sampler's trials over the two most important parameters."""
    run, searched, names = report.run, report.space.searched, _select_plotted_parameters(report)
    trials = [
        t for t in report.trials if all(_has_parameter(t, name, searched[name]) for name in names)
    ]
    if not names or not (ranked := run.rank_trials(trials)):
        return
    groups = list(dict.fromkeys(map(get_group_name, trials)))
    if not (drawable := [t.result.score for t in ranked if is_drawable(t.result.score)]):
        return
    limits = np.quantile(drawable, [0.05, 0.95])
    scale = {"norm": Normalize(*limits), "cmap": "viridis" if run.sign > 0 else "viridis_r"}
    y_labels = _format_choice_labels(searched[names[1]], names[1]) if len(names) > 1 else []
    left = 0.5 + max(0.4, estimate_text_width(y_labels))
    width, height = 2.2 + 3 * len(groups), 3.5
    with open_figure(path, width, height, margins=Margins(left=left, right=1.15)) as figure:
        panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
        for axes, group in zip(panels, groups):
            group_trials = [trial for trial in trials if get_group_name(trial) == group]
            complete = run.rank_trials(group_trials)[::-1]
            others = _compute_coordinates(
                searched, [trial for trial in group_trials if not trial.result.is_rankable], names
            )
            size = 22 if len(group_trials) < 300 else 7
            axes.scatter(*others, marker="x", s=size * 0.7, c="#bbbbbb", lw=0.8)
            coordinates = _compute_coordinates(searched, complete, names)
            scores = np.clip([t.result.score for t in complete], -MAX_MAGNITUDE, MAX_MAGNITUDE)
            scatter = axes.scatter(*coordinates, c=scores, s=size, lw=0, **scale)
            if report.ranked[0] in complete[-1:]:
                winner = _compute_coordinates(searched, complete[-1:], names)
                axes.plot(*winner, "o", ms=11, mfc="none", mec=COLORS[1])
            axes.set(title=group, xlabel=truncate_label(names[0], 36))
        panels[0].set_ylabel(truncate_label(names[1], 36) if len(names) > 1 else "trial")
        for axis, name in zip((panels[0].xaxis, panels[0].yaxis), names):
            _scale_axis(axis, searched[name], name)
        box = panels[-1].get_position()
        colorbar_axes = figure.add_axes((1 - 1.05 / width, box.y0, 0.12 / width, box.height))
        figure.colorbar(scatter, colorbar_axes, label=truncate_label(report.value_name, 36))


def _select_plotted_parameters(report: RunReport) -> list[str]:
    """Up to two of the best trial's parameters; those of different branches never co-occur."""
    searched = report.space.searched
    best, effects = report.ranked[0].params if report.ranked else {}, report.effects
    names = [name for name in searched if name in best]
    if not effects and len(names) > MAX_UNRANKED_PARAMETERS:  # any two would be an arbitrary pick
        return []
    names.sort(key=lambda name: -effects[name].share if name in effects else 0)

    def varies_with_first(name: str) -> bool:
        """False for the parameter that selects the branch containing `names[0]`."""
        configurations = [t.params for t in report.trials if {name, names[0]} <= t.params.keys()]
        return any(params[name] != configurations[0][name] for params in configurations)

    pairs = ([names[0], name] for name in names[1:] if varies_with_first(name))
    # Choices go on the y axis, which has room for their names.
    return sorted(next(pairs, names[:1]), key=lambda name: isinstance(searched[name], tuple))


def _has_parameter(trial: Trial, name: str, dimension: Dimension) -> bool:
    value = trial.params.get(name, ...)
    return value in dimension if isinstance(dimension, tuple) else isinstance(value, int | float)


def _compute_coordinates(
    searched: dict[str, Dimension], trials: list[Trial], names: list[str]
) -> list[list[float]]:
    def compute_coordinate(trial: Trial, name: str) -> float:
        dimension = searched[name]
        if isinstance(dimension, Range):
            return float(trial.params[name])
        # Add jitter, so that trials with the same choice do not overlap.
        jitter_step = (0.618, 0.755)[names.index(name)]
        return dimension.index(trial.params[name]) + 0.4 * (trial.number * jitter_step % 1 - 0.5)

    coordinates = [[compute_coordinate(trial, name) for trial in trials] for name in names]
    return coordinates if len(names) > 1 else [*coordinates, [trial.number for trial in trials]]


def _format_choice_labels(dimension: Dimension, name: str, max_length: int = 14) -> list[str]:
    choices = dimension if isinstance(dimension, tuple) else ()
    return truncate_labels([format_parameter(name, choice) for choice in choices], max_length)


def _scale_axis(axis: Any, dimension: Dimension, name: str) -> None:
    if isinstance(dimension, tuple):
        max_length = max(5, 36 // len(dimension)) if axis.axis_name == "x" else 14
        axis.set_ticks(range(len(dimension)), _format_choice_labels(dimension, name, max_length))
    elif dimension.log:
        set_log_scale(axis)
    elif dimension.is_integer:
        axis.set_major_locator(MaxNLocator(6, integer=True))
