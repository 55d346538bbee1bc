"""Studies and models written by release 0.1.0 load completely."""

import io
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest

from tests.support import read_leaderboard, read_summary, run_hpsearch

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "0.1.0"


@pytest.fixture(autouse=True)
def copy_release(in_temporary_directory):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def contains_values(new, old):
    """A summary may gain keys, but existing values must not change."""
    if isinstance(old, dict):
        return all(key in new and contains_values(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains_values, new, old))
    return new == pytest.approx(old)


@pytest.mark.parametrize("name", ["prices", "bands"])
def test_a_model_predicts_the_same_numbers(name):
    output = run_hpsearch("predict", name, "new.csv").stdout
    expected = pd.read_csv(f"{name}.expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["prices", "bands"])
def test_the_report_rebuilds_the_same_leaderboard_and_scores(name):
    for file in ("leaderboard.csv", "summary.json"):
        Path(name, file).unlink()
    run_hpsearch("report", name)
    assert read_leaderboard(name, include_seconds=True) == read_leaderboard(
        STORED / name, include_seconds=True
    )
    for key in ("metric", "data", "best", "baselines", "comparison"):
        assert contains_values(read_summary(name)[key], read_summary(STORED / name)[key]), key
    assert Path(name, "report.html").exists()


def test_reference_study_resumes_with_more_trials():
    run_hpsearch("run", "--trials", 24, "--epochs", 3, "--out", "reference")

    def read_unranked_rows(directory):
        return [row | {"rank": ""} for row in read_leaderboard(directory, include_seconds=True)]

    rows = read_unranked_rows("reference")
    assert len(rows) == 48 and all(row in rows for row in read_unranked_rows(STORED / "reference"))
    studies = optuna.get_all_study_summaries("sqlite:///reference/study.db")
    assert [study.n_trials for study in studies] == [24, 24]
    assert 0 < read_summary("reference")["best"]["test"] < 1
