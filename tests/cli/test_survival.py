"""Recovery from signals, killed processes and damaged output directories."""

import os
import resource
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import optuna
import psutil
import pytest

from tests.support import (
    make_customers,
    query_database,
    read_files,
    read_leaderboard,
    run_hpsearch,
    start_hpsearch,
    suspend_workers,
    wait_for_exit,
    wait_for_trials,
)

pytestmark = pytest.mark.slow

OUT = Path("out")


def start_paused_search(search_arguments, trials=3):
    """Return the search's process and its workers, which are suspended after `trials` trials."""
    process = start_hpsearch(*search_arguments, "--out", OUT, "--workers", 2)
    wait_for_trials(OUT, trials)
    return process, suspend_workers(process)


def test_kills_at_random_moments_lose_nothing():
    script = Path(__file__).parents[2] / "scripts" / "kill_test.py"
    completed = subprocess.run(
        [sys.executable, script, "--kills", "4"], capture_output=True, text=True
    )
    assert completed.returncode == 0, completed.stdout + completed.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_without_waiting_for_its_workers(
    search_arguments, baseline_directory, signal_number
):
    process, workers = start_paused_search(search_arguments)
    process.send_signal(signal_number)
    assert "same command to resume" in wait_for_exit(process, status=130)
    assert not any(worker.is_running() for worker in workers)
    assert query_database(OUT, "select count(*) from trials where state = 'RUNNING'") == [(0,)]
    assert {path.name for path in OUT.iterdir()} == {"study.db", "candidates"}
    run_hpsearch(*search_arguments, "--out", OUT)
    assert read_leaderboard(OUT) == read_leaderboard(baseline_directory)


def test_a_signal_in_the_middle_of_writing_an_archive_prints_no_traceback():
    program = (
        "import signal, zipfile\n"
        "from hpsearch.cli import commands, main\n"
        "def write(_):\n"
        "    with open('a.zip', 'wb') as file:\n"
        "        archive = zipfile.ZipFile(file, 'w')\n"
        "        signal.raise_signal(signal.SIGTERM)\n"
        "commands.dispatch_command = write\n"
        "main.start()\n"
    )
    completed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert completed.returncode == 130 and "Traceback" not in completed.stderr, completed.stderr


def test_a_second_run_is_refused_a_report_is_not_and_dead_workers_are_replaced(
    search_arguments, baseline_directory
):
    process, workers = start_paused_search(search_arguments)
    assert "already running" in run_hpsearch(*search_arguments, "--out", OUT, status=2).stderr
    assert "Finish the search" in run_hpsearch("report", OUT).stdout
    assert 0 < len(read_leaderboard(OUT)) < 80
    for worker in workers:
        worker.kill()
    wait_for_exit(process)
    assert read_leaderboard(OUT) == read_leaderboard(baseline_directory)


def test_a_trial_that_keeps_killing_workers_fails_and_the_search_continues(customers_csv):
    Path("sitecustomize.py").write_text(
        "import os\nfrom hpsearch.nn import training\nbuild = training.Learner\n"
        "training.Learner = lambda folds, hyper, *a: "
        "os.kill(os.getpid(), 9) if hyper.width == 3 else build(folds, hyper, *a)\n"
    )
    Path("s.toml").write_text("epochs = 2\nreport = false\n[parameters]\nwidth = [2, 3, 4]")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([os.getcwd(), *sys.path])}
    completed = run_hpsearch(
        "run", "s.toml", "--data", customers_csv, "--out", OUT, env=environment
    )
    assert {row["width"]: row["state"] for row in read_leaderboard(OUT)} == {
        "2": "complete",
        "3": "failed",
        "4": "complete",
    }
    assert "a worker died (3 times: signal 9" in completed.stderr


def test_every_trial_diverging_exits_with_1():
    Path("s.toml").write_text("[parameters]\nlr = [1e9, 1e10]")
    assert "4 diverged (lower lr" in run_hpsearch("run", "s.toml", status=1).stderr


def test_the_dashboard_may_fail_a_running_trial_and_hold_the_write_lock(
    search_arguments, baseline_directory
):
    process, workers = start_paused_search(search_arguments)
    with closing(sqlite3.connect(OUT / "study.db", timeout=10)) as dashboard:
        failed = dashboard.execute("update trials set state = 'FAIL' where state = 'RUNNING'")
        assert failed.rowcount
        for worker in workers:
            worker.resume()
        time.sleep(10)
        dashboard.commit()
    wait_for_exit(process)
    assert read_leaderboard(OUT) == read_leaderboard(baseline_directory)
    assert query_database(OUT, "select count(*) from trials where state = 'FAIL'") == [(0,)]


