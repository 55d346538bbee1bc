"""Shell commands that the console and the page suggest."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hpsearch._utils.files import locate_file
from hpsearch._utils.options import to_flag
from hpsearch.config.registry import OPTIONS
from hpsearch.config.study_file import PRESETS
from hpsearch.search.records import Run


class NextStep(NamedTuple):
    reason: str
    command: str


@dataclass(frozen=True)
class CommandFormatter:
    run: Run
    output_directory: Path
    runs_user_code: bool = False
    working_directory: Path | None = (
        None  # where the search was started, if that may not be the current directory
    )

    def format_search(self, suffix: str = "", **changes: Any) -> str:
        """This run's command, with some options changed.

        With `suffix` it writes to a sibling directory, since this one rejects different options.
        """
        given, study = self.run.manifest.invocation.options, self.run.manifest.invocation.study
        options = (
            given
            | changes
            | {"out": self.get_sibling_directory(suffix) if suffix else str(self.output_directory)}
        )
        options |= {
            key: self._resolve_path(given[key]) for key in ("data", "test") if given.get(key)
        }
        if study and study not in PRESETS:
            study = self._resolve_path(study)
        # Data in memory and tables of parameters can be given only from Python.
        if None in options.values() or options.keys() - OPTIONS.keys():
            options = options | ({"study": study} if study else {})
            arguments = [f"{k}={k if v is None else repr(v)}" for k, v in options.items()]
            return f"hpsearch.tune({', '.join(arguments)})"
        argv = [
            "python",
            "-m",
            "hpsearch.run",
            *([study] if study else []),
            *_format_flags(options),
        ]
        if self.working_directory and self.runs_user_code:  # it may read files by relative paths
            return f"cd {shlex.quote(str(self.working_directory))} && {shlex.join(argv)}"
        return shlex.join(argv)

    def format_reproduction(self) -> str:
        """The latest command, extended to cover what earlier commands added to the run."""
        plan, studies = self.run.manifest.search, self.run.list_first_round_studies()
        extent = {
            "trials": max([plan.trials, *(len(study.finished) for study in studies)]),
            "repeats": max([plan.repeats, *(study.key.repeat for study in studies)]),
            "samplers": tuple(sorted({*plan.samplers, *(study.key.sampler for study in studies)})),
            "refine": plan.refine or len(studies) < len(self.run.studies),
        }
        changes = {name: value for name, value in extent.items() if value != getattr(plan, name)}
        if self.runs_user_code and plan.lookahead > 1:  # its default depends on --workers
            changes["lookahead"] = plan.lookahead
        return self.format_search("again", **changes)

    def get_sibling_directory(self, suffix: str) -> str:
        directory = self.output_directory
        return f"{directory if directory.name else directory.resolve()}-{suffix}"

    def format_model_command(self, subcommand: str, *arguments: str) -> str:
        return shlex.join(
            ["python", "-m", "hpsearch", subcommand, str(self.output_directory), *arguments]
        )

    def _resolve_path(self, path: str) -> str:
        if not self.working_directory or self.runs_user_code:
            return path
        facts = self.run.manifest.problem.facts or {}
        located = locate_file(
            path,
            self.output_directory,
            recorded_output_directory=facts.get("output_directory"),
            recorded_working_directory=str(self.working_directory),
        )
        return str(located) if located.exists() else path


def format_dashboard_command(url: str) -> str:
    return shlex.join(["optuna-dashboard", url, "--host", "127.0.0.1"])


def _format_flags(options: dict[str, Any]) -> list[str]:
    argv = []
    for key, value in options.items():
        if isinstance(value, bool):
            argv.append(to_flag(key) if value else to_flag(f"no_{key}"))
            continue
        values = value if isinstance(value, list | tuple) else [value]
        if not OPTIONS[key].repeatable:
            values = [",".join(map(str, values))]
        for text in map(str, values):
            argv += [f"{to_flag(key)}={text}"] if text.startswith("-") else [to_flag(key), text]
    return argv
