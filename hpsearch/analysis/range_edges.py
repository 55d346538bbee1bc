"""Detection of ranges whose optimum may lie outside them, and the search space of `--refine`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hpsearch.analysis.effects import estimate_effects
from hpsearch.search.records import Run, list_finished_trials
from hpsearch.search.space import Dimension, Range, Space, contains_value
from hpsearch.search.trial import Trial

EDGE_WIDTH = 0.15  # as a fraction of the range
MARGIN = 0.1
MIN_VARIANCE_SHARE, MAX_P_VALUE = 0.03, 0.01


@dataclass(frozen=True)
class RangeEdge:
    name: str
    side: str  # "upper" or "lower"
    current: Range
    suggested: Range


def get_latest_round(run: Run) -> tuple[list[Trial], Space]:
    last_round = max((key.round for key in run.studies), default=1)
    studies = [study for key, study in sorted(run.studies.items()) if key.round == last_round]
    return list_finished_trials(studies), studies[0].space if last_round > 1 else run.space


def find_range_edges(run: Run, trials: list[Trial], space: Space) -> list[RangeEdge]:
    """Range edges that most of the best trials are near and toward which the score improves."""
    edges, first_space = [], run.space
    for name, effect in estimate_effects(trials, space, run.sign).items():
        dimension, first_dimension = space.searched[name], first_space.searched.get(name)
        best = _select_top_decile(run, trials, name, dimension)
        if (
            not isinstance(dimension, Range)
            or not isinstance(first_dimension, Range)
            or len(best) < 3
        ):
            continue
        if effect.share < MIN_VARIANCE_SHARE or effect.p_value > MAX_P_VALUE:
            continue
        if _is_plateau(run, trials, name, dimension):
            continue
        positions = np.array([dimension.to_unit(trial.params[name]) for trial in best])
        top, bottom = np.nanmax(effect.curve), np.nanmin(effect.curve)
        near_top = top - 0.1 * (top - bottom)
        # A later round's edge counts only if the first round did not search beyond it.
        if np.median(positions) > 1 - EDGE_WIDTH and effect.curve[-1] >= near_top:
            wider = _slice_range(run, name, dimension, max(0.0, positions.min() - MARGIN), 1.5)
            if wider.high > dimension.high >= first_dimension.high:
                edges.append(RangeEdge(name, "upper", dimension, wider))
        elif np.median(positions) < EDGE_WIDTH and effect.curve[0] >= near_top:
            wider = _slice_range(run, name, dimension, -0.5, min(1.0, positions.max() + MARGIN))
            if wider.low < dimension.low <= first_dimension.low:
                edges.append(RangeEdge(name, "lower", dimension, wider))
    return edges


def build_refined_space(run: Run, *, widen: bool = True) -> Space:
    """The first round's space, narrowed to its best trials and widened past crowded edges."""
    trials, space = list_finished_trials(run.list_first_round_studies()), run.space
    searched = dict(space.searched)
    for name, dimension in space.searched.items():
        if isinstance(dimension, Range) and (
            best := _select_top_decile(run, trials, name, dimension)
        ):
            positions = [dimension.to_unit(trial.params[name]) for trial in best]
            low, high = max(0.0, min(positions) - MARGIN), min(1.0, max(positions) + MARGIN)
            searched[name] = _slice_range(run, name, dimension, low, high)
    if widen:
        searched |= {edge.name: edge.suggested for edge in find_range_edges(run, trials, space)}
    return Space(space.fixed, searched)


def _rank_trials_with_parameter(
    run: Run, trials: list[Trial], name: str, dimension: Dimension
) -> list[Trial]:
    return run.rank_trials(
        trial for trial in trials if contains_value(dimension, trial.params.get(name, ...))
    )


def _select_top_decile(
    run: Run, trials: list[Trial], name: str, dimension: Dimension
) -> list[Trial]:
    """The best 10% (at least 5) of the trials that have the parameter `name`."""
    trial_count = sum(name in trial.params for trial in trials)
    return _rank_trials_with_parameter(run, trials, name, dimension)[: max(5, trial_count // 10)]


def _is_plateau(run: Run, trials: list[Trial], name: str, dimension: Range) -> bool:
    """True if distant values tie for the best score, so that a wider range gains nothing."""
    ranked = _rank_trials_with_parameter(run, trials, name, dimension)
    tied = [
        t
        for t in ranked
        if t.result.get_score_key(run.sign) == ranked[0].result.get_score_key(run.sign)
    ]
    positions = [dimension.to_unit(trial.params[name]) for trial in tied]
    return len(tied) > 2 and max(positions) - min(positions) > EDGE_WIDTH


def _infer_limits(dimension: Range) -> tuple[float, float]:
    """Limits for a problem that declares none: do not cross 0 or 1, which often bound validity."""
    lowest, highest = -math.inf, math.inf
    if dimension.low >= 0:
        lowest = 1 if dimension.is_integer and dimension.low >= 1 else 0
    if dimension.high <= 1 and not dimension.log:
        highest = 0 if dimension.high <= 0 else (1 + dimension.high) / 2
    return lowest, highest


def _slice_range(run: Run, name: str, dimension: Range, start: float, stop: float) -> Range:
    """The range between two relative positions, rounded and clipped to the parameter's limits."""
    low, high = dimension.from_unit(start), dimension.from_unit(stop)
    if dimension.step:
        low = dimension.low + dimension.step * math.floor(
            (low - dimension.low) / dimension.step + 1e-9
        )
        high = dimension.low + dimension.step * math.ceil(
            (high - dimension.low) / dimension.step - 1e-9
        )
        low, high = round(low, 12), round(high, 12)
    elif dimension.is_integer:
        low, high = math.floor(low + 1e-9), math.ceil(high - 1e-9)
    else:
        low, high = float(f"{low:.2g}"), float(f"{high:.2g}")
    lowest, highest = run.manifest.problem.limits.get(name) or _infer_limits(dimension)
    value_type = type(dimension.low)
    low = dimension.low if start == 0 else value_type(max(low, min(lowest, dimension.low)))
    high = dimension.high if stop == 1 else value_type(min(high, highest))
    if low >= high or (dimension.log and low <= 0):
        return dimension
    return replace(dimension, low=low, high=high)
