"""The SQLite backend: atomic creation, writes with concurrent readers, and checkpointing."""

import errno
import os
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

import psutil
import sqlalchemy as sa

from hpsearch._utils import output_files
from hpsearch._utils.files import ADVICE_BY_ERRNO, describe_os_error, write_atomically
from hpsearch.exceptions import HpsearchError, InputError
from hpsearch.storage import schema
from hpsearch.storage.database import Database
from hpsearch.storage.locks import MountType, get_mount_type

# SQLite's busy timeout cannot be interrupted, so it is short and `run_transaction` retries.
CONNECT_ARGS = {"timeout": 0.2}


class SQLite(Database):
    advice_by_phrase: ClassVar = {
        "locked": "Close the program that holds the lock, and run the same command to resume.",
        "disk is full": ADVICE_BY_ERRNO[errno.ENOSPC],
    }

    def __init__(self, url: sa.URL, *, create: bool) -> None:
        self.url, self.file, self.label = url, Path(str(url.database)), str(url.database)
        self.uses_wal = False
        engine = sa.create_engine(url, connect_args=CONNECT_ARGS, poolclass=sa.NullPool)
        sa.event.listen(engine, "handle_error", _keep_connection)
        with self._translate_errors():
            if not self.file.exists():
                if not create:
                    raise InputError(f"{self.file} does not exist; is this an output directory?")
                _create_database_file(self.file)
            self.connection = engine.connect()

    def check_schema(self, connection: sa.Connection, create: bool) -> None:
        if _run_pragma(connection, "quick_check(1)") != "ok":
            raise self.create_corruption_error("its pages are inconsistent")
        has_records = schema.has_table(connection, schema.RECORDS)
        if not has_records and (not create or self.file.name == output_files.DATABASE):
            raise self.create_corruption_error("it holds no hpsearch study")
        if create:
            schema.ensure_tables(connection, self.url, CONNECT_ARGS)

    def lock_run(self, run_name: str) -> None:
        """Does nothing: `open_run_store` has locked the whole file."""

    def enable_writes(self) -> None:
        """Use a write-ahead log (WAL) on local file systems only.

        With WAL, readers do not block the search and commits are fast. But its index is
        memory-mapped, so a reader on another host could corrupt the database.
        """
        self.uses_wal = get_mount_type(self.file) is MountType.LOCAL
        wal_pragmas = ["journal_mode=wal", "synchronous=normal"]
        for pragma in [
            *(wal_pragmas if self.uses_wal else ["journal_mode=delete"]),
            "foreign_keys=on",
        ]:
            self.run_transaction(partial(_run_pragma, text=pragma))

    def close(self) -> None:
        """Merge the WAL into the file, so that it can be copied or made read-only."""
        with suppress(sa.exc.SQLAlchemyError):
            self.connection.rollback()
            if self.uses_wal:
                _run_pragma(self.connection, "wal_checkpoint(truncate)")
                _run_pragma(self.connection, "journal_mode=delete")
        self.connection.close()

    def _run_once[T](self, operation: Callable[[sa.Connection], T]) -> T:
        try:
            with self.connection.begin():
                return operation(self.connection)
        except sa.exc.OperationalError:
            self.connection.connection.rollback()  # a failed commit leaves the transaction open
            raise

    def _is_retryable(self, error: Exception) -> bool:
        """Another program, such as the dashboard, holds a lock."""
        return isinstance(error, sa.exc.OperationalError) and "is locked" in str(error.orig)

    def _create_error(self, cause: str) -> HpsearchError:
        if any(phrase in cause for phrase in ("malformed", "not a database", "no such")):
            return self.create_corruption_error(cause)
        is_system_error = any(phrase in cause for phrase in ("I/O", "readonly", "unable to open"))
        if is_system_error and (error := _probe_write_error(self.file)):
            cause = f"{cause}. {describe_os_error(error).rstrip('.')}"
        return super()._create_error(cause)


def _probe_write_error(path: Path) -> OSError | None:
    """Find the errno that SQLite's messages omit.

    This never opens `path`: closing a second descriptor would release SQLite's POSIX locks.
    """
    try:
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            probe.write(bytes(4096))
        sizes = [file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists()]
    except OSError as error:
        return OSError(error.errno, error.strerror, str(path.parent))
    error_number = None
    if path.is_dir():
        error_number = errno.EISDIR
    elif path.exists() and not os.access(path, os.R_OK | os.W_OK):
        error_number = errno.EACCES
    elif sys.platform == "linux":
        limit = psutil.Process().rlimit(psutil.RLIMIT_FSIZE)[0]
        # A failed write may have been rolled back, so the size can be below the limit.
        if limit != psutil.RLIM_INFINITY and 2 * max(sizes, default=limit) >= limit:
            error_number = errno.EFBIG
    return OSError(error_number, os.strerror(error_number)) if error_number else None


def _keep_connection(context: sa.engine.ExceptionContext) -> None:
    """After Ctrl-C, SQLAlchemy would drop the connection with its write lock still held."""
    context.is_disconnect = False


def _run_pragma(connection: sa.Connection, text: str) -> object:
    result = connection.exec_driver_sql(f"pragma {text}")
    return result.scalar() if result.returns_rows else None


def _create_database_file(path: Path) -> None:
    """Build the schema in memory and write it atomically: a partial schema would never open."""
    engine = schema.create_in_memory_database()
    with write_atomically(path) as temporary_path, closing(sqlite3.connect(temporary_path)) as file:
        memory = engine.raw_connection().driver_connection
        assert memory
        memory.backup(file)
    engine.dispose()
