"""Studies on network file systems. Only the mount table is mocked."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from hpsearch import InputError
from hpsearch._utils import output_files
from hpsearch.search.pool import evaluate_job
from hpsearch.storage import database
from hpsearch.storage.locks import MountType, get_mount_type
from hpsearch.storage.output_directory import read_run
from tests.search.toy import Bowl, ShuffledPool, opened, outcomes, search
from tests.support import query_database


@pytest.fixture
def add_mount(monkeypatch):
    table = []
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)

    def add(fstype, opts="rw", path="."):
        table.append(
            SimpleNamespace(mountpoint=str(Path(path).resolve()), fstype=fstype, opts=opts)
        )

    return add


def test_longest_and_latest_mount_point_determines_the_mount_type(add_mount):
    assert get_mount_type(Path("a")) is MountType.SHARED
    add_mount("autofs", path="home")
    add_mount("nfs", "rw,vers=3,nolock,local_lock=all", "home")
    add_mount("ext4")
    add_mount("nfs4", "rw,local_lock=none", "work")
    add_mount("NTFS", "rw,remote", "drive")
    Path("link").symlink_to("work")
    for path in ("work/a", "link/a", "drive/a"):
        assert get_mount_type(Path(path)) is MountType.SHARED
    assert get_mount_type(Path("home/a")) is MountType.SHARED_WITHOUT_LOCKS
    assert get_mount_type(Path("workshop/a")) is MountType.LOCAL


@pytest.mark.parametrize(("kind", "journal"), [("ext4", "wal"), ("nfs4", "delete")])
def test_only_a_local_file_system_uses_wal(add_mount, kind, journal):
    add_mount(kind)
    search(trials=1)
    query_database("out", "pragma journal_mode=wal")  # the state after a SIGKILL
    with opened():
        assert query_database("out", "pragma journal_mode") == [(journal,)]
        with pytest.raises(InputError, match="already running"):
            search()


def test_reader_without_wal_delays_a_commit_and_duplicates_no_trial(add_mount, monkeypatch):
    add_mount("nfs4")
    search(trials=1)
    with closing(sqlite3.connect("out/study.db")) as reader:

        def evaluate_with_open_reader(problem, job):
            reader.execute("begin")
            reader.execute("select * from trials").fetchall()
            return evaluate_job(problem, job)

        monkeypatch.setattr(database.time, "sleep", lambda seconds: reader.rollback())
        search(pool=ShuffledPool(Bowl(), answer=evaluate_with_open_reader), trials=2)
    assert outcomes(read_run(Path("out"), None)) == outcomes(search("clean", trials=2))
    assert query_database("out", "select count(*) from trials") == [(4,)]


def test_soft_lock_excludes_other_hosts_on_a_nolock_mount(add_mount):
    add_mount("nfs", "rw,nolock")
    search(trials=1)
    lock = Path("out", output_files.LOCK)

    def leave_stale_lock(setup_code=""):
        lock_code = f"lock = filelock.SoftFileLock({str(lock)!r}); lock.acquire(); os._exit(0)"
        subprocess.run(
            [sys.executable, "-c", f"import os, socket; {setup_code}import filelock; {lock_code}"]
        )
        assert lock.exists()

    leave_stale_lock()
    search(trials=2)
    leave_stale_lock("socket.gethostname = lambda: 'node-2'; ")
    with pytest.raises(InputError, match="killed on another machine, delete"):
        search(trials=3)
    lock.unlink()
    search(trials=3)
