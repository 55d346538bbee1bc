from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import hpsearch
from hpsearch.analysis.comparison import (
    compare_samplers,
    decide_verdict,
    select_trials_to_reevaluate,
)
from hpsearch.analysis.range_edges import build_refined_space, find_range_edges
from hpsearch.analysis.run_analysis import check_failed_trials
from hpsearch.metrics import METRICS
from hpsearch.problems.tabular.parameters import parse_network_space
from hpsearch.problems.tabular.report.diagnoses import summarize_diagnoses
from hpsearch.problems.tabular.report.model_warnings import check_baselines, check_seed_stability
from hpsearch.search.trial import Result, TrialState
from tests.support import make_customers, make_synthetic_run

pytestmark = pytest.mark.slow

LOG = {"low": 1e-6, "high": 1e-2, "log": True}


def make_random_run(score, seed=0):
    rng = np.random.default_rng(seed)
    params = [
        {"lr": 10 ** rng.uniform(-6, -2), "weight_decay": 10 ** rng.uniform(-6, -2)}
        for _ in range(100)
    ]
    trials = [(p, score(np.log10(p["lr"])) + rng.normal(0, 0.2)) for p in params]
    return make_synthetic_run({"lr": LOG, "weight_decay": LOG}, {("random", 1): trials})


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (lambda x: x, [("lr", "upper")]),
        (lambda x: -x, [("lr", "lower")]),
        (lambda x: -abs(x + 4), []),
        (lambda x: 0, []),
    ],
)
def test_edges_are_reported_only_where_the_score_rises_toward_them(score, expected):
    for seed in range(10):
        run = make_random_run(score, seed)
        edges = find_range_edges(run, run.list_trials(), run.space)
        assert [(edge.name, edge.side) for edge in edges] == expected


def test_the_refined_space_widens_past_an_edge_and_narrows_around_a_peak():
    widened = build_refined_space(make_random_run(lambda x: x)).searched["lr"]
    narrowed = build_refined_space(make_random_run(lambda x: -abs(x + 4))).searched["lr"]
    assert 1e-4 < widened.low < 1e-2 and widened.high == 1
    assert 1e-6 < narrowed.low < 1e-4 < narrowed.high < 1e-2


@pytest.mark.parametrize(("metric", "winner"), [("accuracy", "random"), ("log_loss", "tpe")])
def test_the_verdict_uses_new_seeds_and_not_the_winning_scores(metric, winner):
    scores = {"random": [0.1, 0.7, 0.6, 0.5], "tpe": [0.2, 0.8, 0.6, 0.9, 0.95]}
    studies = {(s, r): [({}, v) for v in scores[s]] for s in scores for r in range(1, 8)}
    run = make_synthetic_run({}, studies, metric)
    assert compare_samplers(run).verdict == "inconclusive"
    for trial in select_trials_to_reevaluate(run):
        run.new_seeds[trial.id] = [0.6 if trial.study.sampler == "random" else 0.5] * 5
    comparison = compare_samplers(run)
    assert (comparison.verdict, comparison.trials) == (winner, 4)
    assert comparison.p_value == 2 / 2**7
    assert comparison.budgets[-1].lead == pytest.approx(0.2 if metric == "accuracy" else -0.1)


def test_random_trials_to_match_worked_example():
    """One in ten reaches the score, and 0.9⁷ < 1/2 < 0.9⁶."""
    studies = {("random", 1): [({}, i / 10) for i in range(10)], ("tpe", 1): [({}, 0.85)] * 10}
    assert compare_samplers(make_synthetic_run({}, studies)).random_trials_to_match == 7


def make_diagnosed_result(diagnosis, state=TrialState.COMPLETE):
    return Result(state, (0.1,), details={"diagnosis": diagnosis})


