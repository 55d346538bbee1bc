"""The PostgreSQL backend. The server may close connections at any time, or be behind a pooler."""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

import sqlalchemy as sa

from hpsearch.exceptions import InputError
from hpsearch.storage import schema
from hpsearch.storage.database import RETRY_TIMEOUT_SECONDS, Database, format_public_url
from hpsearch.storage.schema import RECORDS

DEFAULT_CONNECT_ARGS = {
    "connect_timeout": 5,
    "keepalives_idle": 60,  # detects a connection that the network has dropped
    "prepare_threshold": None,  # a pooler loses prepared statements
}


class _LockHeldError(InputError):
    """Another connection holds the run's advisory lock."""


class Postgres(Database):
    """Locks a run with an advisory lock, and guards each write with a fencing token.

    The lock lasts as long as a transaction on a second connection, which even a pooler preserves.
    While the lock is lost another search may write, so each write also checks and replaces the
    run's token. The token also shows whether an unacknowledged commit succeeded.
    """

    advice_by_phrase: ClassVar = {
        **dict.fromkeys(
            ["password", "authentication", 'role "', "pg_hba", "no such user"],
            "Check the user name and the password, which PGPASSWORD or ~/.pgpass may give.",
        ),
        **dict.fromkeys(
            ["permission denied", "no schema has been selected", "read-only"],
            "This user must be allowed to connect, to create the tables once, and to read and "
            "write them; ask the database's owner.",
        ),
        **dict.fromkeys(
            ['database "', "no such database"], "Check the database's name, or create it."
        ),
        **dict.fromkeys(["resolve host", "translate host"], "Check the host's name."),
        **dict.fromkeys(["connection", "timeout"], "Is the server running?"),
    }

    def __init__(self, url: sa.URL) -> None:
        self.url, self.label = url, format_public_url(url)
        self.connect_args = {
            key: v for key, v in DEFAULT_CONNECT_ARGS.items() if key not in url.query
        }
        self.engine = sa.create_engine(url, connect_args=self.connect_args, poolclass=sa.NullPool)
        self.connection: sa.Connection | None = None
        self.lock_connection: sa.Connection | None = None
        self.run_name, self.is_writable = "", False
        self.writer_id, self.write_count = uuid.uuid4().hex, 0
        self.initial_token: str | None = None

    def check_schema(self, connection: sa.Connection, create: bool) -> None:
        if create:
            connection.exec_driver_sql(f"select pg_advisory_xact_lock({_hash_lock_name('')})")
            schema.ensure_tables(connection, self.url, self.connect_args)
        elif not schema.has_table(connection, RECORDS):
            raise InputError(f"{self.label} holds no hpsearch study that this user can see.")

    def lock_run(self, run_name: str) -> None:
        self.run_name = run_name
        with self._translate_errors():
            self._ensure_lock()
        self.initial_token = self.run_transaction(self._read_token)

    def enable_writes(self) -> None:
        self.is_writable = True

    def run_transaction[T](
        self, operation: Callable[[sa.Connection], T], timeout: float = RETRY_TIMEOUT_SECONDS
    ) -> T:
        if not self.is_writable:
            return super().run_transaction(operation, timeout)
        self.write_count += 1
        token, results = f'"{self.writer_id} {self.write_count}"', list[T]()

        def run_fenced(connection: sa.Connection) -> T:
            stored_token = self._read_token(connection)
            if stored_token == token:  # the previous attempt did commit
                return results[-1]
            if stored_token != self.initial_token and self.writer_id not in str(stored_token):
                raise InputError(
                    f"Another search took over the study {self.run_name} in {self.label} while "
                    "this one was disconnected. No trial was lost; run the same command to resume."
                )
            self._ensure_lock()
            statement = (
                RECORDS.update().filter_by(**self._get_token_key())
                if stored_token
                else RECORDS.insert()
            )
            connection.execute(statement.values(**self._get_token_key(), value_json=token))
            results.append(operation(connection))
            return results[-1]

        return super().run_transaction(run_fenced, timeout)

    def close(self) -> None:
        for connection in filter(None, (self.connection, self.lock_connection)):
            with suppress(sa.exc.SQLAlchemyError):
                connection.close()

    def _run_once[T](self, operation: Callable[[sa.Connection], T]) -> T:
        self.connection = self.connection or self.engine.connect()
        with self.connection.begin():  # reconnects if the connection was lost
            return operation(self.connection)

    def _is_retryable(self, error: Exception) -> bool:
        """Retry a lost connection, since the server may restart.

        Also retry a held lock: its holder may be our previous connection, which the server has not
        yet detected as dead.
        """
        if isinstance(error, sa.exc.DBAPIError):
            is_connect_error = error.statement is None and isinstance(
                error, sa.exc.OperationalError
            )
            return self.connection is not None and (
                error.connection_invalidated or is_connect_error
            )
        return isinstance(error, _LockHeldError)

    def _ensure_lock(self) -> None:
        """Acquire the advisory lock, or verify that it is still held."""
        connection = self.lock_connection = self.lock_connection or self.engine.connect()
        statement = (
            f"select pg_try_advisory_xact_lock({_hash_lock_name(self.run_name)}), "
            "set_config('idle_in_transaction_session_timeout', '0', true)"
        )
        try:
            if not connection.exec_driver_sql(statement).scalar():
                raise _LockHeldError(
                    f"A search is already running on the study {self.run_name} in {self.label}."
                )
        except Exception:
            connection.rollback()
            raise

    def _get_token_key(self) -> dict[str, str]:
        return {"run": "", "key": f"stamp of {self.run_name}"}  # not among the run's records

    def _read_token(self, connection: sa.Connection) -> str | None:
        """Blocks until any write in progress has ended."""
        query = sa.select(RECORDS.c.value_json).filter_by(**self._get_token_key())
        return connection.scalar(query.with_for_update())


def _hash_lock_name(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"hpsearch {name}".encode()).digest()[:7])
