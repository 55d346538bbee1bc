"""Kill searches with SIGKILL at random times, resume them, and check that no result changed."""

import argparse
import csv
import json
import random
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import psutil

RESULTS_QUERY = (
    "select study_id, number, value_json from trials join trial_system_attributes "
    "using (trial_id) where key = 'hpsearch:result'"
)
STUDIES = Path(__file__).parents[1] / "studies"
OBJECTIVE = """
import random, time, optuna

def objective(trial):
    loss = trial.suggest_float("x", -3, 3) ** 2 + random.random()
    if trial.suggest_categorical("deep", [False, True]):
        loss += trial.suggest_int("depth", -2, 2)
    for step in range(5):
        time.sleep(0.02)
        trial.report(loss + 1 / (1 + step), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss
"""


def make_search_options(temp_directory: Path) -> dict[str, list[object]]:
    """The options of each kind of search."""
    rng, table, objective = (
        random.Random(0),
        temp_directory / "table.csv",
        temp_directory / "train.py",
    )
    rows = [(rng.gauss(0, 1), rng.gauss(0, 1), rng.choice("abc")) for _ in range(200)]
    table.write_text("a,b,c,y\n" + "".join(f"{a},{b},{c},{a * b + ord(c)}\n" for a, b, c in rows))
    objective.write_text(OBJECTIVE)
    reference, user_code_options = ["--trials", 30, "--epochs", 5], ["--trials", 40, "--workers", 2]
    command = shlex.join([sys.executable, str(STUDIES / "train.py")])
    return {
        "reference": reference,
        "objective": ["--objective", f"{objective}:objective", *user_code_options],
        "table": ["--data", table, "--trials", 12],
        "command": [STUDIES / "train.toml", "--command", command, *user_code_options],
        "halving": [*reference, "--pruner", "halving"],
        "median": [*reference, "--pruner", "median"],
    }


def start_search(directory: Path, options: list[object]) -> subprocess.Popen:
    command = [sys.executable, "-m", "hpsearch.run", *map(str, options), "--out", directory]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def read_outputs(directory: Path) -> dict[str, object]:
    """Return the outputs that must equal those of an uninterrupted run."""
    with (directory / "leaderboard.csv").open() as file:
        leaderboard = [row | {"seconds": ""} for row in csv.DictReader(file)]
    return {
        "leaderboard": leaderboard,
        "summary": (directory / "summary.json").read_text(),
        "model": [path.read_bytes() for path in directory.glob("best_model.npz")],
        "set of files": {  # an interrupted attempt's files are kept beside the trial's
            path.relative_to(directory)
            for path in directory.rglob("*")
            if "-attempt-" not in str(path)
        },
    }


def read_stored_results(directory: Path) -> set[tuple]:
    """These include each trial's seconds, so one that is run again does not match."""
    if not (directory / "study.db").exists():
        return set()
    with closing(sqlite3.connect(directory / "study.db")) as database:
        return set(database.execute(RESULTS_QUERY))


def find_partial_files(directory: Path, trials: int) -> list[str]:
    validators = {
        ".csv": lambda path: (
            path.name != "leaderboard.csv" or path.read_text().count("\n") > trials
        ),
        ".json": lambda path: path.read_text().endswith("}\n") and json.loads(path.read_text()),
        ".html": lambda path: path.read_text().endswith("</html>"),
        ".png": lambda path: b"IEND" in path.read_bytes()[-12:],
        ".npz": zipfile.is_zipfile,
    }
    return [
        p.name
        for p in directory.rglob("*")
        if p.suffix in validators and not validators[p.suffix](p)
    ]


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_and_resume(
    directory: Path, options: list, delay: float, expected: dict
) -> list[str] | None:
    """Return the errors found, or None if the run ended within `delay` seconds."""
    process = start_search(directory, options)
    time.sleep(delay)
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    if process.wait() == 0:
        return None
    deadline = time.monotonic() + 5
    while any(map(is_alive, descendants)) and time.monotonic() < deadline:
        time.sleep(0.02)
    errors = [f"orphan {' '.join(orphan.cmdline())}" for orphan in filter(is_alive, descendants)]
    errors += [
        f"partially written {name}"
        for name in find_partial_files(directory, len(expected["leaderboard"]))
    ]
    before = read_stored_results(directory)
    print(f"killed at {delay:.2f} s with {len(before)} trials stored", flush=True)
    if start_search(directory, options).wait():
        return [*errors, "the resumed run failed"]
    if not before <= read_stored_results(directory):
        errors.append("a stored trial was lost or run again")
    return errors + [
        f"different {k}" for k, value in read_outputs(directory).items() if value != expected[k]
    ]


def main(temp_directory: Path) -> int:
    kinds = make_search_options(temp_directory)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=list(kinds))
    arguments = parser.parse_args()
    rng, baselines = random.Random(arguments.seed), {}
    kill_count = failure_count = 0
    while kill_count < arguments.kills:
        kind = arguments.kinds[kill_count % len(arguments.kinds)]
        if kind not in baselines:
            start_time = time.monotonic()
            start_search(temp_directory / kind, kinds[kind]).wait()
            baselines[kind] = time.monotonic() - start_time, read_outputs(temp_directory / kind)
        seconds, expected = baselines[kind]
        print(f"{kind:10}", end="")
        with tempfile.TemporaryDirectory(dir=temp_directory) as directory:
            errors = kill_and_resume(
                Path(directory), kinds[kind], rng.uniform(0, seconds), expected
            )
        kill_count += errors is not None
        if errors:
            failure_count += 1
            print("  FAILED:", "; ".join(errors))
    print(f"{kill_count} kills, {failure_count} failed")
    return int(failure_count > 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        sys.exit(main(Path(temp_directory)))
