"""Validates a command template, and runs it for each trial. No shell interprets a value."""

import codecs
import difflib
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from hpsearch._utils.options import Validator
from hpsearch._utils.redaction import redact_parameter, redact_values
from hpsearch._utils.validation import Number
from hpsearch.config.code_options import PLACEHOLDER
from hpsearch.exceptions import InputError, ProcessDiedError
from hpsearch.execution.process_tree import (
    WORKER_ID_VARIABLE,
    find_children,
    find_descendants,
    terminate_processes,
)
from hpsearch.problems.user_code.journal import Journal
from hpsearch.problems.user_code.score_parsing import ScoreParser
from hpsearch.problems.user_code.trial_process import GRACE_PERIOD, TrialContext
from hpsearch.pruners.rules import PruningRule
from hpsearch.search.space import Params, Space
from hpsearch.search.trial import Result, TrialState

CHUNK_BYTES = 1 << 16
MAX_TAIL_LENGTH, MAX_TAIL_LINES = 8000, 20
DRAIN_TIMEOUT = 0.5  # seconds, for a filter such as `tee` that exits just after the script
VARIABLE_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
BUILTIN_PLACEHOLDERS = ("trial_dir", "trial_seed")
SHELL_OPERATORS = {"|", "||", "&&", "&", ";", ">", ">>", "<", "2>", "2>&1"}
SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
MAX_INTEGER = 2**53


@dataclass(frozen=True)
class Command:
    words: list[str] = field(repr=False)
    metric: str
    secrets: list[str] = field(repr=False)
    secret_params: dict[tuple[str, Any], Any] = field(repr=False)  # by name and redacted value

    def load(self) -> None:
        program = _split_assignments(self.words)[1][0]
        if "{" not in program and not shutil.which(program):
            redacted = redact_values(program, self.secrets)
            raise InputError(f'command starts with "{redacted}", which is not a program on PATH.')
        os.environ["PYTHONUNBUFFERED"] = "1"  # otherwise Python buffers the scores until it exits
        os.environ.setdefault("COLUMNS", "300")  # progress bars truncate metric names to fit

    def run(self, context: TrialContext, journal: Journal) -> Result:
        builtin_values = {"trial_dir": context.directory, "trial_seed": context.seed}
        params = {
            entry[0]: self.secret_params.get(entry, entry[1])
            for entry in context.job.params.items()
        }
        words = render_command(self.words, params, builtin_values)
        print(f"$ {shlex.join(redact_values(word, self.secrets) for word in words)}")
        variables, words = _split_assignments(words)
        try:
            process = subprocess.Popen(
                words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=os.environ | variables
            )
        except OSError as error:
            return Result.from_error(f"{words[0]} cannot be run: {error.strerror}")
        is_drained = threading.Event()
        cleanup_thread = threading.Thread(target=_terminate_orphans, args=[process, is_drained])
        cleanup_thread.start()
        with process:
            try:
                result = self._follow_output(process, context.job.pruning_rule, journal)
            finally:
                is_drained.set()
                for _ in self._read_output(process):  # such as a SIGTERM handler's messages
                    pass
        cleanup_thread.join()
        return result

    def _read_output(self, process: subprocess.Popen[bytes]) -> Iterator[tuple[str, str]]:
        """Log the output, and yield its chunks raw and redacted. No chunk splits a secret."""
        assert process.stdout
        decoder, pending = codecs.getincrementaldecoder("utf-8")("backslashreplace"), ""
        while True:
            data = os.read(process.stdout.fileno(), CHUNK_BYTES)
            text = pending + decoder.decode(data, final=not data)
            end = len(text)
            if data and self.secrets and len(text) < 4 * CHUNK_BYTES:
                end = max(text.rfind("\n"), text.rfind("\r")) + 1
            redacted, pending = redact_values(text[:end], self.secrets), text[end:]
            sys.stdout.write(redacted)
            yield text[:end], redacted
            if not data:
                return

    def _follow_output(
        self, process: subprocess.Popen[bytes], rule: PruningRule, journal: Journal
    ) -> Result:
        parser, tail = ScoreParser(self.metric), ""
        for text, redacted in self._read_output(process):
            tail = (tail + redacted)[-MAX_TAIL_LENGTH:]
            for score in parser.feed(text):
                journal.report(journal.step_count, score)
                # Where other trials ended, this one likely ends too, so pruning saves nothing.
                if journal.step_count <= rule.last_step and rule.should_prune(journal.reports):
                    threading.Thread(target=_terminate_descendants).start()
                    return journal.build_pruned_result()
        for score in parser.finish():
            journal.report(journal.step_count, score)
        lines = [line.rstrip().rpartition("\r")[2][:300] for line in tail.split("\n")]
        lines = [line for line in lines if line][-MAX_TAIL_LINES:]
        if error := self._find_error(process.wait(), parser, journal, lines):
            is_killed = ProcessDiedError.from_exit_status(process.returncode).killed
            return Result.from_error(error, retry=is_killed, traceback="\n".join(lines))
        return Result(TrialState.COMPLETE, (journal.last_value,))

    def _find_error(
        self, status: int, parser: ScoreParser, journal: Journal, lines: list[str]
    ) -> str | None:
        if status:
            cause = ProcessDiedError.from_exit_status(status).cause
            return f"the command ended with {cause}" + (f": {lines[-1]}" if lines else "")
        if parser.error:
            return redact_values(parser.error, self.secrets)
        if not journal.step_count:
            return f"the command printed no {self.metric}=NUMBER"
        if not math.isfinite(score := journal.last_value):
            return f"{self.metric} ended as {str(score).replace('nan', 'NaN')}"
        return None


