"""The `Problem` for user code, which runs each trial in a supervised worker process."""

import itertools
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from hpsearch._utils.text import format_list
from hpsearch.exceptions import ProcessDiedError, StopSearchError
from hpsearch.execution.worker_process import WorkerProcess
from hpsearch.problems.user_code import trial_process
from hpsearch.problems.user_code.fingerprints import SourceMonitor, combine_fingerprints
from hpsearch.problems.user_code.journal import JOURNAL_FILE, Journal
from hpsearch.problems.user_code.records import TrialDetails, get_trial_directory
from hpsearch.problems.user_code.resume_checks import refuse_changed_ranges
from hpsearch.problems.user_code.trial_process import TrialContext, TrialReply
from hpsearch.problems.user_code.worker_group import WorkerGroup
from hpsearch.search.problem import Job, Outcome, ProblemSpec
from hpsearch.search.trial import Result, Trial, TrialState

MAX_ATTEMPTS = 3  # for a trial whose process is killed externally
# PyTorch's checkpoint writer omits the operating system's error message.
DISK_FULL = re.compile("No space left on device|Disk quota exceeded|failed writing file")
MIN_FREE_BYTES = 1 << 20


class _TrialTimeout(Exception):
    pass


@dataclass(frozen=True)
class CodeProblem:
    description: ProblemSpec
    worker_group: WorkerGroup
    output_directory: Path  # absolute
    trial_timeout: float | None
    sources: SourceMonitor
    keep_scores: bool  # an edit does not stop the search
    unchecked_trials: list[Trial]  # stored; their ranges are not yet compared with the code's

    def evaluate(self, job: Job, checkpoint: Callable[[], None]) -> Outcome:
        assert job.trial
        directory = self.output_directory / get_trial_directory(job.trial)
        if job.rerun:
            directory = directory.with_name(f"{directory.name}-new-seed-{job.rerun}")
        # 31 bits suit every library's seed argument.
        seed = int(np.random.SeedSequence(job.seed).generate_state(1)[0] >> 1)
        with self.worker_group.acquire_worker() as process:
            for _ in range(MAX_ATTEMPTS):
                self.check_sources()
                reply = self._run_attempt(process, TrialContext(job, directory, seed), checkpoint)
                if not reply.result.retry:
                    break
            result = self._record_sources(reply, self.worker_group.imported_files.get(process, []))
            if self._may_have_changed_ranges(result) and process.is_warm:
                refuse_changed_ranges(
                    process, self.unchecked_trials, self.output_directory, same_source=True
                )
                self.unchecked_trials.clear()
            if reply.needs_restart:
                process.stop()
        if result.state is TrialState.FAILED and _is_disk_full(result, self.output_directory):
            result = replace(result, retry=True)
        if not self.description.open_space:
            result = replace(result, params=None, dimensions=None)
        return Outcome(result)

    def close(self) -> None:
        self.worker_group.close()

    def check_sources(self) -> None:
        """Raise `StopSearchError` if a source file has changed since the search began."""
        if not self.keep_scores and (changed := self.sources.find_changed_files()):
            raise StopSearchError(
                f"{format_list(changed)} changed during the "
                "search, so no further trial was started. "
                "Finished trials are stored. Resume with --keep-scores if the edit leaves scores "
                "comparable; otherwise undo it, or choose another --out."
            )

    def _record_sources(self, reply: TrialReply, imported_before: list[str]) -> Result:
        """A score is withheld if the trial may have read a file after that was edited."""
        result = reply.result
        edited = set() if self.keep_scores else set(self.sources.find_changed_files())
        edited -= set(map(self.sources.get_key, imported_before if edited else []))
        imported_before += reply.imported_files
        details = replace(
            TrialDetails.from_result(result),
            imported_files=self.sources.add_files(reply.imported_files),
            fingerprint=combine_fingerprints(self.sources.fingerprints),
        )
        if edited and result.is_complete:
            details = replace(details, withheld_value=result.value)
            error = (
                f"{format_list(sorted(edited))} changed while it "
                f"ran, so {result.value} is not ranked"
            )
            result = replace(result, state=TrialState.FAILED, values=(), error=error)
        return replace(
            result, details=msgspec.to_builtins(details), retry=result.retry or bool(edited)
        )

    def _may_have_changed_ranges(self, result: Result) -> bool:
        """Ranges may come from outside the source, such as a configuration file."""
        known = [trial.result.dimensions or {} for trial in self.unchecked_trials]
        return bool(known) and any(
            all(dimensions.get(name) != dimension for dimensions in known)
            for name, dimension in (result.dimensions or {}).items()
        )

    def _run_attempt(
        self, process: WorkerProcess, context: TrialContext, checkpoint: Callable[[], None]
    ) -> TrialReply:
        directory, start = context.directory, time.monotonic()
        _create_trial_directory(directory)

        def check_timeout() -> None:
            checkpoint()
            if self.trial_timeout and time.monotonic() - start > self.trial_timeout:
                raise _TrialTimeout

        try:
            if not process.is_warm:
                self.worker_group.load_code(process, checkpoint)
                start = time.monotonic()  # loading does not count against trial_timeout
            return process.call(
                f"{trial_process.__name__}:run_trial", context, checkpoint=check_timeout
            )
        except _TrialTimeout:
            result = Result.from_error(f"timeout: it took over {self.trial_timeout:g} s")
            return _recover_reply(result, directory, start)
        except ProcessDiedError as error:
            process.stop()
            result = Result.from_error(f"it crashed ({error.cause})", retry=error.killed)
            return _recover_reply(result, directory, start)
        finally:
            (directory / JOURNAL_FILE).unlink(missing_ok=True)


def _recover_reply(result: Result, directory: Path, start: float) -> TrialReply:
    result = Journal.recover(directory).attach_to(result)
    return TrialReply(replace(result, seconds=time.monotonic() - start), [])


def _create_trial_directory(directory: Path) -> None:
    """An earlier attempt's directory, which may hold checkpoints, is renamed first."""
    if directory.exists() and any(directory.iterdir()):
        names = (directory.with_name(f"{directory.name}-attempt-{n}") for n in itertools.count(1))
        directory.rename(next(name for name in names if not name.exists()))
    directory.mkdir(parents=True, exist_ok=True)


def _is_disk_full(result: Result, directory: Path) -> bool:
    output = f"{result.error} {result.attributes.get('traceback')}"
    return bool(DISK_FULL.search(output)) or shutil.disk_usage(directory).free < MIN_FREE_BYTES
