"""report.html: a self-contained page."""

import base64
import inspect
from collections import Counter
from functools import partial
from pathlib import Path

import jinja2

from hpsearch._utils import output_files
from hpsearch._utils.files import write_text
from hpsearch.reporting import formats, parameter_figures, search_figures, search_text
from hpsearch.reporting.commands import NextStep
from hpsearch.reporting.result_files import LeaderboardView
from hpsearch.reporting.run_report import RunReport


def write_page(report: RunReport, steps: list[NextStep]) -> None:
    directories = [Path(__file__).parent / "templates", Path(inspect.getfile(type(report))).parent]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(directories),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": formats.format_score,
        "configuration": report.format_params,
        "cell": formats.format_cell,
        "range": formats.format_dimension,
    }
    page = environment.get_template("report.html").render(
        report=report,
        run=report.run,
        comparison=report.comparison,
        text=search_text,
        images=_render_figures(report),
        steps=steps,
        states=Counter(trial.result.state for trial in report.trials),
        leaderboard=LeaderboardView.from_report(report),
        commands=report.create_command_formatter(portable=True),
    )
    write_text(report.output_directory / output_files.HTML_REPORT, page)


def _render_figures(report: RunReport) -> dict[str, str]:
    """Write the figures, and return those that exist as data URLs."""
    figures = report.list_figures() | {
        "progress_trials": partial(search_figures.draw_progress, report, by_work=False),
        "progress_work": partial(search_figures.draw_progress, report, by_work=True),
        "luck": partial(search_figures.draw_reevaluation, report),
        "importance": partial(parameter_figures.draw_importance, report.effects),
        "coverage": partial(parameter_figures.draw_coverage, report),
    }
    paths = [report.output_directory / name for name in output_files.FIGURES]
    for path in paths:
        path.unlink(missing_ok=True)  # it may show an earlier winner
        if path.stem in figures:
            figures[path.stem](path)
    paths.append(report.output_directory / output_files.CURVES)
    return {path.stem: _encode_data_url(path) for path in paths if path.exists()}


def _encode_data_url(path: Path) -> str:
    subtype = "svg+xml" if path.suffix == ".svg" else "png"
    return f"data:image/{subtype};base64,{base64.b64encode(path.read_bytes()).decode()}"
