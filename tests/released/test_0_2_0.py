"""Studies and models that release 0.2.0 wrote still open, after their project was moved."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support import read_leaderboard, read_summary, run_hpsearch

STORED = Path(__file__).parent / "0.2.0"


@pytest.fixture(autouse=True)
def copy_release(in_temporary_directory):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["prices", "bands"])
def test_a_model_predicts_the_stored_values(name):
    output = run_hpsearch("predict", name, "new.csv").stdout
    expected = pd.read_csv(f"{name}.expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["prices", "bands", "function", "script"])
def test_the_report_rebuilds_the_same_leaderboard(name):
    for file in ("leaderboard.csv", "summary.json"):
        Path(name, file).unlink()
    run_hpsearch("report", name)
    assert read_leaderboard(name, include_seconds=True) == read_leaderboard(
        STORED / name, include_seconds=True
    )
    assert read_summary(STORED / name)["best"].items() <= read_summary(name)["best"].items()
    assert Path(name, "report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["prices", "bands"])
def test_a_table_study_resumes(name):
    run_hpsearch("run", "--data", f"{name}.csv", "--trials", 4, "--out", name, "--no-report")
    rows, stored_rows = (
        [row | {"rank": ""} for row in read_leaderboard(directory, include_seconds=True)]
        for directory in (name, STORED / name)
    )
    assert len(rows) == 4 and all(row in rows for row in stored_rows)
