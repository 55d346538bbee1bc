"""Test helpers: small models trained without a search, and an in-process CLI runner."""

from pathlib import Path

import numpy as np
import pandas as pd

from hpsearch.cli.main import main
from hpsearch.data.data_options import DataOptions
from hpsearch.data.dataset import load_dataset
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.problems.tabular.retraining import TrainingConfig, retrain_model

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"
NETWORK = {"depth": 1, "width": 16, "steps": 120, "batch_size": 64, "optimizer": "adam", "lr": 0.02}
NETWORK |= {"schedule": "cosine", "zero_output": True}
SEARCH = {"trials": 2, "parameters": NETWORK | {"lr": [0.02, 0.03]}, "workers": 1}
SEARCH |= {"report": False, "quiet": True}


def train_model(data, *overrides, **options):
    """Return a model with one member per dict of hyperparameter overrides, and its dataset."""
    dataset = load_dataset(DataOptions(data=data, **{"folds": 3} | options))
    overrides = overrides or [{}]
    configs = [
        TrainingConfig(Hyperparameters(**NETWORK | override), 2, 1 / len(overrides))
        for override in overrides
    ]
    return retrain_model(configs, dataset, 0), dataset


def make_fraud_table(rows, seed=0):
    """About 4% are "fraud". `a` has twice the coefficient of `b`, and `noise` has no effect."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["noise", "b", "a"])
    log_odds = 2 * frame.a + frame.b - 5
    return frame.assign(y=np.where(rng.logistic(size=rows) < log_odds, "fraud", "ok"))


def make_price_table(rows, seed=0):
    """The noise grows with the price, and is four times as large at an auction."""
    rng = np.random.default_rng(seed)
    size, auction = rng.uniform(0.1, 10, rows), rng.random(rows) < 0.3
    price = 100 * size * rng.lognormal(0, np.where(auction, 0.4, 0.1))
    sale = np.where(auction, "auction", "listed")
    return pd.DataFrame({"size": size, "lat": rng.uniform(47, 48, rows), "sale": sale, "y": price})


def run_cli(capsys, *arguments, status=0):
    """Run the CLI, assert its exit status, and return the captured stdout and stderr."""
    assert main(list(map(str, arguments))) == status
    return capsys.readouterr()
