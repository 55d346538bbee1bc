"""The interface through which a problem adds its columns, warnings and sections to the outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from hpsearch.analysis import run_analysis
from hpsearch.analysis.run_analysis import RunAnalysis, RunWarning
from hpsearch.reporting.commands import CommandFormatter, NextStep
from hpsearch.search.records import Run
from hpsearch.search.space import Params
from hpsearch.search.trial import Trial

type Columns = dict[str, Callable[[Trial], Any]]
type Figures = dict[str, Callable[[Path], None]]  # by the stem of a name in `FIGURES`


class RunReport(RunAnalysis, ABC):
    """A problem subclasses this, and puts a `sections.html` with its macros beside the subclass.

    It is built from the stored run alone, and is pickled for the process that renders the page.
    """

    verb: ClassVar[str]  # for the heading, such as "tuning"
    verdict_scope: ClassVar[str]  # what a verdict on the samplers holds for
    runs_user_code: ClassVar[bool] = False  # so commands need its working directory and look-ahead
    curve_renderer: ClassVar[str | None] = None  # MODULE:NAME, for a figure even under --no-report
    title: str
    subject: str  # for the heading

    def __init__(self, run: Run, output_directory: Path) -> None:
        super().__init__(run)
        self.output_directory = output_directory
        self.value_name = self.short_value_name = run.manifest.problem.value_name

    @cached_property
    def warnings(self) -> list[RunWarning]:
        """The most serious first."""
        return [
            *self.list_problem_warnings(),
            *run_analysis.check_range_edges(self.run),
            *run_analysis.check_try_first(self.run, self.space),
            *run_analysis.check_failed_trials(self.run),
        ]

    @property
    def is_concluded(self) -> bool:
        """Whether the steps after the last trial, such as saving the model, are up to date."""
        return True

    def create_command_formatter(self, *, portable: bool) -> CommandFormatter:
        """`portable` commands work from any directory, and the others from the current one."""
        working_directory = Path(self.run.manifest.invocation.directory or Path.cwd())
        if not portable and working_directory == Path.cwd():
            return CommandFormatter(self.run, self.output_directory, self.runs_user_code)
        return CommandFormatter(
            self.run, self.output_directory.resolve(), self.runs_user_code, working_directory
        )

    @abstractmethod
    def get_leaderboard_columns(self) -> Columns:
        """The columns between `state` and the parameters. The first is the score."""

    @abstractmethod
    def extend_summary(self, summary: dict[str, Any]) -> None:
        """Fill in the problem's entries of summary.json."""

    @abstractmethod
    def format_params(self, params: Params, *, brief: bool = False) -> str: ...

    @abstractmethod
    def list_conclusions(self) -> list[str]:
        """The lines that the console prints below the best trials. Empty ones are omitted."""

    @abstractmethod
    def list_figures(self) -> Figures:
        """Called only in the process that renders, so it may import matplotlib."""

    def get_ensemble_score(self) -> float | None:
        """The validation score of a result that combines several trials."""
        return None

    def list_problem_warnings(self) -> list[RunWarning]:
        return []

    def suggest_next_search(self, commands: CommandFormatter) -> NextStep | None:
        if any(warning.refinable for warning in self.warnings):
            return NextStep(
                "Search beyond the edge of the range", commands.format_search(refine=True)
            )
        return None

    def list_usage_steps(self, commands: CommandFormatter) -> list[NextStep]:
        """Commands that use the result."""
        return []

    def suggest_divergence_remedy(self, trials: list[Trial]) -> str:
        return "narrow the ranges"
