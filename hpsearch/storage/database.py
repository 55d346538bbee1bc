"""The interface to SQLite and PostgreSQL: retried transactions, error messages and URLs."""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

import sqlalchemy as sa

from hpsearch.exceptions import HpsearchError, InputError, create_missing_extra_error

RETRY_TIMEOUT_SECONDS = 120
MIN_BACKOFF_SECONDS = 0.05
MAX_BACKOFF_SECONDS = 1.0


class Database(ABC):
    label: str  # for messages; contains no password
    advice_by_phrase: ClassVar[Mapping[str, str]]  # keys are substrings of the driver's message

    def run_transaction[T](
        self, operation: Callable[[sa.Connection], T], timeout: float = RETRY_TIMEOUT_SECONDS
    ) -> T:
        """Run `operation` as one transaction. Retry transient errors for `timeout` seconds."""
        deadline, backoff = time.monotonic() + timeout, MIN_BACKOFF_SECONDS
        with self._translate_errors():
            while True:
                try:
                    return self._run_once(operation)
                except Exception as error:
                    if not self._is_retryable(error) or time.monotonic() > deadline:
                        raise
                time.sleep(backoff)
                backoff = min(1.5 * backoff, MAX_BACKOFF_SECONDS)

    @abstractmethod
    def check_schema(self, connection: sa.Connection, create: bool) -> None:
        """Check that the tables exist. With `create`, add them and check their columns."""

    @abstractmethod
    def lock_run(self, run_name: str) -> None:
        """Lock the run against other searches until `close`."""

    @abstractmethod
    def enable_writes(self) -> None:
        """Call after all checks that could reject the run have passed."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _run_once[T](self, operation: Callable[[sa.Connection], T]) -> T: ...

    @abstractmethod
    def _is_retryable(self, error: Exception) -> bool: ...

    def create_corruption_error(self, cause: object) -> InputError:
        return InputError(
            f"{self.label} is damaged or not a study database ({cause}). It was not modified; "
            "restore a copy, or choose another --out."
        )

    def _create_error(self, cause: str) -> HpsearchError:
        advice = next(
            (f"{text} " for phrase, text in self.advice_by_phrase.items() if phrase in cause), ""
        )
        return HpsearchError(
            f"Cannot use {self.label}: {cause}. {advice}The stored data is intact."
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError:
            raise HpsearchError(
                f"A study in {self.label} was renamed or deleted during the run. "
                "If it was renamed, run the same command to resume."
            ) from None
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
            raise self._create_error(cause.rstrip(".")) from None


URL_SPECIAL_CHARACTERS = frozenset("?%{}")  # Optuna treats braces as a template


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = None
    if url and url.drivername == "sqlite" and url.database:
        return url.set(database=str(Path(url.database).expanduser().resolve()))
    # An unescaped @ would move the rest of a password into the host, and so into messages.
    if (
        not url
        or url.drivername not in ("postgresql", "postgresql+psycopg")
        or "@" in str(url.host)
    ):
        raise InputError(
            "storage must look like postgresql+psycopg://USER@HOST/DATABASE or sqlite:///FILE, "
            "with any @ in a password written as %40."
        )
    if not find_spec("psycopg"):
        raise create_missing_extra_error("--storage with PostgreSQL", "postgres")
    return url.set(drivername="postgresql+psycopg")


def format_public_url(url: sa.URL) -> str:
    """Return `url` without its password, in a form that `parse_url` accepts."""
    if url.drivername == "sqlite":
        path = quote(str(url.database)) if _needs_escaping(url) else url.database
        return f"sqlite:///{path}"
    query = {key: value for key, value in url.query.items() if "password" not in key.lower()}
    parts = url.username, None, url.host, url.port, url.database, query
    return sa.URL.create(url.drivername, *parts).render_as_string()


def format_optuna_url(url: sa.URL, *, with_password: bool = False) -> str:
    """Return `url` in a form that Optuna and its dashboard accept."""
    if not _needs_escaping(url):
        return (
            url.render_as_string(hide_password=False) if with_password else format_public_url(url)
        )
    file_uri = f"file:{quote(str(url.database))}"  # SQLite unescapes this itself
    return sa.URL.create("sqlite", database=file_uri, query={"uri": "true"}).render_as_string()


def _needs_escaping(url: sa.URL) -> bool:
    return url.drivername == "sqlite" and not URL_SPECIAL_CHARACTERS.isdisjoint(str(url.database))
