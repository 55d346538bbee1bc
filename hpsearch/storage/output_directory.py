"""Locking an output directory, and opening the run that belongs to it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import sqlalchemy as sa

from hpsearch._utils import output_files
from hpsearch._utils.files import remove_partial_files, write_text
from hpsearch.exceptions import InputError
from hpsearch.search.manifest import Manifest
from hpsearch.search.records import Run
from hpsearch.storage.database import Database, format_optuna_url, format_public_url, parse_url
from hpsearch.storage.loading import LoadedRun, list_run_names, load_run
from hpsearch.storage.locks import hold_file_lock
from hpsearch.storage.postgres import Postgres
from hpsearch.storage.run_store import RunStore
from hpsearch.storage.sqlite import SQLite

POINTER_FORMAT = 1


@dataclass(frozen=True)
class StoragePointer:
    """The contents of storage.json: the location of the run under --storage."""

    format: int
    url: str
    run: str


@contextmanager
def open_run_store(
    output_directory: Path, name: str, storage: str | None, manifest: Manifest
) -> Iterator[RunStore]:
    """Lock and load the run, or create it. Raise `InputError` if it differs from `manifest`."""
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file; --out must be a directory.")
    _locate_database(output_directory, storage)  # reject an invalid URL before mkdir
    if not output_files.contains_run(output_directory):
        output_files.check_no_foreign_files(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(hold_file_lock(output_directory / output_files.LOCK, output_directory))
        url, recorded_name = _locate_database(output_directory, storage)
        is_shared = url != _get_default_url(output_directory)
        if is_shared and url.drivername == "sqlite":
            file = Path(str(url.database))
            stack.enter_context(hold_file_lock(Path(f"{file}{output_files.LOCK}"), file))
        database = stack.enter_context(_open_database(url, create=True))
        if is_shared:
            name = recorded_name or _resolve_shared_name(database, name, manifest)
        else:  # the directory may have been renamed
            name = next(iter(list_run_names(database)), name)
        database.lock_run(name)

        loaded = load_run(database, name)
        if loaded:
            _check_same_run(loaded.run.manifest, manifest, output_directory)
            manifest = replace(manifest, versions=loaded.run.manifest.versions)
        elif any((output_directory / result).exists() for result in output_files.RESULTS):
            raise InputError(
                f"{output_directory} holds results of a different study, which is not in "
                f"{database.label}. Nothing was changed; choose another --out."
            )
        remove_partial_files(output_directory)
        database.enable_writes()
        store = RunStore(database, name, loaded or LoadedRun(Run(manifest)), manifest)
        if is_shared:
            pointer = StoragePointer(POINTER_FORMAT, format_public_url(url), name)
            write_text(
                output_directory / output_files.STORAGE_POINTER,
                json.dumps(vars(pointer), indent=2) + "\n",
            )
        yield store


def read_run(output_directory: Path, storage: str | None) -> Run:
    """Load the run without locking or writing, so that a search may be running concurrently."""
    url, name = _locate_database(output_directory, storage)
    with _open_database(url, create=False) as database:
        if url == _get_default_url(output_directory):
            name = next(iter(list_run_names(database)), None)
        if not name or not (loaded := load_run(database, name)):
            raise InputError(f"{database.label} contains no records of this search yet.")
        return loaded.run


def get_dashboard_url(output_directory: Path) -> str:
    return format_optuna_url(_locate_database(output_directory, None)[0])


def _check_same_run(stored: Manifest, requested: Manifest, output_directory: Path) -> None:
    if differences := stored.list_differences(requested):
        raise InputError(
            f"{output_directory} holds a different study: {'; '.join(differences)}. "
            "Nothing was changed; choose another --out."
        )


def _resolve_shared_name(database: Database, stem: str, manifest: Manifest) -> str:
    """Runs in a shared database are named by a hash of the options that determine results."""
    hashed_name, names = f"{stem}-{manifest.hash_identity()}", list_run_names(database)
    if hashed_name in names:
        return hashed_name
    for name in names:  # an earlier release may have hashed the same run differently
        if name.rpartition("-")[0] == stem:
            with suppress(InputError):
                loaded = load_run(database, name)
                if loaded and not loaded.run.manifest.list_differences(manifest):
                    return name
    return hashed_name


def _get_default_url(output_directory: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(output_directory / output_files.DATABASE))


def _locate_database(output_directory: Path, storage: str | None) -> tuple[sa.URL, str | None]:
    """Return the database's URL, and the run's name in it if storage.json records one."""
    pointer_file = output_directory / output_files.STORAGE_POINTER
    default_file = output_directory / output_files.DATABASE
    if pointer_file.exists():
        try:
            pointer = msgspec.json.decode(pointer_file.read_bytes(), type=StoragePointer)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{pointer_file} is damaged or not hpsearch's ({error}); choose another --out."
            ) from None
        if pointer.format > POINTER_FORMAT:
            raise InputError(f"{pointer_file} has a newer format; upgrade hpsearch.")
        return parse_url(storage or pointer.url), pointer.run
    if not storage or parse_url(storage).database == str(default_file.resolve()):
        return _get_default_url(output_directory), None
    if default_file.exists():
        raise InputError(
            f"{output_directory} stores its study in {default_file.name}; "
            "--storage needs another --out."
        )
    return parse_url(storage), None


@contextmanager
def _open_database(url: sa.URL, *, create: bool) -> Iterator[Database]:
    database = SQLite(url, create=create) if url.drivername == "sqlite" else Postgres(url)
    with closing(database):
        database.run_transaction(lambda connection: database.check_schema(connection, create))
        yield database
