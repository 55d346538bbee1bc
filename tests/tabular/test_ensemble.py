import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import hpsearch
from hpsearch.problems.tabular import candidates, ensemble
from hpsearch.problems.tabular.ensemble import compute_greedy_weights
from tests.support import make_customers, read_leaderboard, read_summary, run_hpsearch

pytestmark = pytest.mark.slow

FAST_OPTIONS = {"report": False, "quiet": True, "workers": 1, "epochs": 3}
RELEASED = Path(__file__).parents[1] / "released/0.1.0"


def test_greedy_selection_finds_a_known_mixture():
    predictions = np.random.default_rng(0).normal(size=(9, 500))
    y = 0.6 * predictions[1] + 0.4 * predictions[7]
    weights = compute_greedy_weights(predictions, lambda mean: np.square(mean - y).mean())
    assert weights == pytest.approx([0, 0.6, 0, 0, 0, 0, 0, 0.4, 0])
    weights = compute_greedy_weights(
        predictions, lambda mean: np.square(mean - predictions.mean(0)).mean()
    )
    assert np.count_nonzero(weights) == ensemble.MAX_MEMBERS


def test_the_default_model_is_an_ensemble_that_reproduces_its_scores():
    frame, test = make_customers(300), make_customers(200, seed=1)
    run_summary = hpsearch.tune(
        frame, test=test, trials=4, out="out", **FAST_OPTIONS | {"epochs": "auto"}
    ).summary
    model, members = hpsearch.load_model("out"), run_summary["model"]["members"]
    assert (run_summary["metric"], run_summary["data"]["folds"]) == ("log_loss", 5)
    assert [member["weight"] for member in members] == [
        member.weight for member in model.ensemble.members
    ]
    assert len(members) > 1 and sum(member["weight"] for member in members) == pytest.approx(1)
    loss = metrics.log_loss(test.churned, model.predict_proba(test))
    assert loss == pytest.approx(run_summary["best"]["test"], rel=1e-5)
    accuracy = metrics.accuracy_score(test.churned, model.predict(test))
    output = run_hpsearch("report", "out").stdout
    assert f"{accuracy:.3f}" in output and "optimistic" in output


def test_resumed_search_gives_the_same_ensemble_with_bounded_candidate_files(monkeypatch):
    monkeypatch.setattr(candidates, "BEST_TRIAL_COUNT", 3)
    monkeypatch.setattr(candidates, "FIRST_TRIAL_COUNT", 2)
    frame = make_customers()
    uninterrupted = hpsearch.tune(
        frame, trials=16, out="uninterrupted", **FAST_OPTIONS | {"workers": 2}
    )
    hpsearch.tune(frame, trials=9, out="resumed", **FAST_OPTIONS)
    deleted, damaged, *_ = sorted(Path("resumed/candidates").iterdir())
    deleted.unlink()
    damaged.write_bytes(damaged.read_bytes()[:500])
    Path("resumed/candidates/user_file.npz").touch()
    resumed = hpsearch.tune(frame, trials=16, out="resumed", **FAST_OPTIONS)
    assert resumed.summary == uninterrupted.summary
    assert (resumed.model.predict_proba(frame) == uninterrupted.model.predict_proba(frame)).all()
    assert 3 <= len(list(Path("uninterrupted/candidates").iterdir())) <= 5
    assert Path("resumed/candidates/user_file.npz").exists()

    single = hpsearch.tune(
        frame, trials=16, out="uninterrupted", ensemble=False, **FAST_OPTIONS
    ).summary
    (member,) = single["model"]["members"]
    assert (member["trial"], member["weight"]) == (uninterrupted.summary["best"]["trial"], 1)


@pytest.mark.filterwarnings("ignore:Values lie far")
def test_the_linear_model_is_saved_if_it_is_best_and_predictions_stay_in_range():
    frame = make_customers(300).assign(y=lambda frame: 2.0 * frame.age + 5)
    untrainable = {"lr": 1e-9, "depth": 1}
    tuned = hpsearch.tune(frame, "y", parameters=untrainable, **FAST_OPTIONS)
    assert tuned.summary["model"]["members"][0]["sampler"] == "linear"
    assert tuned.summary["best"]["test"] > 0.95
    assert "linear_as_good" not in [warning["code"] for warning in tuned.summary["warnings"]]
    extremes = tuned.model.predict(frame[:2].assign(age=[-1e6, 1e6]))
    assert extremes == pytest.approx([frame.y.min(), frame.y.max()], abs=2)


def test_a_rare_class_that_is_ranked_well_but_never_predicted_has_signal():
    frame = make_customers(4000)
    rare = (frame.age > frame.age.quantile(0.9)) & (np.random.default_rng(0).random(4000) < 0.25)
    options = FAST_OPTIONS | {"trials": 1, "metric": "accuracy", "folds": 1}
    run_summary = hpsearch.tune(frame.assign(churned=rare), **options).summary
    assert run_summary["best"]["test"] <= run_summary["baselines"]["trivial"]
    assert "no_signal" not in [warning["code"] for warning in run_summary["warnings"]]


@pytest.mark.parametrize(
    ("metric", "score"),
    [("mae", metrics.mean_absolute_error), ("rmsle", metrics.root_mean_squared_log_error)],
)
def test_training_follows_the_metric(metric, score):
    """With noise this skewed, the mean is about three times the best prediction."""
    frame = make_customers(900)
    frame["y"] = frame.age * np.random.default_rng(0).lognormal(0, 1.5, 900)
    options = FAST_OPTIONS | {"test": frame[600:], "trials": 1, "metric": metric}
    tuned = hpsearch.tune(frame[:600], "y", **options)
    predicted = tuned.model.predict(frame[600:])
    assert np.median(predicted / frame.age[600:]) == pytest.approx(1, abs=0.3)
    assert score(frame.y[600:], predicted) == pytest.approx(tuned.summary["best"]["test"])


def test_rmsle_rejects_a_negative_target():
    with pytest.raises(hpsearch.InputError, match="rmsle needs targets of 0 or more"):
        hpsearch.tune(
            make_customers().assign(y=np.arange(200) - 1.5), "y", metric="rmsle", **FAST_OPTIONS
        )


def test_0_1_0_table_study_rejects_more_trials():
    shutil.copytree(RELEASED / "bands", "bands")
    before = read_leaderboard("bands"), read_summary("bands")
    command = ["run", "--data", RELEASED / "bands.csv", "--out", "bands"]
    assert "can take no more trials" in run_hpsearch(*command, status=2).stderr
    assert (read_leaderboard("bands"), read_summary("bands")) == before


def test_oversized_architecture_is_rejected_before_allocation():
    with np.load(RELEASED / "bands/best_model.npz") as file:
        arrays = dict(file)
    description = json.loads(arrays["description"].item())
    description["hyperparameters"]["width"] = 10**6
    np.savez("model.npz", **arrays | {"description": np.array(json.dumps(description))})
    with pytest.raises(hpsearch.InputError, match="more weights than the stored arrays"):
        hpsearch.load_model("model.npz")