def _split_assignments(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Split `NAME=value program ...` into environment variables and the remaining words."""
    start = next((i for i, word in enumerate(words) if not VARIABLE_ASSIGNMENT.fullmatch(word)), 0)
    return dict(word.split("=", 1) for word in words[:start]), words[start:]


def _terminate_descendants() -> None:
    descendants = find_descendants(os.getpid(), os.environ.get(WORKER_ID_VARIABLE))
    terminate_processes(descendants, time.monotonic() + GRACE_PERIOD)


def _terminate_orphans(process: subprocess.Popen[bytes], is_drained: threading.Event) -> None:
    """Processes that outlive the command would keep its output pipe open."""
    process.wait()
    is_drained.wait(DRAIN_TIMEOUT)
    if find_children() or sys.platform != "linux":  # elsewhere, orphans are not our children
        _terminate_descendants()
    for orphan in find_children():
        with suppress(psutil.Error):
            orphan.wait(0)


def split_command(command: str, names: Collection[str]) -> list[str]:
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise InputError(f"command cannot be split into words: {error}.") from None
    if not words:
        raise InputError("command is empty.")
    if operators := SHELL_OPERATORS.intersection(words):
        raise InputError(
            f'command has "{min(operators)}", but no shell runs it; put that part in a script.'
        )
    known = [*names, *BUILTIN_PLACEHOLDERS]
    for name in set(PLACEHOLDER.findall(command)) - set(known):  # other braces are literal
        for suggestion in difflib.get_close_matches(name, known, n=1, cutoff=0.75):
            raise InputError(
                f"command has the unknown placeholder {{{name}}}; did you mean {{{suggestion}}}?"
            )
    return words


def render_command(
    words: list[str], params: Params, builtin_values: dict[str, object]
) -> list[str]:
    """Parameters with no placeholder are added as --name=value, or for booleans as a flag."""
    values = {name: _format_value(value) for name, value in (builtin_values | params).items()}
    filled = [PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word) for word in words]
    placeholders = {name for word in words for name in PLACEHOLDER.findall(word)}
    for name, value in params.items():
        if name not in placeholders and value is not False:
            filled.append(f"--{name}" if value is True else f"--{name}={values[name]}")
    return filled


def check_shell_script(words: list[str], space: Space) -> None:
    """Refuse values that need quoting in `sh -c SCRIPT`: no quoting is safe in every position."""
    index = _find_shell_script(words)
    if index is None:
        return
    placeholders, is_last = PLACEHOLDER.findall(words[index]), index + 1 == len(words)
    if "trial_dir" in placeholders:
        raise InputError(
            'In an inline shell script, replace {trial_dir} with "$HPSEARCH_TRIAL_DIR".'
        )
    for name, values in space.to_table().items():
        if name not in placeholders and is_last:
            raise InputError(
                f"The inline shell script in command does not receive {name}; add {{{name}}}."
            )
        for value in values if isinstance(values, list) else [values]:
            if name in placeholders and isinstance(value, str) and shlex.quote(value) != value:
                raise InputError(
                    f"A shell would interpret {name} = {redact_parameter(name, value)!r} as code. "
                    "Move the script to a file, which receives the value as an argument."
                )


def _find_shell_script(words: list[str]) -> int | None:
    """Return the index of SCRIPT in `sh -c SCRIPT`. In `sh FILE -c`, the -c is FILE's option."""
    for shell_index, word in enumerate(words):
        if Path(word).name not in SHELLS:
            continue
        index, has_script = shell_index + 1, False
        while index < len(words) and words[index].startswith(("-", "+")):
            option = words[index]
            index += 1
            if option in ("-", "--"):
                break
            if option.startswith("--"):
                index += option in ("--rcfile", "--init-file")
            else:
                has_script |= "c" in option
                index += option.lower().count("o")  # each takes a name, as in -o pipefail
        if has_script and index < len(words):
            return index
    return None


def _format_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def build_parameter_checks(table: Any) -> dict[str, Validator]:
    """Any name is valid. A range is an integer range if both of its bounds are integers."""
    if not isinstance(table, dict) or not table:
        raise InputError("command needs ranges: give a study file with a [parameters] table.")
    checks: dict[str, Validator] = {}
    for name, dimension in table.items():
        if not isinstance(dimension, dict):
            checks[name] = _check_scalar
        elif (repr(dimension.get("low")), repr(dimension.get("high"))) == ("0", "1"):
            # Compared by repr, which excludes 0.0 and false.
            raise InputError(
                f"{name} = {{ low = 0, high = 1 }} is ambiguous. Write {{ low = 0.0, high = 1.0 }} "
                "for a continuous range, or [0, 1] for the two integers."
            )
        elif all(isinstance(dimension.get(end), int) for end in ("low", "high")):
            checks[name] = Number(-MAX_INTEGER, MAX_INTEGER, is_integer=True)
        else:
            checks[name] = Number(-1e300, 1e300)
    return checks


def _check_scalar(key: str, value: Any) -> Any:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, int) or (isinstance(value, str) and "\0" not in value):
        return value
    redacted = redact_parameter(key, value)
    raise InputError(f"{key} must be a number, a string, true or false, not {redacted!r}.")
