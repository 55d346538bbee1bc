"""Exceptions that the command line shows as one message, without a traceback."""

import signal

EXTERNAL_SIGNALS = (1, 2, 9, 15)  # SIGHUP, SIGINT, SIGKILL and SIGTERM: not caused by the trial


class HpsearchError(Exception):
    """Base class of hpsearch's errors. The message states the cause and the remedy.

    `exit_status` is the command line's exit status: 1, or 2 for an `InputError`.
    """

    exit_status = 1


class InputError(HpsearchError, ValueError):
    """An input file, option or argument is invalid. This is also a `ValueError`."""

    exit_status = 2


class StopSearchError(InputError):
    """No further trial may start. The running ones finish first."""


class ProcessDiedError(HpsearchError):
    """A worker exited during a call. `killed` is true if the cause was external to the trial."""

    def __init__(self, cause: str, killed: bool) -> None:
        super().__init__(cause, killed)
        self.cause, self.killed = cause, killed

    @classmethod
    def from_exit_status(cls, status: int | None) -> ProcessDiedError:
        """`status` is −N after signal N, or 128 + N if a shell reports that signal."""
        if status is None:
            return cls("its connection to hpsearch was closed", killed=False)
        signal_number = -status if status < 0 else status - 128
        if not 0 < signal_number < 32:
            return cls(f"exit {status}", killed=False)
        description = (
            "perhaps for lack of memory" if signal_number == 9 else signal.strsignal(signal_number)
        )
        cause = f"signal {signal_number}, {description}"
        return cls(
            cause if status < 0 else f"exit {status}: {cause}", signal_number in EXTERNAL_SIGNALS
        )

    def __str__(self) -> str:
        return f"a worker died ({self.cause})"


def create_missing_extra_error(option: str, extra: str) -> InputError:
    return InputError(
        f'{option} needs an extra package. In the hpsearch checkout, run: pip install ".[{extra}]"'
    )
