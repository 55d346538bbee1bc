"""Suggested next steps, each with its command."""

from typing import Any

from hpsearch._utils.text import format_count
from hpsearch.analysis.comparison import count_decisive_repeats, list_samplers
from hpsearch.reporting.commands import NextStep, format_dashboard_command
from hpsearch.reporting.run_report import RunReport
from hpsearch.storage.output_directory import get_dashboard_url


def list_next_steps(report: RunReport, *, portable: bool) -> list[NextStep]:
    run, commands, steps = report.run, report.create_command_formatter(portable=portable), []
    if (remaining := run.count_remaining_trials()) or not report.is_concluded:
        suffix = f" ({format_count(remaining, 'trial')} to go)" if remaining else ""
        steps.append(NextStep(f"Finish the search{suffix}", commands.format_search()))
    if step := report.suggest_next_search(commands):
        steps.append(step)
    samplers = list_samplers(run)
    if report.comparison and run.manifest.search.repeats < count_decisive_repeats(len(samplers)):
        # All samplers share the try_first configurations, so most trials must come after them.
        trials = 4 * len(run.manifest.try_first)
        changes: dict[str, Any] = {"trials": trials} if trials > run.manifest.search.trials else {}
        command = commands.format_search(samplers=samplers, repeats=10, **changes)
        steps.append(NextStep("Decide the comparison with ten repeats", command))
    dashboard = NextStep(
        "Open the dashboard", format_dashboard_command(get_dashboard_url(commands.output_directory))
    )
    return [*steps, *report.list_usage_steps(commands), dashboard]
