"""Reports on non-finite and huge values, long curves and many parameters."""

import re
from dataclasses import replace
from math import inf, nan
from pathlib import Path

import matplotlib.figure
import numpy as np
import pytest

from hpsearch.problems import create_report
from hpsearch.reporting import result_files, search_figures, search_text
from hpsearch.reporting.canvas import compute_score_limits
from hpsearch.reporting.page import write_page
from hpsearch.reporting.result_files import LeaderboardView
from hpsearch.search.trial import Result, TrialState
from tests.support import make_synthetic_run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
UNIT_RANGE = {"low": 0.0, "high": 1.0}


def make_report(studies, new_seed_scores=None):
    """`studies` is as for `made_up_run`. The run minimizes an objective."""
    names = {
        name: UNIT_RANGE for trials in studies.values() for params, _ in trials for name in params
    }
    run = make_synthetic_run(names, studies, metric="log_loss")
    facts = {"name": "objective", "metric": None, "fingerprint": "", "trial_timeout": None}
    problem = replace(run.manifest.problem, kind="objective", facts=facts, trivial=None)
    run.manifest = replace(run.manifest, problem=problem)
    if new_seed_scores:
        for study in run.studies.values():
            run.new_seeds[run.rank_trials(study.finished.values())[0].id] = new_seed_scores
    return create_report(run, Path())


def make_trials(extreme, penalty):
    """The score is x. Every fifth trial returns `penalty`, and every third is pruned."""
    trials = []
    for index, (x, y) in enumerate(np.random.default_rng(0).random((60, 2)).tolist()):
        curve = [x + 1, extreme if index % 2 else x + 0.5, x + 0.2, x + 0.1, extreme, x]
        result = Result(TrialState.COMPLETE, (x if index % 5 else penalty,), curve)
        if index % 3 == 1:
            result = Result(TrialState.PRUNED, (), curve[:2])
        trials.append(({"x": x, "y": y}, result))
    return trials


@pytest.fixture
def figures(monkeypatch):
    saved, save = [], matplotlib.figure.Figure.savefig

    def record_figure(figure, *arguments, **options):
        saved.append(figure)
        save(figure, *arguments, **options)

    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", record_figure)
    return saved


@pytest.mark.parametrize("extreme", [nan, inf, -inf, 1e308, -1e308])
def test_extreme_reported_values_are_marked_and_do_not_set_the_scale(extreme, figures):
    report = make_report({("tpe", 1): make_trials(extreme, 1.7e308)}, [0.1, 0.2, 1e308, 1e308])
    write_page(report, [])
    assert report.effects["x"].share > report.effects["y"].share
    assert "average 5e+307" in search_text.describe_reevaluation(report)
    (curves,) = (figure.axes[0] for figure in figures if figure.axes[0].get_xlabel() == "step")
    assert curves.lines[-1].get_xdata().tolist() == [1, 4]
    assert all(abs(limit) < 3 for figure in figures for limit in figure.axes[0].get_ylim())


@pytest.mark.parametrize("penalty", [1.7e308, -1.7e308])
def test_a_comparison_of_huge_scores_is_finite(penalty):
    def make_constant_trials(score):
        return [({"x": x}, Result(TrialState.COMPLETE, (score,), [nan, nan])) for x in (0.1, 0.9)]

    studies = {("random", repeat): make_constant_trials(penalty) for repeat in (1, 2)}
    studies |= {("tpe", 1): make_constant_trials(0.0), ("tpe", 2): make_constant_trials(penalty)}
    report = make_report(studies, [penalty] * 5)
    comparison = result_files.build_summary(report)["comparison"]
    assert set(comparison["samplers"]["random"].values()) == {penalty}
    assert comparison["budgets"][-1]["lead"] == penalty / 2
    write_page(report, [])
    assert not re.search(r">[-+]?(nan|inf)\b", Path("report.html").read_text())
    assert not Path("figures/curves.png").exists()


def test_score_limits_ignore_undrawable_values():
    assert compute_score_limits([np.full(5, nan)], is_share=False) == (0, 1)
    curves = [np.full(5, nan), np.array([2, nan, inf, 1e308, nan])]
    assert compute_score_limits(curves, is_share=False) == pytest.approx((1.99, 2.01))
    low, high = compute_score_limits([np.full(5, 1e30)], is_share=False)
    assert low < 1e30 < high


def test_a_long_curve_is_downsampled_and_keeps_its_spike(figures):
    curve = np.random.default_rng(0).random(100_000)
    curve[54_321], curve[7] = 9, nan
    trials = [({"x": 0.5}, Result(TrialState.COMPLETE, (0.5,), curve.tolist()))]
    search_figures.draw_reported_values(make_report({("tpe", 1): trials}), Path("curves.png"))
    steps, values = figures[0].axes[0].lines[0].get_data()
    assert len(steps) <= 2002 and steps[values.argmax()] == 54_321


def test_thousands_of_parameter_names_limit_the_analysis_to_the_frequent_ones():
    rows = np.random.default_rng(0).random(200).tolist()
    trials = [
        ({"x": x} | {f"p{index}_{k}": 0.5 for k in range(10)}, x) for index, x in enumerate(rows)
    ]
    report = make_report({("tpe", 1): trials})
    assert list(report.effects) == ["x"] and report.effects["x"].share > 0.9
    view = LeaderboardView.from_report(report)
    assert view.omitted_parameter_count == 1901
    assert report.best.params.keys() <= set(view.header)
