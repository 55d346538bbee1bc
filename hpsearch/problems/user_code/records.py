"""The records that a search on user code stores in addition to the generic ones."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hpsearch._utils import output_files
from hpsearch.search.records import Run
from hpsearch.search.trial import Result, TrialId

OBJECTIVE, COMMAND = "objective", "command"


@dataclass(frozen=True)
class TrialDetails:
    fingerprint: str = ""  # of all source files together
    imported_files: dict[str, str] = field(default_factory=dict)  # discovered at run time
    withheld_value: float | None = None  # the source changed while it ran
    has_duplicate_step: bool = False

    @classmethod
    def from_result(cls, result: Result) -> TrialDetails:
        return msgspec.convert(result.details, cls)


@dataclass(frozen=True)
class CodeFacts:
    """The problem's stored metadata, as of the latest invocation."""

    name: str  # the objective's name, or the command
    metric: str | None
    fingerprint: str  # of all source files together
    trial_timeout: float | None
    sources: dict[str, str] | None = None  # each file's fingerprint; format 2 has none
    script: str | None = None  # relative to the invocation's working directory

    @classmethod
    def from_run(cls, run: Run) -> CodeFacts | None:
        problem = run.manifest.problem
        return msgspec.convert(problem.facts, cls) if problem.kind in (OBJECTIVE, COMMAND) else None


def get_trial_directory(trial: TrialId) -> Path:
    """Return the trial's directory, relative to the output directory."""
    sampler, repeat, round_ = trial.study
    study = f"{sampler}-{repeat}" + (f"-round-{round_}" if round_ > 1 else "")
    return Path(output_files.TRIALS, study, str(trial.number))
