"""Coverage of each test score's 95% confidence interval, in a seeded simulation."""

import time
from dataclasses import dataclass

import numpy as np

from hpsearch.metrics import ALL_METRICS, Decision
from hpsearch.metrics.intervals import assign_blocks
from hpsearch.metrics.summaries import compute_standard_scores

POPULATION_ROWS = 1_000_000
CORRELATION_LENGTH = 20  # under a time split, errors this many rows apart still correlate by 1/e


@dataclass(frozen=True)
class Scenario:
    """Test rows from a model of known quality."""

    rows: int
    shares: tuple[float, ...] = ()  # class frequencies; empty for regression
    separation: float = 1.8  # between the classes' means, in standard deviations
    weighted: bool = False
    split: str = "random"  # or "group", or "time"
    groups: int = 25

    @property
    def decision(self) -> Decision:
        return Decision(1, min(0.5, 5 * self.shares[1])) if len(self.shares) == 2 else Decision()

    def draw_sample(self, rng: np.random.Generator, scale: int = 1) -> tuple:
        """Predictions, targets, weights and blocks."""
        rows, classes = self.rows * scale, len(self.shares)
        noise, blocks = self._sample_noise(rng, scale, max(classes, 2))
        weights = rng.lognormal(0, 0.8, rows) if self.weighted else None
        if not classes:
            signal = 10 + 2 * noise[:, 0]
            errors = noise[:, 1] * np.sqrt(8 / rng.chisquare(8, rows))  # Student's t
            return signal[:, None], (signal + errors).clip(0), weights, blocks
        y = rng.choice(classes, rows, p=self.shares)
        distance = self.separation / np.sqrt(2)
        odds = self.shares * np.exp(distance * (noise + distance * np.eye(classes)[y]))
        return odds / odds.sum(axis=1, keepdims=True), y, weights, blocks

    def _sample_noise(self, rng: np.random.Generator, scale: int, columns: int) -> tuple:
        """Standard normal; half its variance is shared within a group or a time window."""
        rows = self.rows * scale
        independent = rng.normal(size=(rows, columns))
        if self.split == "random":
            return independent, None
        if self.split == "group":
            sizes = rng.lognormal(0, 0.5, self.groups * scale)
            drawn = rng.choice(len(sizes), rows, p=sizes / sizes.sum())
            groups = np.unique(drawn, return_inverse=True)[1]
            shared, blocks = (
                rng.normal(size=(len(sizes), columns))[groups],
                assign_blocks(groups, None),
            )
        else:
            decay_kernel = np.exp(-np.arange(5 * CORRELATION_LENGTH) / CORRELATION_LENGTH)
            shocks = rng.normal(size=(columns, rows + len(decay_kernel) - 1)) / np.linalg.norm(
                decay_kernel
            )
            shared = np.array([np.convolve(column, decay_kernel, "valid") for column in shocks]).T
            blocks = assign_blocks(None, np.arange(rows))
        return (independent + shared) / np.sqrt(2), blocks


def measure_coverage(
    scenario: Scenario, samples: int, *, ignore_blocks: bool = False
) -> dict[str, float]:
    rng = np.random.default_rng(0)
    task = "classification" if scenario.shares else "regression"
    metrics = {
        n: m.with_decision(scenario.decision) for n, m in ALL_METRICS.items() if m.task == task
    }
    if len(scenario.shares) > 2:  # these require a positive class
        del metrics["precision"], metrics["recall"]
    population = scenario.draw_sample(rng, min(POPULATION_ROWS // scenario.rows, samples))[:3]
    true_scores = {name: metric.score(*population) for name, metric in metrics.items()}
    covered = dict.fromkeys(metrics, 0)
    for _ in range(samples):
        *sample, blocks = scenario.draw_sample(rng)
        for name, metric in metrics.items():
            low, high = metric.compute_interval(*sample, None if ignore_blocks else blocks)
            covered[name] += low <= true_scores[name] <= high
    return {name: count / samples for name, count in covered.items()}


def make_scenarios(shares: tuple[float, ...], min_rows: int) -> dict[str, Scenario]:
    return {
        f"{min_rows} rows": Scenario(min_rows, shares),
        "2,500 rows": Scenario(2500, shares),
        "weights": Scenario(4 * min_rows, shares, weighted=True),
        "25 groups": Scenario(1500, shares, split="group"),
        "8 groups": Scenario(1500, shares, split="group", groups=8),
        "time": Scenario(1500, shares, split="time"),
    }


def main(samples: str = "1000") -> None:
    tasks = {
        "regression": make_scenarios((), 50),
        "two classes": make_scenarios((0.6, 0.4), 50),
        "a 2% class": make_scenarios((0.98, 0.02), 500)
        | {"easy": Scenario(1500, (0.98, 0.02), 3.3)},
        "three classes": make_scenarios((0.6, 0.3, 0.1), 100),
    }
    for task, cases in tasks.items():
        for index, (case, scenario) in enumerate(cases.items()):
            coverages = measure_coverage(scenario, int(samples))
            if not index:
                print(
                    f"\n{task:14}", *(f"{ALL_METRICS[name].short_label:>9}" for name in coverages)
                )
            print(f"{case:14}", *(f"{fraction:9.1%}" for fraction in coverages.values()))
    print("\nCPU seconds for all of a task's scores and intervals")
    for rows in (15_000, 1_000_000):
        for shares in ((), (0.9, 0.1), (0.1,) * 10):
            scenario = Scenario(rows, shares, weighted=True)
            predictions, y, weights, _ = scenario.draw_sample(np.random.default_rng(0))
            start = time.process_time()
            compute_standard_scores(
                "log_loss" if shares else "r2", predictions, y, scenario.decision, weights
            )
            print(f"{rows:>9,} rows, {len(shares):2} classes: {time.process_time() - start:.3f}")
