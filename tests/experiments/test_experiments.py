from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import make_customers, run_hpsearch

pytestmark = pytest.mark.slow


def run_experiment(name, *options):
    stdout = run_hpsearch("experiment", name, "--out", "out", *options).stdout
    assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
    results = pd.read_csv(f"out/{name}.csv")
    assert results.seed.nunique() == 3
    assert options or "Does not hold" not in stdout
    return stdout, results


def get_final_medians(results, by):
    return results[results.epoch == results.epoch.max()].groupby(by).median(numeric_only=True)


def test_listing_and_unknown_name():
    assert len(run_hpsearch("experiment").stdout.splitlines()) == 5
    assert '"batch-norm"?' in run_hpsearch("experiment", "batchnorm", status=2).stderr


def test_activations():
    layers = run_experiment("activations")[1].groupby(["activation", "init", "layer"]).median()
    assert layers.deviation["sigmoid", "deviation 1", 5] > 0.38
    assert layers.deviation["sigmoid", "deviation 0.01", 5] < 0.02
    assert layers.deviation["sigmoid", "Xavier", 5] > 0.1
    # Xavier halves a ReLU layer's variance, so four more layers quarter its deviation.
    for init, expected_ratio in (("Xavier", 0.25), ("He", 1)):
        deviations = layers.deviation["relu", init]
        assert deviations[5] / deviations[1] == pytest.approx(expected_ratio, rel=0.25)
    assert layers.gradient["sigmoid", "Xavier"].is_monotonic_increasing


def test_initialization():
    scores = get_final_medians(run_experiment("initialization")[1], "init").val_accuracy
    assert scores["zeros"] == scores["normal"] == 0.1
    assert set(scores.nlargest(2).index) == {"he_normal", "he_uniform"}


def test_batch_norm():
    scores = get_final_medians(
        run_experiment("batch-norm")[1], ["batch_norm", "init_std"]
    ).train_accuracy
    assert (scores[True] > 0.5).sum() > 2 * (scores[False] > 0.5).sum()


def test_regularization():
    results = run_experiment("regularization")[1]
    scores = results[results.epoch > 45].groupby("variant").mean()
    assert (scores.val_loss - scores.train_loss).idxmax() == "plain"
    assert scores.val_accuracy.min() > 0.75


def test_input_scaling():
    scores = get_final_medians(run_experiment("input-scaling")[1], ["inputs", "lr"]).val_accuracy
    assert scores["scaled"].idxmax() >= 100 * scores["raw"].idxmax()


def test_failed_claim_on_user_data_is_reported():
    frame = pd.DataFrame(np.random.default_rng(0).normal(0, 0.5, (200, 3))).add_prefix("x")
    frame.assign(y=frame.x0 - frame.x1).to_csv("scaled.csv", index=False)
    assert run_experiment("input-scaling", "--data", "scaled.csv")[0].startswith("Does not hold")
    make_customers().to_csv("raw.csv", index=False)
    assert run_experiment("input-scaling", "--data", "raw.csv", "--seed", 1)[0].startswith("Holds")
