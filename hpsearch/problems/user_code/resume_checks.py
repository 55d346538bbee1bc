"""Checks, before a run resumes, that the source and the declared ranges are unchanged."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpsearch._utils.text import format_list
from hpsearch.exceptions import InputError
from hpsearch.execution.worker_process import WorkerProcess
from hpsearch.problems.user_code import trial_process
from hpsearch.problems.user_code.fingerprints import OBJECTIVE_KEY, SourceMonitor
from hpsearch.problems.user_code.function import Function
from hpsearch.problems.user_code.journal import Journal
from hpsearch.problems.user_code.records import CodeFacts, TrialDetails
from hpsearch.search.problem import FIRST_RERUN_NUMBER, Job
from hpsearch.search.records import Run
from hpsearch.search.trial import Trial, TrialState

MAX_REPLAYS = 50


def select_branch_trials(run: Run) -> list[Trial]:
    trials = [trial for trial in run.list_trials() if trial.result.state is not TrialState.FAILED]
    branches = {json.dumps(t.result.dimensions): t for t in trials if t.result.dimensions}
    return list(branches.values())[:MAX_REPLAYS]


def refuse_changed_ranges(
    process: WorkerProcess,
    stored: list[Trial],
    output_directory: Path,
    *,
    same_source: bool = False,
) -> None:
    for trial in stored:
        if change := process.call(f"{__name__}:find_changed_range", trial, same_source):
            raise InputError(
                f"{output_directory} holds a different study: {change}. "
                "Its trials are unchanged; choose another --out."
            )


class _ReplayFinished(BaseException):
    """Ends a replay before the objective starts training."""


def find_changed_range(stored: Trial, same_source: bool) -> str | None:
    """In a worker, replay `stored` up to its last parameter, and describe any changed range.

    If `same_source`, a new or absent name is ignored: it depends on the seed or trial number.
    """
    old = stored.result.dimensions or {}

    class ReplayJournal(Journal):
        def record_param(self, name: str, value: Any, dimension: Any) -> None:
            super().record_param(name, value, dimension)
            if dimension != old.get(name) or len(self.params) == len(old):
                raise _ReplayFinished

    function, journal = trial_process.get_loaded_code(), ReplayJournal()
    assert isinstance(function, Function)
    # Under the stored trial's number, it could overwrite that trial's checkpoint.
    job = Job(params=stored.params, seed=(0,), trial=stored.id, unique_number=FIRST_RERUN_NUMBER)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory,
        trial_process.isolate_trial(trial_process.TrialContext(job, Path(temporary_directory), 0)),
    ):
        try:
            function.call(replace(function, try_first=()).create_trial(job, journal))
        except _ReplayFinished:
            pass
        except BaseException:
            return None  # the next trial will report the error
    new = journal.dimensions
    for name in new | old:
        if old.get(name) != new.get(name) and not (same_source and (name in old) != (name in new)):
            old_text, new_text = (
                json.dumps(ranges[name]) if name in ranges else "not set" for ranges in (old, new)
            )
            return f"parameter {name} was {old_text} and is now {new_text}"
    return None


def find_changed_sources(
    stored: Run, sources: SourceMonitor, format_2_files: Sequence[Sequence[Path]]
) -> list[str]:
    """Return the changed files' keys, and add the stored trials' imports to `sources`.

    Format 2 has one hash of the bytes of all files; `format_2_files` are the candidates for those.
    """
    facts = CodeFacts.from_run(stored)
    assert facts
    if facts.sources is None:
        is_unchanged = facts.fingerprint in map(_hash_concatenation, format_2_files)
        return [] if is_unchanged else list(sources.fingerprints)[:1] or [facts.name]
    expected = facts.sources
    for trial in stored.list_trials():
        details = TrialDetails.from_result(trial.result)
        if not details.imported_files.keys() <= expected.keys():
            expected = details.imported_files | expected
    sources.add_files(sources.directory / key for key in expected if key != OBJECTIVE_KEY)
    return [key for key, digest in expected.items() if sources.fingerprints.get(key) != digest]


def _hash_concatenation(paths: Sequence[Path]) -> str:
    small_files = (path for path in paths if path.stat().st_size <= 1 << 20)
    return hashlib.sha256(b"".join(path.read_bytes() for path in small_files)).hexdigest()[:16]


def refuse_changed_sources(changed: list[str], objective: object, directory: Path) -> None:
    script = Path(getattr(sys.modules["__main__"], "__file__", "__main__")).name
    name = getattr(objective, "__name__", type(objective).__name__)
    description = f"{name} in {script}, or a class or value that it uses"
    names = [description if key == OBJECTIVE_KEY else key for key in changed]
    raise InputError(
        f"The source has changed since the trials in {directory} ran: {format_list(names)}. "
        "Pass --keep-scores (keep_scores=True) if the edit leaves scores comparable, or choose "
        "another --out. Nothing was changed."
    )


def restore_withheld_scores(run: Run) -> list[Trial]:
    """Return the trials whose score was withheld after a source change, marked complete."""
    restored = []
    for trial in run.list_trials():
        if (value := TrialDetails.from_result(trial.result).withheld_value) is not None:
            details = trial.result.details | {"withheld_value": None}
            result = replace(
                trial.result, state=TrialState.COMPLETE, values=(value,), details=details
            )
            restored.append(replace(trial, result=replace(result, error=None, retry=False)))
    return restored