def test_changed_data_ranges_or_seed_are_refused_and_nothing_changes(
    search_arguments, baseline_directory
):
    shutil.copytree(baseline_directory, OUT)
    before = read_files(OUT)
    make_customers(400, seed=1).to_csv("other.csv", index=False)
    for change, expected in [
        (["--seed", 1], "seed was 0 and is now 1"),
        (["--data", "other.csv"], "data was 400 rows with fingerprint"),
        (["reference", "--pruner", "halving"], "parameter lr was"),
    ]:
        assert expected in run_hpsearch(*search_arguments, *change, "--out", OUT, status=2).stderr
    assert read_files(OUT) == before


@pytest.mark.parametrize("damage", ["garbage", "truncated", "empty", "newer"])
def test_a_damaged_or_newer_database_is_reported_and_not_modified(
    search_arguments, baseline_directory, damage
):
    shutil.copytree(baseline_directory, OUT)
    database = OUT / "study.db"
    if damage == "newer":
        query_database(
            OUT, "update hpsearch_records set value_json = json_set(value_json, '$.format', 99)"
        )
    else:
        half = database.read_bytes()[: database.stat().st_size // 2]
        database.write_bytes({"garbage": b"garbage" * 999, "truncated": half, "empty": b""}[damage])
    before = read_files(OUT)
    message = run_hpsearch(*search_arguments, "--out", OUT, status=2).stderr
    assert ("newer format" if damage == "newer" else "damaged") in message
    assert read_files(OUT) == before


def test_a_file_size_limit_is_reported_and_the_run_resumes(search_arguments, baseline_directory):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    completed = run_hpsearch(*search_arguments, "--out", OUT, status=1, preexec_fn=limit_file_size)
    assert "ulimit -f" in completed.stderr and "disk is full" not in completed.stderr
    assert query_database(OUT, "pragma integrity_check") == [("ok",)]
    run_hpsearch(*search_arguments, "--out", OUT)
    assert read_leaderboard(OUT) == read_leaderboard(baseline_directory)


def test_a_read_only_directory_is_a_clear_error(search_arguments, baseline_directory):
    shutil.copytree(baseline_directory, OUT)
    before = read_files(OUT)
    for path in (OUT / "study.db", OUT):
        path.chmod(0o555)
    # Root ignores permissions unless it drops CAP_DAC_OVERRIDE.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*prefix, sys.executable, "-m", "hpsearch", *map(str, search_arguments), "--out", OUT]
    completed = subprocess.run(command, capture_output=True, text=True)
    OUT.chmod(0o755)
    assert (
        completed.returncode == 1
        and "read-only" in completed.stderr
        and "Traceback" not in completed.stderr
    )
    assert read_files(OUT) == before


def test_unusual_directory_names_and_a_move_between_runs(search_arguments, baseline_directory):
    first, second = "연구 {0} #1", "moved {x} 100%25?"
    run_hpsearch(*search_arguments, "--trials", 20, "--out", first)
    shutil.move(first, second)
    stdout = run_hpsearch(*search_arguments, "--out", second).stdout
    assert read_leaderboard(second) == read_leaderboard(baseline_directory)
    url = shlex.split(stdout.splitlines()[-1])[1]
    assert len(optuna.get_all_study_names(url)) == 2


def test_an_unusual_database_name_is_reopened_and_no_other_file_is_created(search_arguments):
    name = "why? {0} 100%25.db"
    optuna.create_study(storage="sqlite:///existing.db")
    os.rename("existing.db", name)
    arguments = ["--trials", 2, "--out", OUT, "--storage", f"sqlite:///{quote(name)}"]
    stdout = run_hpsearch(*search_arguments, *arguments).stdout
    assert len(optuna.get_all_study_names(shlex.split(stdout.splitlines()[-1])[1])) == 3
    run_hpsearch("report", OUT)
    assert all(file == OUT.name or file.startswith(name) for file in os.listdir())


@pytest.fixture(autouse=True)
def kill_remaining_processes():
    yield
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "-m hpsearch" in " ".join(child.cmdline()):
                child.kill()


def test_external_storage_gives_the_same_leaderboard_and_binds_the_directory(
    search_arguments, baseline_directory
):
    run_hpsearch(*search_arguments, "--out", OUT, "--storage", "sqlite:///a.db")
    assert (
        read_leaderboard(OUT) == read_leaderboard(baseline_directory)
        and not (OUT / "study.db").exists()
    )
    other = ["--storage", "sqlite:///b.db", "--seed", 1]
    assert (
        "different study" in run_hpsearch(*search_arguments, "--out", OUT, *other, status=2).stderr
    )
