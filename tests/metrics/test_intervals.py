"""Quick versions of the simulations in scripts/benchmark/intervals.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from hpsearch.metrics import METRICS
from hpsearch.metrics.intervals import assign_blocks

script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmark/intervals.py"))
World, coverage = script["Scenario"], script["measure_coverage"]


@pytest.mark.parametrize(
    "world",
    [
        World(50),
        World(1200, weighted=True),
        World(400, split="group"),
        World(800, split="time"),
        World(600, (0.98, 0.02)),
        World(200, (0.6, 0.4), weighted=True),
        World(300, (0.6, 0.4), split="group"),
        World(600, (0.6, 0.4), split="time"),
        World(200, (0.5, 0.3, 0.2)),
    ],
    ids=str,
)
def test_interval_coverage_is_about_95_percent(world):
    coverages = list(coverage(world, 200).values())
    assert min(coverages) >= 0.9 and 0.93 <= np.mean(coverages) <= 0.98


def test_interval_undercovers_without_blocks():
    assert max(coverage(World(800, split="time"), 60, ignore_blocks=True).values()) < 0.85


def test_blocks_do_not_split_timestamps_or_groups():
    order = np.repeat(np.arange(16), 3)
    assert assign_blocks(None, order).tolist() == (order // 2).tolist()
    groups = np.arange(48) // 12
    assert (
        assign_blocks(groups, order).tolist()
        == assign_blocks(groups, None).tolist()
        == groups.tolist()
    )
    assert assign_blocks(None, None) is assign_blocks(np.zeros(5, int), None) is None


@pytest.mark.parametrize("name", METRICS)
def test_paired_test_false_positive_rate_and_power(name):
    rng, metric = np.random.default_rng(0), METRICS[name]
    world = World(300, (0.6, 0.4) if metric.task == "classification" else (), weighted=True)

    def is_significant(is_better):
        informative, y, weights, _ = world.draw_sample(rng)
        predictions = informative if is_better else rng.permutation(informative)
        return metric.compute_p_value(predictions, rng.permutation(informative), y, weights) <= 0.05

    assert np.mean([is_significant(False) for _ in range(150)]) <= 0.1
    assert np.mean([is_significant(True) for _ in range(30)]) > 0.9
