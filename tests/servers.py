"""Real servers, all on loopback: PostgreSQL, PgBouncer and Dask."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from tests.support import find_free_port, wait_until

PASSWORD = "open-sesame"
USER = "postgres" if os.geteuid() == 0 else None  # the servers refuse to run as root


@dataclass
class PostgresServer:
    bin_directory: Path
    directory: str
    port: int

    @property
    def url(self):
        return f"postgresql+psycopg://me:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def run_program(self, program, *arguments):
        command = [self.bin_directory / program, "-D", "data", *arguments]
        subprocess.run(
            command, check=True, cwd=self.directory, user=USER, stdout=subprocess.DEVNULL
        )

    def run_pg_ctl(self, action, *arguments):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.directory} -F"
        self.run_program("pg_ctl", "-l", "log", "-o", options, *arguments, action)

    def query(self, sql, database="postgres"):
        url = self.url.replace("+psycopg", "")
        with psycopg.connect(url, dbname=database, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None


@contextmanager
def run_postgres():
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as directory:
        if USER:
            shutil.chown(directory, USER)
        server = PostgresServer(Path(initdb).parent, directory, find_free_port())
        Path(directory, "password").write_text(PASSWORD)
        login = ["-U", "me", "-A", "scram-sha-256", "--pwfile=password"]
        server.run_program("initdb", *login, "-E", "UTF8", "-N")
        server.run_pg_ctl("start")
        try:
            yield server
        finally:
            server.run_pg_ctl("stop", "-m", "immediate")


@contextmanager
def run_pgbouncer(server):
    """Run PgBouncer in transaction mode in front of `server`, and yield its port."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    port = find_free_port()
    Path(server.directory, "users").write_text(f'"me" "{PASSWORD}"\n')
    Path(server.directory, "pooler.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
        "default_pool_size = 3\nserver_round_robin = 1\n"
    )
    with run_process([program, "pooler.ini"], cwd=server.directory, user=USER):
        wait_until(lambda: is_listening(port))
        yield port


@contextmanager
def run_dask(*arguments, startup_code="", **environment):
    """Run a scheduler or a worker, which first executes `startup_code`."""
    command = [
        sys.executable,
        "-c",
        f"{startup_code}\nfrom dask.__main__ import main; main()",
        *arguments,
    ]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    with (
        tempfile.TemporaryDirectory() as working_directory,
        run_process(command, cwd=working_directory, env=os.environ | environment) as process,
    ):
        yield process


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
