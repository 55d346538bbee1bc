"""A whole run. Its other processes start first, while this one imports the slow libraries."""

import time
from typing import TYPE_CHECKING

from hpsearch.config.settings import Settings

if TYPE_CHECKING:
    from hpsearch.reporting.run_report import RunReport


def run_search(settings: Settings, *, quiet: bool) -> RunReport:
    start_time = time.monotonic()
    if settings.code:
        from hpsearch.runner.code_run import run_code_search

        return run_code_search(settings, settings.code, start_time, quiet=quiet)
    from hpsearch.runner.table_run import run_table_search

    return run_table_search(settings, start_time, quiet=quiet)
