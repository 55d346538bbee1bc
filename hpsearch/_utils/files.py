"""Atomic file writes, CSV output with formulas escaped, and messages for `OSError`."""

import csv
import errno
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_SUFFIX = ".hpsearch-partial"
ADVICE_BY_ERRNO = {
    errno.ENOSPC: "The disk is full or out of inodes; free some space.",
    errno.EDQUOT: "Your disk quota is exhausted; delete files or raise the quota.",
    errno.EROFS: "The file system is mounted read-only; choose another path.",
    errno.EACCES: "The file or its directory is read-only or inaccessible; check the permissions.",
    errno.EFBIG: "The file exceeds the size limit of the process (ulimit -f) or the file system.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n), or use fewer --workers.",
    errno.ENAMETOOLONG: "Choose a shorter path.",
    errno.ENOTDIR: "A component of the path is a file, not a directory.",
}


def describe_os_error(error: OSError) -> str:
    """Return the path and the cause, with advice only where errno identifies a remedy."""
    path = error.filename2 or error.filename
    location = f"{os.fsdecode(path)}: " if isinstance(path, str | bytes | os.PathLike) else ""
    cause = (error.strerror or str(error) or type(error).__name__).rstrip(".")
    return f"{location}{cause}. {ADVICE_BY_ERRNO.get(error.errno or 0, '')}".rstrip()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(path)) from None
    # Truncated, so that the temporary name is valid whenever `path.name` is.
    temporary_path = path.with_name(f".{path.name[:50]}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, temporary_path, str(temporary_path)):
            error.filename = str(path)  # write() reports no path, and open() the temporary one
        raise
    finally:
        with suppress(OSError):  # must not mask the original error
            temporary_path.unlink()


def remove_partial_files(output_directory: Path) -> None:
    """Remove the temporary files of a killed run."""
    for directory in (output_directory, output_directory / "figures"):
        for path in directory.glob(f".*{PARTIAL_SUFFIX}"):
            path.unlink(missing_ok=True)


def compute_checksum(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if not isinstance(cell, str) or re.fullmatch(r"[-+]\d+(\.\d+)?", cell):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, format_csv([header, *rows]))


def locate_file(
    recorded_path: str,
    output_directory: Path,
    *,
    recorded_output_directory: str | None,
    recorded_working_directory: str | None = None,
) -> Path:
    """The file that moved with `output_directory`, or else `recorded_path` made absolute.

    `recorded_output_directory` is None for formats before 0.3.0, which did not store it.
    """
    working_directory = Path(recorded_working_directory or ".").absolute()
    original = working_directory / Path(recorded_path).expanduser()
    original = original.parent.resolve() / original.name
    current = output_directory.resolve()
    candidates = []
    if recorded_output_directory:
        with suppress(ValueError):  # on Windows, paths on two drives have no relative path
            relative_path = os.path.relpath(original, recorded_output_directory)
            candidates.append(Path(os.path.normpath(current / relative_path)))
    elif not recorded_working_directory or not original.exists():
        candidates += _list_candidates(original, current)
    elif not current.is_relative_to(working_directory):  # perhaps a copy of the project
        if original.is_relative_to(working_directory):
            recorded_path = str(original.relative_to(working_directory))
        path = Path(recorded_path).expanduser()
        candidates += [Path(os.path.normpath(root / path)) for root in current.parents]
    return next((path for path in candidates if os.path.exists(path)), original)


def _list_candidates(original: Path, output_directory: Path) -> Iterator[Path]:
    """Each suffix of `original`, longest first, under each possible project root, nearest first."""
    for root in (output_directory, *output_directory.parents):
        for start in range(1, len(original.parts)):
            yield root.joinpath(*original.parts[start:])
