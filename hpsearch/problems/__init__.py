"""What can be searched: a network on a table, or the user's own code."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hpsearch.reporting.run_report import RunReport
    from hpsearch.search.records import Run

# By the stored kind of problem. As MODULE:NAME, since workers import this package too.
REPORT_CLASSES = {
    "table": "hpsearch.problems.tabular.report.table_report:TableReport",
    "objective": "hpsearch.problems.user_code.report:CodeReport",
    "command": "hpsearch.problems.user_code.report:CodeReport",
}


def create_report(run: Run, output_directory: Path) -> RunReport:
    return resolve_name(REPORT_CLASSES[run.manifest.problem.kind])(run, output_directory)
