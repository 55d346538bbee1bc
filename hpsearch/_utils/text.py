"""Formatting and printing of messages."""

import difflib
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress


def format_suggestion(word: str, known: Iterable[str], *, list_choices: bool = True) -> str:
    """Return the end of a message about an unknown `word`: the closest match, or the choices."""
    names_by_casefold = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), names_by_casefold, n=1, cutoff=0.5)
    if nearest:
        return f'; did you mean "{names_by_casefold[nearest[0]]}"?'
    return (
        f"; the choices are {format_list(names_by_casefold.values(), 12)}." if list_choices else "."
    )


def format_list(items: Iterable[object], max_items: int = 6) -> str:
    """Join the first `max_items` items with commas, and count the rest."""
    words = [str(item) for item in items]
    suffix = f" and {len(words) - max_items:,} more" if len(words) > max_items else ""
    return ", ".join(words[:max_items]) + suffix


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_user_traceback(error: BaseException) -> str:
    """Format the traceback without the frames in which hpsearch calls the user's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("hpsearch."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def redact_passwords(text: str) -> str:
    """Redact every `scheme://user:secret@host` and `password=secret` in `text`."""
    text = re.sub(r"(://[^:/\s]*:)\S*@", r"\1***@", text)
    return re.sub(r"(?i)(password=)[^&\s]*", r"\1***", text)


def replace_control_characters(text: str) -> str:
    """Replace control characters, so that input text cannot send terminal escape sequences."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


class BestEffortStream:
    """Wraps `sys.stdout` or `sys.stderr`, and ignores write errors such as a closed pipe."""

    def __init__(self, name: str) -> None:
        self.stream = getattr(sys, name)  # None if the process started without it
        self.encoding = getattr(self.stream, "encoding", None) or "utf-8"

    def write(self, text: str) -> None:
        with suppress(OSError, ValueError, AttributeError):
            self.stream.write(text.encode(self.encoding, "replace").decode(self.encoding))
            self.stream.flush()

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        with suppress(ValueError, AttributeError):
            return bool(self.stream.isatty())
        return False
