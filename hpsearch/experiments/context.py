"""Shared by the experiments: the dataset, training over several seeds, and result types."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hpsearch.data.dataset import Dataset
from hpsearch.metrics import METRICS, Metric
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.training import FitResult, fit

SEED_COUNT = 3
STEPS_PER_EPOCH = 10


class Claim(NamedTuple):
    holds: bool
    statement: str
    evidence: str

    def __str__(self) -> str:
        verdict = "Holds" if self.holds else "Does not hold on this data"
        return f"{verdict}: {self.statement} ({self.evidence})."


class ExperimentResult(NamedTuple):
    header: list[str]
    rows: list[list[Any]]
    claims: list[Claim]


class Curves(NamedTuple):
    """Scores (seeds, epochs). From the epoch at which a run diverged, it has the baseline's."""

    train: np.ndarray
    validation: np.ndarray
    fits: list[FitResult]

    def get_final_score(self, *, validation: bool = False) -> float:
        return float(np.median((self.validation if validation else self.train)[:, -1]))

    def to_rows(self, *configuration: object) -> list[list[Any]]:
        return [
            [*configuration, seed, epoch + 1, train, self.validation[seed, epoch]]
            for (seed, epoch), train in np.ndenumerate(self.train)
        ]


@dataclass(frozen=True)
class ExperimentContext:
    dataset: Dataset
    seed: int
    bundled: bool

    @property
    def fold(self) -> Folds:
        """The dataset's single fold."""
        return self.dataset.folds

    @property
    def metric_name(self) -> str:
        """The name of a metric for which higher is better."""
        return "accuracy" if self.dataset.classes else "r2"

    @property
    def metric(self) -> Metric:
        return METRICS[self.metric_name]

    @property
    def baseline_score(self) -> float:
        return self.fold.score_constant_baseline(self.metric, validation=False).score

    def build_header(self, *configuration: str) -> list[str]:
        metric = self.metric_name
        return [*configuration, "seed", "epoch", f"train_{metric}", f"val_{metric}"]

    def has_learned(self, score: float, best: float) -> bool:
        """Return whether `score` beats the baseline by at least 0.02 and half `best`'s margin."""
        return score - self.baseline_score >= max(0.02, (best - self.baseline_score) / 2)

    def train(
        self,
        hyper: Hyperparameters,
        epochs: int,
        fold: Folds | None = None,
        after_epoch: Callable[[FitResult], bool] = lambda progress: False,
    ) -> Curves:
        """Train once per seed. The batch size scales with the rows, to keep the steps per epoch."""
        fold = fold or self.fold
        hyper = replace(hyper, batch_size=max(4, fold.n_train // STEPS_PER_EPOCH))
        fits = [
            fit(
                fold,
                hyper,
                epochs=epochs,
                metric=self.metric,
                seed=(self.seed, seed_index),
                should_stop=after_epoch,
            )
            for seed_index in range(SEED_COUNT)
        ]
        return self.collect_curves(fits, epochs, "score")

    def collect_curves(self, fits: list[FitResult], epochs: int, field_name: str) -> Curves:
        """`field_name` is "score" or "loss"."""
        baseline = self.fold.score_constant_baseline(self.metric, validation=False)
        values = np.full((2, len(fits), epochs), getattr(baseline, field_name))
        for seed_index, trained in enumerate(fits):
            for split_index, curve in enumerate((trained.train, trained.validation)):
                values[split_index, seed_index, : len(curve)] = [
                    getattr(point, field_name) for point in curve
                ]
        return Curves(values[0], values[1], fits)

    def get_score_limits(self) -> tuple[float, float]:
        return (0, 1.02) if self.dataset.classes else (-0.3, 1.02)
