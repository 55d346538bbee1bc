"""Figures of the search. Each function writes its file, or nothing if it has nothing to show."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hpsearch.analysis.comparison import accumulate_best, select_trials_to_reevaluate
from hpsearch.analysis.overflow import MAX_MAGNITUDE
from hpsearch.reporting.canvas import (
    COLORS,
    GRAY,
    GROUP_COLORS,
    Margins,
    add_top_legend,
    compute_score_limits,
    draw_median_band,
    is_drawable,
    mask_undrawable,
    open_axes,
)
from hpsearch.reporting.formats import get_group_name, truncate_label
from hpsearch.reporting.run_report import RunReport
from hpsearch.search.records import list_finished_trials
from hpsearch.search.trial import Trial

MAX_CURVES = 10
MAX_CURVE_BINS = 1000  # more than a figure has pixel columns
OFF_SCALE_LABEL = "NaN, ∞ or huge"


def draw_progress(report: RunReport, path: Path, *, by_work: bool) -> None:
    """Best score so far, against the trial count or, with `by_work`, the cumulative GFLOP."""
    run = report.run
    studies = [
        trials
        for study in run.list_first_round_studies()
        if run.rank_trials(trials := study.list_finished_prefix())
    ]
    has_work = any(trial.result.work for trial in report.trials)
    if not studies or (by_work and not (has_work and report.comparison)):
        return
    if not any(is_drawable(run.rank_trials(trials)[0].result.score) for trials in studies):
        return
    with open_axes(path, margins=Margins(top=0.55)) as axes:  # for two lines of legend
        for sampler in sorted({trials[0].study.sampler for trials in studies}):
            repeats = [trials for trials in studies if trials[0].study.sampler == sampler]
            _draw_repeats(axes, repeats, run.sign, by_work)
        _draw_later_rounds(
            axes, report, max(_accumulate_cost(t, by_work)[-1] for t in studies), by_work
        )
        if len(studies) > 1 and is_drawable(report.ranked[0].result.score):
            # The median curves end short of the best score.
            axes.axhline(report.ranked[0].result.score, color=GRAY, lw=1, label="best trial")
        if (ensemble_score := report.get_ensemble_score()) is not None:
            axes.axhline(ensemble_score, color=COLORS[3], ls="dashed", label="ensemble")
        off_scale = [
            _accumulate_cost(trials, by_work)[
                np.abs(accumulate_best(trials, run.sign)) > MAX_MAGNITUDE
            ]
            for trials in studies
        ]
        _mark_off_scale(axes, np.concatenate(off_scale))
        _clip_early_outliers(axes, report)
        axes.set(
            xlabel="training work (GFLOP)" if by_work else "trials",
            ylabel=f"best {truncate_label(report.value_name, 32)}",
            xlim=(0, None),
        )
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=not by_work, steps=[1, 2, 5, 10]))
        add_top_legend(axes, 3)


def draw_reevaluation(report: RunReport, path: Path) -> None:
    run = report.run
    winners = [trial for trial in select_trials_to_reevaluate(run) if trial.id in run.new_seeds]
    if all(set(run.new_seeds[trial.id]) == {trial.result.score} for trial in winners):
        return
    if not any(is_drawable(score) for trial in winners for score in run.new_seeds[trial.id]):
        return
    winners.sort(key=lambda trial: (trial.study.round, trial.study))
    groups = [get_group_name(trial) for trial in winners]
    with open_axes(path, margins=Margins(top=0.55)) as axes:
        for x, (trial, group) in enumerate(zip(winners, groups)):
            scores, color = run.new_seeds[trial.id], GROUP_COLORS[group]
            axes.plot([x] * len(scores), mask_undrawable(scores), "o", ms=4, alpha=0.5, color=color)
            axes.plot(x, mask_undrawable(trial.result.score), "*", ms=11, color=color)
        off_scale = [
            x
            for x, trial in enumerate(winners)
            if not all(map(is_drawable, [trial.result.score, *run.new_seeds[trial.id]]))
        ]
        _mark_off_scale(axes, np.array(off_scale))
        tick_positions = {
            g: np.mean([i for i, name in enumerate(groups) if name == g]) for g in groups
        }
        axes.set_xticks(list(tick_positions.values()), list(tick_positions))
        axes.plot([], "k*", ms=9, label="score it won with")
        axes.plot([], "ko", ms=4, alpha=0.5, label="same values, new seed")
        axes.set(ylabel=truncate_label(report.value_name, 36), xlim=(-0.7, len(winners) - 0.3))
        add_top_legend(axes)


def draw_reported_values(report: RunReport, path: Path) -> None:
    """The intermediate values of the best trials, if user code reports any."""
    trials = [trial for trial in report.ranked[:MAX_CURVES] if len(trial.result.curve) > 1]
    if not trials:
        return
    curves = [_extract_curve(trial) for trial in trials]
    if all(np.isnan(values).all() for _, values in curves):
        return
    with open_axes(path, margins=Margins(top=0.55)) as axes:
        for index, (trial, (steps, values)) in enumerate(zip(trials, curves)):
            line: Any = (
                {"color": COLORS[0], "zorder": 3} if not index else {"color": GRAY, "lw": 0.7}
            )
            label = {0: f"trial {trial.number}", 1: f"the next {len(trials) - 1}"}.get(index)
            steps, values = _downsample_curve(steps, values)
            is_gap = np.r_[True, np.isnan(values), True]
            isolated = is_gap[:-2] & is_gap[2:]  # no line segment would show these
            if isolated.any():
                line |= {"marker": ".", "markevery": isolated.tolist()}
            axes.plot(steps, values, label=label, **line)
        _mark_off_scale(axes, np.concatenate([steps[np.isnan(values)] for steps, values in curves]))
        limits = compute_score_limits([values for _, values in curves], is_share=False)
        axes.set(xlabel="step", ylabel=truncate_label(report.value_name, 36), ylim=limits)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        add_top_legend(axes)


def _extract_curve(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """The steps in ascending order, and their values with NaN for the undrawable ones."""
    steps, values = zip(*sorted(trial.result.get_reports().items()))
    return np.array(steps, float), mask_undrawable(values)


def _downsample_curve(steps: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep each bin's minimum and maximum, so that spikes remain visible."""
    if len(steps) <= 2 * MAX_CURVE_BINS:
        return steps, values
    indices = [0, len(steps) - 1]
    for members in np.array_split(np.arange(len(steps)), MAX_CURVE_BINS):
        drawable = members[~np.isnan(values[members])]
        if len(drawable):
            indices += drawable[[values[drawable].argmin(), values[drawable].argmax()]].tolist()
        else:
            indices.append(int(members[0]))
    kept = np.unique(indices)
    return steps[kept], values[kept]


