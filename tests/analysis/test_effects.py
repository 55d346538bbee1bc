"""Parameter importance on simulated studies with known effects."""

from pkgutil import resolve_name

import numpy as np
import pytest

from hpsearch.analysis.effects import estimate_effects
from hpsearch.pruners import PRUNERS
from hpsearch.pruners.rules import Reports
from hpsearch.search.space import Range, Space
from hpsearch.search.trial import Result, StudyKey, Trial, TrialState

UNIT = Range(0.0, 1.0)
SPACE = Space({}, {"norm": (False, True), "width": UNIT, "speed": UNIT, "idle": UNIT})
STEPS = 24


def make_complete_trial(number, params, value):
    return Trial(StudyKey("tpe", 1), number, params, Result(TrialState.COMPLETE, (value,)))


def compute_shares(trials, space=SPACE, sign=1):
    return {name: effect.share for name, effect in estimate_effects(trials, space, sign).items()}


def simulate_study(seed, pruner, *, adaptive, initial_lag):
    """Of the final score's variance, "norm" explains 91%, "width" 8% and noise 1%.

    "speed" changes only how fast a trial converges, which is what a pruner sees.
    """
    rng, rule, trials = np.random.default_rng(seed), resolve_name(PRUNERS[pruner])(1, STEPS), []
    for number in range(100):
        params = dict(zip(SPACE.searched, [bool(rng.integers(2)), *rng.random(3).tolist()]))
        if adaptive and number >= 10:  # as TPE does: mostly near the best, in every parameter
            best = max((t for t in trials if t.result.is_complete), key=lambda t: t.result.value)
            for name in (name for name in params if rng.random() < 0.8):
                near = np.clip(best.params[name] + rng.normal(0, 0.15), 0, 1)
                params[name] = best.params[name] if name == "norm" else float(near)
        final = 0.66 + 0.16 * params["norm"] + 0.08 * params["width"]
        lag = (0.3 + initial_lag * (1 - params["speed"])) * np.exp(-np.arange(STEPS) / 3)
        curve = (final - lag + rng.normal(0, 0.01, STEPS)).tolist()
        pruning_rule = rule.build_rule(None, {})
        stops = (
            n
            for n in range(1, STEPS)
            if number >= 8
            and pruning_rule.should_prune(Reports.from_mapping(dict(enumerate(curve[:n]))))
        )
        curve = curve[: next(stops, STEPS)]
        state = TrialState.COMPLETE if len(curve) == STEPS else TrialState.PRUNED
        trials.append(Trial(StudyKey("tpe", 1), number, params, Result(state, (curve[-1],), curve)))
        rule.record_trial(dict(enumerate(curve)), is_complete=state is TrialState.COMPLETE)
    return trials


@pytest.mark.parametrize("initial_lag", [0, 1.5])
@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("pruner", ["none", "median", "halving"])
def test_importance_is_about_the_final_score_however_trials_are_chosen(
    pruner, adaptive, initial_lag
):
    studies = [
        simulate_study(seed, pruner, adaptive=adaptive, initial_lag=initial_lag)
        for seed in range(12)
    ]
    shares = np.array([list(compute_shares(trials).values()) for trials in studies])
    assert (shares.argmax(axis=1) == 0).all()
    tolerance = 0.05 if pruner == "none" else 0.15
    assert shares.mean(axis=0) == pytest.approx([0.91, 0.08, 0, 0], abs=tolerance)


def test_importance_is_split_between_a_branch_and_its_parameters():
    """Variances: 1/4 between the branches, and (9/12)/2 and (1/12)/2 within them."""
    rng, trials = np.random.default_rng(0), []
    for number in range(200):
        kind, x = ("tree", "line")[number % 2], float(rng.random())
        value = 1 + 3 * (x - 0.5) if kind == "tree" else x - 0.5
        trials.append(make_complete_trial(number, {"kind": kind, f"{kind}_x": x}, value))
    space = Space({}, {"kind": ("tree", "line"), "tree_x": UNIT, "line_x": UNIT, "unasked": UNIT})
    expected = {"kind": 6 / 16, "tree_x": 9 / 16, "line_x": 1 / 16}
    assert compute_shares(trials, space, -1) == pytest.approx(expected, abs=0.05)


def test_outlier_losses_do_not_hide_an_important_parameter():
    rng = np.random.default_rng(0)
    points = [dict(zip("ab", rng.random(2).tolist())) for _ in range(100)]
    trials = [
        make_complete_trial(n, p, 1e30 if n % 40 == 3 else p["a"]) for n, p in enumerate(points)
    ]
    shares = compute_shares(trials, Space({}, {"a": UNIT, "b": UNIT}), -1)
    assert shares["a"] > 0.5 and shares["b"] < 0.05


def test_noise_gives_small_shares_and_few_trials_none():
    rng, space = np.random.default_rng(0), Space({}, dict.fromkeys("abcd", UNIT))
    effects = []
    for _ in range(40):
        points = [dict(zip("abcd", rng.random(4).tolist())) for _ in range(40)]
        trials = [make_complete_trial(n, point, rng.normal()) for n, point in enumerate(points)]
        effects += estimate_effects(trials, space, 1).values()
    assert np.mean([effect.share for effect in effects]) < 0.03
    assert np.mean([effect.p_value < 0.05 for effect in effects]) < 0.1
    assert not compute_shares(trials[:14], space)
