"""A real PostgreSQL and a real Dask cluster, both on loopback."""

import os
from pathlib import Path

import distributed
import optuna
import psycopg
import pytest

from hpsearch.cli.main import main
from hpsearch.runner import common
from hpsearch.storage import database
from tests.servers import PASSWORD, run_dask, run_postgres
from tests.support import (
    find_free_port,
    read_leaderboard,
    run_hpsearch,
    start_hpsearch,
    suspend_workers,
    wait_for_exit,
    wait_for_trials,
    wait_until,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def postgres():
    with run_postgres() as server:
        yield server.url


def test_postgres_gives_the_same_leaderboard_and_hides_the_password(
    postgres, search_arguments, baseline_directory
):
    process = start_hpsearch(*search_arguments, "--storage", postgres, "--out", "out")
    wait_until(Path("out/storage.json").exists)
    workers = suspend_workers(process)
    second = run_hpsearch(*search_arguments, "--storage", postgres, "--out", "elsewhere", status=2)
    assert "already running" in second.stderr
    process.kill()
    for worker in workers:
        worker.kill()
    process.communicate()

    resumed = run_hpsearch(*search_arguments, "--storage", postgres, "--out", "out")
    assert read_leaderboard("out") == read_leaderboard(baseline_directory)
    report = run_hpsearch("report", "out", env=os.environ | {"PGPASSWORD": PASSWORD})
    wrong_password = run_hpsearch(
        "report", "out", "--storage", postgres.replace("me:", "me:x"), status=1
    )
    outputs = [
        text
        for completed in (second, resumed, report, wrong_password)
        for text in (completed.stdout, completed.stderr)
    ]
    files = [path.read_text("latin-1") for path in Path("out").rglob("*.*")]
    with psycopg.connect(postgres.replace("+psycopg", "")) as connection:
        stored = str(connection.execute("select * from hpsearch_records").fetchall())
    assert not any(PASSWORD in text for text in [*outputs, *files, stored])
    assert [study.n_trials for study in optuna.get_all_study_summaries(postgres)] == [40, 40]


def test_dask_gives_the_same_leaderboard_when_a_worker_is_killed(
    search_arguments, baseline_directory
):
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
    with (
        run_dask("scheduler", "--port", str(port)) as scheduler,
        run_dask(*worker) as killed_worker,
        run_dask(*worker),
    ):
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        process = start_hpsearch(*search_arguments, "--dask", address, "--out", "out")
        wait_for_trials(Path("out"), 10)
        killed_worker.kill()
        wait_for_exit(process)
        assert read_leaderboard("out") == read_leaderboard(baseline_directory)

        process = start_hpsearch(
            *search_arguments, "--trials", 5000, "--dask", address, "--out", "out"
        )
        wait_for_trials(Path("out"), 85)
        scheduler.kill()
        assert "Lost the Dask cluster" in wait_for_exit(process, status=1)


def test_unreachable_servers_fail_clearly(search_arguments):
    closed_address = f"127.0.0.1:{find_free_port()}"
    storage = f"postgresql+psycopg://me:{PASSWORD}@{closed_address}/db"
    message = run_hpsearch(*search_arguments, "--storage", storage, status=1).stderr
    assert closed_address in message and PASSWORD not in message
    assert (
        "Cannot reach" in run_hpsearch(*search_arguments, "--dask", closed_address, status=1).stderr
    )


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [
        (common, "--dask=127.0.0.1:1", "dask"),
        (database, "--storage=postgresql://127.0.0.1:1/x", "postgres"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, option, extra, monkeypatch, capsys):
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    assert main(["run", option]) == 2
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err
