"""A real PostgreSQL server: disconnects, restarts, denied access and PgBouncer."""

import uuid
from pathlib import Path

import optuna
import psycopg
import pytest

from hpsearch import HpsearchError, InputError
from hpsearch.search.pool import evaluate_job
from hpsearch.storage.output_directory import read_run
from tests.search.toy import Bowl, ShuffledPool, opened, outcomes, search
from tests.servers import PASSWORD, run_pgbouncer, run_postgres
from tests.support import wait_until

pytestmark = pytest.mark.slow

TRIALS = 4
FROM_SEARCH_SESSIONS = "from pg_stat_activity where usename = 'me' and datname <> 'postgres'"


@pytest.fixture(scope="module")
def server():
    with run_postgres() as server:
        yield server


@pytest.fixture
def url(server):
    name = f"db{uuid.uuid4().hex}"
    server.query(f"create database {name}")
    return server.url.removesuffix("postgres") + name


def make_pool_with_events(events):
    """A pool that calls `events[n]` while its job n runs."""

    def run_event_and_evaluate(problem, job):
        events.get(pool.evaluated, lambda: None)()
        return evaluate_job(problem, job)

    pool = ShuffledPool(Bowl(), answer=run_event_and_evaluate)
    return pool


def terminate_connections(server):
    server.query(f"select pg_terminate_backend(pid, 5000) {FROM_SEARCH_SESSIONS}")


def assert_run_intact(url):
    assert outcomes(read_run(Path("out"), url)) == outcomes(search("clean", trials=TRIALS))
    storage = optuna.storages.RDBStorage(url)
    assert [study.n_trials for study in optuna.get_all_study_summaries(storage)] == [TRIALS] * 2
    storage.engine.dispose()


def assert_locked(url):
    with pytest.raises(InputError, match="already running"):
        search("elsewhere", storage=url, trials=TRIALS)


def test_idle_timeout_and_restart_preserve_trials_and_lock(server, url):
    for parameter in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
        server.query(f"alter database {url.rpartition('/')[2]} set {parameter} = '1s'")

    def wait_for_idle_timeout():
        wait_until(
            lambda: (
                server.query(f"select state {FROM_SEARCH_SESSIONS}") == [("idle in transaction",)]
            )
        )
        assert server.query(f"select backend_xmin {FROM_SEARCH_SESSIONS}") == [(None,)], (
            "the lock must not block vacuum"
        )

    pool = make_pool_with_events(
        {
            2: wait_for_idle_timeout,
            4: lambda: server.run_pg_ctl("restart", "-m", "fast", "--no-wait"),
            6: lambda: assert_locked(url),
        }
    )
    search(pool=pool, storage=url, trials=TRIALS)
    assert pool.evaluated == 2 * TRIALS
    assert_run_intact(url)


def test_unacknowledged_commit_is_not_repeated(url, monkeypatch):
    commit = psycopg.Connection.commit

    def commit_and_disconnect(connection):
        monkeypatch.setattr(psycopg.Connection, "commit", commit)
        commit(connection)
        connection.close()
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    pool = make_pool_with_events(
        {3: lambda: monkeypatch.setattr(psycopg.Connection, "commit", commit_and_disconnect)}
    )
    search(pool=pool, storage=url, trials=TRIALS)
    assert_run_intact(url)


def test_disconnected_search_does_not_overwrite_its_successor(server, url):
    def take_over():
        terminate_connections(server)
        search("elsewhere", storage=url, trials=TRIALS)

    with pytest.raises(InputError, match="Another search took over"):
        search(pool=make_pool_with_events({3: take_over}), storage=url, trials=TRIALS)
    assert_run_intact(url)


def test_lock_is_held_and_released_behind_pgbouncer(server, url):
    with run_pgbouncer(server) as port:
        pooled = url.replace(f":{server.port}/", f":{port}/")
        search(storage=pooled, trials=TRIALS - 1)
        search(
            pool=make_pool_with_events({1: lambda: assert_locked(pooled)}),
            storage=pooled,
            trials=TRIALS,
        )
        with opened(storage=url):
            assert_locked(pooled)
    assert_run_intact(url)


def test_each_access_error_names_its_remedy(server, url):
    server.query(f"create user guest password '{PASSWORD}'")
    database, guest = url.rpartition("/")[2], url.replace("//me:", "//guest:")
    server.query("revoke create on schema public from public", database)

    def get_error_message(storage):
        with pytest.raises(HpsearchError) as caught:
            search(uuid.uuid4().hex, storage=storage, trials=1)
        message = str(caught.value)
        assert not any(unexpected in message for unexpected in ("damaged", "running?", PASSWORD))
        return message

    assert "Check the database's name" in get_error_message(url + "x")
    assert "Check the user name and the password" in get_error_message(url.replace("me:", "me:x"))
    assert "ask the database's owner" in get_error_message(guest)  # may not create the tables
    search(storage=url, trials=1)
    assert "ask the database's owner" in get_error_message(guest)  # may not read them
    for kind in ("tables", "sequences"):
        server.query(f"grant all on all {kind} in schema public to guest", database)
    assert len(search(storage=guest, trials=2).list_trials()) == 4
    with pytest.raises(InputError, match="holds no hpsearch study"):
        read_run(Path("out"), server.url)