def test_diagnoses_are_summarized_over_the_diagnosed_trials():
    rates = [1e-6, 1e-5, 2e-5, 1e-4, 2.93e-4, 1e-3, 2e-3, 9e-3]
    trials = [
        ({"lr": lr}, make_diagnosed_result("barely moved" if lr < 3e-4 else "healthy"))
        for lr in rates
    ]
    (summary,) = summarize_diagnoses(make_synthetic_run({"lr": LOG}, {("tpe", 1): trials}))
    assert summary.sentence.startswith("5 of 8 trials barely moved, all with lr up to 0.0003. Rem")
    trials += [({"lr": 1e-6}, make_diagnosed_result("stopped early", TrialState.PRUNED))] * 92
    (summary,) = summarize_diagnoses(make_synthetic_run({"lr": LOG}, {("tpe", 1): trials}))
    assert summary.sentence.startswith("5 of the 8 trials that ran long") and summary.share == 5 / 8


@pytest.mark.parametrize(
    ("fixed", "remedy"),
    [
        ({"init": "normal"}, "raise lr, use Adam, use He initialization, or use batch norm"),
        ({"init": "he_normal"}, "raise lr, use Adam, or use batch norm"),
        ({"init": "auto", "optimizer": "adamw", "batch_norm": True}, "raise lr"),
    ],
)
def test_a_remedy_omits_what_the_trials_already_use(fixed, remedy):
    run = make_synthetic_run(fixed, {("tpe", 1): [({}, make_diagnosed_result("barely moved"))]})
    assert summarize_diagnoses(run)[0].sentence.endswith(f"Remedy: {remedy}.")


def test_a_plateau_is_not_reported_as_an_edge():
    rates = np.geomspace(1e-2, 1e-6, 60).tolist()
    trials = [({"lr": lr}, min(np.log10(lr), -4)) for lr in rates]
    run = make_synthetic_run({"lr": LOG}, {("random", 1): trials})
    assert not find_range_edges(run, run.list_trials(), run.space)


def test_shuffled_labels_raise_no_signal_and_real_ones_do_not():
    def get_warning_codes(frame, seed):
        options = {"trials": 6, "epochs": 5, "report": False, "folds": 1, "workers": 1}
        tuned = hpsearch.tune(frame, seed=seed, quiet=True, **options)
        return [warning["code"] for warning in tuned.summary["warnings"]]

    frame, warning_count = make_customers(300), 0
    for seed in range(4):
        shuffled = np.random.default_rng(seed).permutation(frame.churned)
        warning_count += "no_signal" in get_warning_codes(frame.assign(churned=shuffled), seed)
    assert warning_count >= 3  # one in twenty may pass by chance
    assert "no_signal" not in get_warning_codes(frame, 0)


@pytest.mark.parametrize(
    ("p_trivial", "p_linear", "linear", "ensemble", "codes"),
    [
        (0.051, 0.9, 0.95, False, ["no_signal"]),
        (0.049, 0.049, 0.871, False, []),
        (0.049, 0.051, 0.871, False, ["too_few_rows"]),
        (0.049, 0.051, 0.871, True, ["too_few_rows"]),
        (0.049, 0.4, 0.94, False, ["linear_as_good"]),
        (0.049, 0.9, 0.96, False, ["linear_as_good"]),
        (0.049, 0.9, 0.96, True, []),
    ],
)
def test_baseline_warnings_follow_from_the_numbers(p_trivial, p_linear, linear, ensemble, codes):
    evaluation = SimpleNamespace(
        test=0.943,
        baselines={"trivial": 0.64, "linear": linear},
        p_values={"trivial": p_trivial, "linear": p_linear},
        candidates=["a trial"] * ensemble,
    )
    warnings = check_baselines(evaluation, SimpleNamespace(test_rows=70), METRICS["accuracy"])
    assert [warning.code for warning in warnings] == codes
    assert not any("prefer" in warning.message.lower() for warning in warnings)


def test_a_rare_class_that_is_ranked_but_never_predicted_is_a_signal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    frame = pd.DataFrame({"x": x, "y": rng.random(6000) < 0.12 * (x > 1)})
    options = {"trials": 1, "folds": 1, "report": False, "workers": 1, "metric": "accuracy"}
    summary = hpsearch.tune(frame, quiet=True, **options).summary
    assert summary["best"]["test"] == summary["baselines"]["trivial"]
    assert "no_signal" not in [warning["code"] for warning in summary["warnings"]]


