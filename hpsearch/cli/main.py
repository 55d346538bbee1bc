"""The entry point: interpreter settings, signal handling, error messages and exit status."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from hpsearch._utils.blas import limit_blas_threads_on_load
from hpsearch._utils.files import describe_os_error
from hpsearch._utils.text import BestEffortStream, redact_passwords, replace_control_characters
from hpsearch.exceptions import HpsearchError

EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 130, 141
INTERRUPTED_MESSAGE = "\nInterrupted. Finished trials are stored; run the same command to resume."
CLEANUP_TIMEOUT = 1.5  # seconds

_interrupted = threading.Event()


def start(*command: str) -> NoReturn:
    gc.set_threshold(200_000, 50)  # imports make many objects and no garbage
    sys.setswitchinterval(0.001)  # the threads that feed workers must not wait for imports
    sys.warnoptions.append("ignore:resource_tracker")  # silences loky's cleanup at exit
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _handle_signal)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a closed terminal does not end a search
    _exit_process(main([*command, *sys.argv[1:]]))


def _handle_signal(signal_number: int, frame: object) -> NoReturn:
    """Unwind for at most CLEANUP_TIMEOUT; stored trials survive any kind of exit."""
    if not _interrupted.is_set():
        _interrupted.set()
        sys.unraisablehook = lambda _: None  # finalizers of partly built objects may raise
        threading.Timer(CLEANUP_TIMEOUT, lambda: _exit_process(_report_interrupt())).start()
    raise KeyboardInterrupt


def _exit_process(status: int) -> NoReturn:
    for name in ("stdout", "stderr"):
        BestEffortStream(name).write("")  # which flushes
    os._exit(status)  # interpreter shutdown is slow, and workers exit with their parent


def main(arguments: Sequence[str]) -> int:
    try:
        with limit_blas_threads_on_load():
            from hpsearch.cli.commands import dispatch_command

        dispatch_command(arguments)
    except (KeyboardInterrupt, Exception) as error:
        # A library that is interrupted may raise a different exception.
        if isinstance(error, KeyboardInterrupt) or _interrupted.is_set():
            return _report_interrupt()
        return _report_error(error)
    return 0


def _report_error(error: Exception) -> int:
    if isinstance(error, HpsearchError):
        return _print_error(error.exit_status, f"Error: {error}")
    if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has exited
        return EXIT_BROKEN_PIPE
    if isinstance(error, OSError):
        return _print_error(1, f"Error: {describe_os_error(error)}")
    if isinstance(error, MemoryError):
        return _print_error(1, "Error: out of memory; use a sample of the rows, or fewer --folds.")
    raise error


def _report_interrupt() -> int:
    return _print_error(EXIT_INTERRUPTED, INTERRUPTED_MESSAGE)


def _print_error(status: int, message: str) -> int:
    BestEffortStream("stderr").write(replace_control_characters(redact_passwords(message)) + "\n")
    return status
