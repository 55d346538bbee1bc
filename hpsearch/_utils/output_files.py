"""File names in an output directory, and checks against overwriting a run's or a user's files."""

from collections.abc import Iterable
from pathlib import Path

from hpsearch._utils.text import format_list
from hpsearch.exceptions import InputError

DATABASE = "study.db"
STORAGE_POINTER = "storage.json"  # replaces the database under --storage
LOCK = ".hpsearch.lock"
MODEL = "best_model.npz"
CANDIDATES = "candidates"  # directory with the weights of the ensemble's candidate trials
LEADERBOARD = "leaderboard.csv"
SUMMARY = "summary.json"
TEST_PREDICTIONS = "test_predictions.csv"
REFIT_README = "README.txt"  # in the output directory of a refit
TRIALS = "trials"  # contains a directory for each trial of the user's code
HTML_REPORT = "report.html"
CURVES = "figures/top20.png"
FIGURES = [
    "figures/progress_trials.png",
    "figures/progress_work.png",
    "figures/luck.png",
    "figures/importance.png",
    "figures/coverage.png",
    "figures/curves.png",
    "figures/test_errors.svg",
    "figures/precision_recall.png",
    "figures/calibration.png",
]
# Every file that a run may overwrite
RESULTS = [MODEL, TEST_PREDICTIONS, LEADERBOARD, SUMMARY, HTML_REPORT, CURVES, *FIGURES]
STORAGE = [
    DATABASE,
    f"{DATABASE}-wal",
    f"{DATABASE}-shm",
    f"{DATABASE}-journal",
    STORAGE_POINTER,
    LOCK,
]
MAGIC_NUMBERS = (b"SQLite format 3", b"PK\x03\x04")  # SQLite; zip (a model or a workbook)


def contains_run(directory: Path) -> bool:
    return any((directory / name).exists() for name in (DATABASE, STORAGE_POINTER))


def check_no_foreign_files(directory: Path, *extra_names: str) -> None:
    """Raise `InputError` if a new run would overwrite files that it did not write."""
    if existing := [name for name in (*RESULTS, *extra_names) if (directory / name).exists()]:
        raise InputError(
            f"{directory} holds no study, but contains "
            f"{format_list(existing)}, which a search would "
            "overwrite. Nothing was changed; choose another --out."
        )


def remove_model_reports(directory: Path) -> None:
    """Call before saving a new model, so that an interruption leaves no report of the old one."""
    for name in (SUMMARY, HTML_REPORT, LEADERBOARD, TEST_PREDICTIONS, *FIGURES):
        (directory / name).unlink(missing_ok=True)


def check_safe_to_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if the user's output `path` is one of `inputs` or a file of a run."""
    path = path.resolve()
    cause = None
    if path.exists() and not path.is_file():
        cause = "is not a file"
    elif path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        cause = "is an input of this command"
    elif any(_is_run_file(path, directory) for directory in path.parents[:2]):
        cause = "belongs to a search"
    elif path.exists():
        with path.open("rb") as file:
            if file.read(16).startswith(MAGIC_NUMBERS):
                cause = "is a database, a model or a workbook"
    if cause:
        raise InputError(f"{path} {cause}. Nothing was changed; name another file to write.")


def _is_run_file(path: Path, directory: Path) -> bool:
    name = path.relative_to(directory).as_posix().lower()  # some file systems ignore case
    return name in (*RESULTS, *STORAGE) and (
        contains_run(directory) or (directory / MODEL).exists()
    )
