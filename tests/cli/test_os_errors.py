"""An operating system error is reported with its specific cause."""

import errno
import os
from pathlib import Path

import pytest

from hpsearch.problems.tabular.prediction_table import BatchPredictor
from tests.tabular.helpers import RELEASED, run_cli

PREDICT = ["predict", RELEASED / "prices", RELEASED / "new.csv", "--out"]


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (errno.ENOSPC, "disk is full"),
        (errno.EDQUOT, "raise the quota"),
        (errno.EROFS, "mounted read-only"),
        (errno.EACCES, "check the permissions"),
        (errno.EMFILE, "ulimit -n"),
        (errno.EIO, ""),
    ],
)
def test_a_failed_write_names_the_file_and_the_cause(code, advice, monkeypatch, capsys):
    def fail_write(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(BatchPredictor, "write_csv", fail_write)
    message = run_cli(capsys, *PREDICT, "out.csv", status=1).err
    assert message.startswith(f"Error: {Path('out.csv').resolve()}: {os.strerror(code)}.")
    assert advice in message and ("full" in message) == (code == errno.ENOSPC)


@pytest.mark.parametrize(
    ("path", "cause"), [("file/out.csv", "not a directory"), ("x" * 300, "shorter path")]
)
def test_an_invalid_path_is_not_reported_as_a_full_disk(path, cause, capsys):
    Path("file").touch()
    assert cause in run_cli(capsys, *PREDICT, path, status=1).err


def test_a_name_of_the_maximum_length_is_written(capsys):
    run_cli(capsys, *PREDICT, "x" * 255)
    assert Path("x" * 255).read_text().startswith("prediction")


def test_a_database_path_that_is_a_directory_is_reported(capsys):
    Path("out/study.db").mkdir(parents=True)
    message = run_cli(capsys, "report", "out", status=1).err
    assert os.strerror(errno.EISDIR) in message and "full" not in message
