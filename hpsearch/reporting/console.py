"""Console output: progress, warnings and results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from hpsearch._utils import output_files
from hpsearch._utils.text import BestEffortStream, replace_control_characters
from hpsearch.analysis.comparison import list_samplers
from hpsearch.analysis.run_analysis import RunWarning
from hpsearch.reporting import search_text
from hpsearch.reporting.formats import format_score
from hpsearch.reporting.next_steps import list_next_steps
from hpsearch.reporting.run_report import RunReport
from hpsearch.search.trial import Trial

MAX_PRINTED_RANKS = 5


class _ProgressBar(tqdm):
    monitor_interval = 0  # otherwise tqdm leaves a monitor thread in the caller's process


class Console:
    """Results go to standard output, and progress and warnings to standard error."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet = quiet
        self.stdout, self.stderr = BestEffortStream("stdout"), BestEffortStream("stderr")
        self.printed_warnings: list[RunWarning] = []

    def print_note(self, *lines: str) -> None:
        self._print_lines(lines, self.stderr)

    def print_warnings(self, warnings: Iterable[RunWarning]) -> None:
        new = [warning for warning in warnings if warning not in self.printed_warnings]
        self.printed_warnings += new
        self.print_note(*(f"Warning ({warning.code}): {warning.message}" for warning in new))

    @contextmanager
    def track_progress(
        self, name: str, done: int, total: int, label: str
    ) -> Iterator[Callable[[int, Trial | None], None]]:
        """Yield a callback that takes the count of newly finished trials and the best trial."""
        with _ProgressBar(
            desc=label,
            initial=done,
            total=total,
            file=self.stderr,
            disable=self.quiet or done >= total,
            mininterval=0.2 if self.stderr.isatty() else 5,
            miniters=1,
            smoothing=0.05,
            bar_format="{desc} {bar:20} {n_fmt}/{total_fmt} trials, {remaining} left{postfix}",
        ) as bar:

            def update_progress(newly_finished: int, best: Trial | None) -> None:
                if best:
                    bar.set_postfix_str(f"best {name} {_format_trial_score(best)}", refresh=False)
                bar.update(newly_finished)

            yield update_progress

    def print_results(self, report: RunReport) -> None:
        lines = [
            f"Best-{rank} ({report.short_value_name} {_format_trial_score(trial)}) | "
            + report.format_params(trial.params, brief=True)
            for rank, trial in enumerate(report.ranked[:MAX_PRINTED_RANKS], 1)
        ]
        conclusions = filter(None, report.list_conclusions())
        self._print_lines(
            [*lines, "", *_format_sampler_table(report), *conclusions, ""], self.stdout
        )
        self.print_warnings(report.warnings)
        page = report.output_directory / output_files.HTML_REPORT
        lines = [f"Results: {page if page.exists() else report.output_directory}"]
        steps = list_next_steps(report, portable=False)
        self._print_lines([*lines, *(f"{s.reason}:\n  {s.command}" for s in steps)], self.stdout)

    def _print_lines(self, lines: Iterable[str], stream: BestEffortStream) -> None:
        if not self.quiet:
            stream.write("".join(f"{replace_control_characters(line)}\n" for line in lines))


def _format_trial_score(trial: Trial) -> str:
    """Two decimals where they lose nothing, as with accuracy on 100 rows."""
    value = trial.result.score
    return f"{value:.2f}" if round(value, 2) == value else format_score(value)


def _format_sampler_table(report: RunReport) -> list[str]:
    if not (comparison := report.comparison):
        return []
    lines = [f"{'':36}" + "".join(f"{sampler:>10}" for sampler in list_samplers(report.run))]
    if comparison.repeats:
        summaries = comparison.samplers.values()
        rows: dict[str, list[float | None]] = {
            f"best {report.value_name}": [summary.best for summary in summaries],
            "median trial": [summary.median_trial for summary in summaries],
            "winner on new seeds": [summary.new_seeds for summary in summaries],
        }
        for label, values in rows.items():
            lines.append(f"{label:36}" + "".join(f"{format_score(value):>10}" for value in values))
    return [*lines, search_text.describe_verdict(report), ""]