def _mark_off_scale(axes: Axes, positions: np.ndarray) -> None:
    """Draw a cross on the top edge at each x position that has an undrawable value."""
    if not len(positions):
        return
    positions = np.unique(positions)
    bins = (positions - positions[0]) * MAX_CURVE_BINS // (np.ptp(positions) or 1)
    positions = positions[np.unique(bins, return_index=True)[1]]
    style: Any = {"color": COLORS[3], "ms": 5, "transform": axes.get_xaxis_transform()}
    axes.plot(positions, np.full(len(positions), 0.98), "x", label=OFF_SCALE_LABEL, **style)


def _accumulate_cost(trials: list[Trial], by_work: bool) -> np.ndarray:
    return np.cumsum([trial.result.work / 1e9 if by_work else 1 for trial in trials])


def _draw_repeats(axes: Axes, repeats: list[list[Trial]], sign: int, by_work: bool) -> None:
    costs = [_accumulate_cost(trials, by_work) for trials in repeats]
    grid = np.unique(np.concatenate(costs))
    grid = grid[(grid >= max(s[0] for s in costs)) & (grid <= min(s[-1] for s in costs))]
    curves = [mask_undrawable(accumulate_best(trials, sign)) for trials in repeats]
    runs = np.array([c[np.searchsorted(s, grid, "right") - 1] for c, s in zip(curves, costs)])
    name = get_group_name(repeats[0][0])
    line = {"color": GROUP_COLORS[name], "marker": "o" if len(grid) < 3 else ""}
    draw_median_band(axes, grid, runs, name, drawstyle="steps-post", **line)


def _draw_later_rounds(axes: Axes, report: RunReport, start: float, by_work: bool) -> None:
    """Their curve starts at the best trial of the first round."""
    run = report.run
    later = [trial for trial in report.trials if trial.study.round > 1]
    if later:
        curve = accumulate_best(
            [run.rank_trials(list_finished_trials(run.list_first_round_studies()))[0], *later],
            run.sign,
        )
        costs = start + np.append(0, _accumulate_cost(later, by_work))
        axes.step(
            costs,
            mask_undrawable(curve),
            where="post",
            color=GROUP_COLORS["refined"],
            label="refined",
        )


def _clip_early_outliers(axes: Axes, report: RunReport) -> None:
    """Limit the y axis, so that an early outlier does not flatten the rest of the curve."""
    ranked = [trial for trial in report.ranked if is_drawable(trial.result.score)]
    best, lower_quartile = (ranked[index].result.score for index in (0, 3 * len(ranked) // 4))
    span = 10 * (lower_quartile - best)
    if 0 < abs(span) < np.ptp(axes.get_ylim()) / 10:
        axes.set_ylim(*sorted([best - 0.1 * span, best + span]))