def test_a_trend_that_the_model_cannot_follow_raises_negative_r2():
    frame = pd.DataFrame({"x": np.arange(200) % 7, "y": np.arange(200) * 1.5})
    options = {"trials": 1, "folds": 1, "report": False, "workers": 1, "metric": "rmse"}
    summary = hpsearch.tune(frame, split="time", quiet=True, **options).summary
    assert summary["model"]["test"]["r2"]["value"] < -10
    assert summary["warnings"][0]["code"] == "negative_r2"


def test_a_few_rows_of_a_rare_class_do_not_make_a_winner_unstable():
    run = make_synthetic_run({}, {("tpe", 1): [({}, 0.987)]})
    run.manifest = replace(run.manifest, problem=replace(run.manifest.problem, trivial=0.98))
    run.new_seeds[run.rank_trials()[0].id] = [0.987, 0.983, 0.986, 0.985, 0.987]
    assert not check_seed_stability(run, run.rank_trials()[0])


@pytest.mark.parametrize(("worst", "codes"), [(0.79, ["unstable_winner"]), (0.81, [])])
def test_a_winner_that_loses_a_quarter_of_its_gain_is_unstable(worst, codes):
    """It won with 0.9, and a guess scores 0.5."""
    run = make_synthetic_run({}, {("tpe", 1): [({}, 0.9)]})
    (best,) = run.rank_trials()
    run.new_seeds[best.id] = [0.9, 0.92, worst, 0.88, 0.9]
    assert [warning.code for warning in check_seed_stability(run, best)] == codes


def test_failed_trials_are_counted_with_the_first_cause_and_diverged_ones_are_not():
    results = [
        Result(TrialState.DIVERGED),
        0.9,
        Result.from_error("ValueError: x"),
        Result.from_error("y"),
    ]
    trials = [({}, result) for result in results]
    assert not check_failed_trials(make_synthetic_run({}, {("tpe", 1): trials[:2]}))
    (warning,) = check_failed_trials(make_synthetic_run({}, {("tpe", 1): trials}))
    assert warning.code == "failed_trials"
    assert warning.message == "2 trials failed; the first because ValueError: x."


def test_a_class_that_training_lacks_is_named_and_its_test_rows_are_misses():
    frame = make_customers()
    frame.loc[190:, "churned"] = "new"
    options = {"trials": 1, "epochs": 2, "report": False, "workers": 1, "metric": "accuracy"}
    tuned = hpsearch.tune(frame, split="time", quiet=True, **options)
    warning = tuned.summary["warnings"][0]
    assert warning["code"] == "missing_class" and "training rows have no new" in warning["message"]
    hits = tuned.model.predict(frame[160:]) == frame.churned[160:]
    assert tuned.summary["best"]["test"] == hits.mean()


@pytest.mark.parametrize(("name", "high"), [("momentum", 0.95), ("dropout", 0.9)])
def test_a_widened_range_stays_within_what_the_parameter_allows(name, high):
    trials = [({name: value}, value) for value in np.linspace(0.5, high, 60)]
    run = make_synthetic_run({name: {"low": 0.5, "high": high}}, {("random", 1): trials})
    widened = parse_network_space(build_refined_space(run).to_table()).searched[name]
    assert high < widened.high < 1


@pytest.mark.parametrize(("sampler_count", "repeat_count"), [(2, 10), (3, 10), (5, 20)])
def test_equal_samplers_rarely_get_a_verdict_and_a_better_one_does(sampler_count, repeat_count):
    scores = np.random.default_rng(0).normal(size=(400, sampler_count, repeat_count))
    verdicts = [decide_verdict(dict(zip("abcde", values)))[0] for values in scores]
    assert sum(verdict != "inconclusive" for verdict in verdicts) / len(verdicts) <= 0.06
    scores[0, 1] += 10
    assert decide_verdict(dict(zip("abcde", scores[0])))[0] == "b"
