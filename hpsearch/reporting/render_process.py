"""Rendering in a separate process, where matplotlib's slow import overlaps with the search."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from hpsearch.execution.worker_process import WorkerProcess

if TYPE_CHECKING:
    from hpsearch.reporting.commands import NextStep
    from hpsearch.reporting.run_report import RunReport

PAGE_MODULE, CANVAS_MODULE = "hpsearch.reporting.page", "hpsearch.reporting.canvas"
MAX_CURVES = 20


class RenderProcess:
    def __init__(self, *, page: bool, curves: bool = True) -> None:
        """It starts at once if there will be something to render."""
        modules = [PAGE_MODULE] if page else [CANVAS_MODULE] if curves else []
        self.process = WorkerProcess(modules, eager=bool(modules))
        self.thread = ThreadPoolExecutor(1)

    def render_curves(self, report: RunReport) -> Future[None]:
        if not report.curve_renderer:
            return self.thread.submit(lambda: None)
        arguments = report.ranked[:MAX_CURVES], report.run.manifest.problem, report.output_directory
        return self.thread.submit(self.process.call, report.curve_renderer, *arguments)

    def render_page(self, report: RunReport, steps: list[NextStep]) -> None:
        self.thread.submit(self.process.call, f"{PAGE_MODULE}:write_page", report, steps).result()

    def close(self) -> None:
        self.process.close()
        self.thread.shutdown(cancel_futures=True)
