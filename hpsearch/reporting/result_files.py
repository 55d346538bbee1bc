"""The leaderboard and the summary."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from hpsearch._utils import output_files
from hpsearch._utils.files import write_csv, write_text
from hpsearch.reporting.run_report import RunReport
from hpsearch.search.trial import TrialState

SUMMARY_FORMAT = 1
MAX_ROWS, MAX_INCOMPLETE_ROWS = 2000, 500
MAX_PARAMETER_COLUMNS = 100
ID_COLUMNS = slice(1, 6)  # sampler, repeat, round, trial and state; the score follows them
SCORE_COLUMN = ID_COLUMNS.stop


@dataclass(frozen=True)
class LeaderboardView:
    """The leaderboard as the page shows it: the score, the parameters, then the other columns."""

    header: list[str]
    complete: list[list[Any]]
    incomplete: list[list[Any]]  # separate, since a pruned trial's score is of an earlier step
    constant: dict[str, Any]  # columns that are equal in every row, and therefore omitted
    omitted_parameter_count: int

    @classmethod
    def from_report(cls, report: RunReport) -> LeaderboardView:
        header, rows = build_leaderboard(report)
        columns = range(len(header))
        first_parameter = len(header) - len(report.space.searched)
        metadata = [*columns[ID_COLUMNS], *columns[SCORE_COLUMN + 1 : first_parameter]]
        constant = [i for i in metadata if len(rows) > 1 and len({row[i] for row in rows}) == 1]
        parameters = list(columns[first_parameter:])
        omitted_count = max(0, len(parameters) - MAX_PARAMETER_COLUMNS)
        if omitted_count:  # keep the parameters of the best trials
            parameters.sort(key=lambda i: [row[i] is None for row in rows[:MAX_PARAMETER_COLUMNS]])
            parameters = sorted(parameters[:MAX_PARAMETER_COLUMNS])
        order = [0, SCORE_COLUMN, *parameters, *(i for i in metadata if i not in constant)]
        incomplete = [row for row in rows if row[0] is None]
        complete = rows[: len(rows) - len(incomplete)]
        complete = complete[: MAX_ROWS - min(len(incomplete), MAX_INCOMPLETE_ROWS)]
        incomplete = incomplete[len(complete) - MAX_ROWS :]  # the last, which are the failed ones
        return cls(
            [header[i] for i in order],
            [[row[i] for i in order] for row in complete],
            [[row[i] for i in order] for row in incomplete],
            {header[i]: rows[0][i] for i in constant if rows[0][i] is not None},
            omitted_count,
        )


def build_leaderboard(report: RunReport) -> tuple[list[str], list[list[Any]]]:
    """The header, and a row per trial: the ranked ones first, then the others by state."""
    columns, names = report.get_leaderboard_columns(), list(report.space.searched)
    header = ["rank", "sampler", "repeat", "round", "trial", "state", *columns]
    header += [f"param_{name}" if name in header else name for name in names]
    unranked = [trial for trial in report.trials if not trial.result.is_rankable]
    unranked.sort(key=lambda trial: list(TrialState).index(trial.result.state))
    rows = []
    for rank, trial in enumerate(report.ranked + unranked, 1):
        result, params = trial.result, report.run.get_all_params(trial)
        row = [rank if result.is_rankable else None, *trial.study, trial.number, result.state.value]
        row += [get_cell(trial) for get_cell in columns.values()]
        rows.append(row + [params.get(name) for name in names])
    return header, rows


def build_summary(report: RunReport) -> dict[str, Any]:
    run, best = report.run, report.best
    summary = {
        "format": SUMMARY_FORMAT,
        "metric": report.value_name,
        "direction": run.manifest.problem.direction,
        "data": None,
        "best": None,
        "model": None,
        "baselines": {"trivial": None, "linear": None},
        "comparison": report.comparison,
        "warnings": [{"code": w.code, "message": w.message} for w in report.warnings],
    }
    if best:
        summary["best"] = best.study._asdict() | {
            "trial": best.number,
            "params": run.get_all_params(best),
            "new_seeds": run.new_seeds.get(best.id),
        }
    report.extend_summary(summary)
    return msgspec.json.decode(msgspec.json.encode(summary))  # exactly as in the file


def write_leaderboard(report: RunReport) -> None:
    write_csv(report.output_directory / output_files.LEADERBOARD, *build_leaderboard(report))


def write_summary(report: RunReport) -> None:
    text = json.dumps(build_summary(report), indent=2, ensure_ascii=False)
    write_text(report.output_directory / output_files.SUMMARY, text + "\n")
