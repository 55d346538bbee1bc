"""Starting a search for a network on a table."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from loky import cpu_count

from hpsearch._utils.blas import limit_blas_threads
from hpsearch.config.settings import Settings
from hpsearch.execution.local_pool import LocalPool
from hpsearch.problems.tabular.problem import TableProblem
from hpsearch.problems.tabular.setup import create_table_setup
from hpsearch.reporting.render_process import RenderProcess
from hpsearch.runner.common import (
    build_directory_name,
    create_manifest,
    get_output_directory,
    open_dask_pool,
)
from hpsearch.search.manifest import Manifest
from hpsearch.search.pool import Pool

if TYPE_CHECKING:
    from hpsearch.reporting.run_report import RunReport


def run_table_search(settings: Settings, start_time: float, *, quiet: bool) -> RunReport:
    assert settings.training
    with (
        closing(_open_pool(settings, start_time, quiet=quiet)) as pool,
        closing(RenderProcess(page=settings.search.report)) as renderer,
        limit_blas_threads(),
    ):
        setup = create_table_setup(
            settings.data, settings.training, settings.parameters, settings.try_first
        )
        pool.broadcast_problem(setup.problem)

        from hpsearch.problems.tabular.report.model_text import describe_data
        from hpsearch.problems.tabular.report.model_warnings import check_data
        from hpsearch.problems.tabular.search import TableSearch
        from hpsearch.reporting.console import Console
        from hpsearch.runner.workflow import Workflow
        from hpsearch.storage.output_directory import open_run_store

        manifest = create_manifest(
            settings, setup.problem.description, setup.space, setup.try_first
        )
        name = _build_run_name(settings, setup.dataset.facts.target, manifest)
        output_directory = get_output_directory(settings, name)
        manifest = _record_output_directory(manifest, output_directory)
        console = Console(quiet=quiet)
        with open_run_store(output_directory, name, settings.execution.storage, manifest) as store:
            console.print_note(*describe_data(setup.dataset.facts))
            console.print_warnings(check_data(setup.dataset.facts))
            search = TableSearch(setup, store, pool, output_directory)
            report = Workflow(search, store, pool, output_directory, console, renderer).run(
                start_time
            )
    console.print_results(report)
    return report


def _record_output_directory(manifest: Manifest, output_directory: Path) -> Manifest:
    facts = manifest.problem.facts | {"output_directory": str(output_directory.resolve())}
    return replace(manifest, problem=replace(manifest.problem, facts=facts))


def _open_pool(settings: Settings, start_time: float, *, quiet: bool) -> Pool:
    search, execution = settings.search, settings.execution
    if execution.dask:
        return open_dask_pool(execution.dask, start_time, search.timeout, quiet=quiet)
    jobs = search.trials * search.repeats * len(search.samplers)
    size = execution.workers or min(cpu_count(), max(jobs, 2))
    return LocalPool(size, [TableProblem.__module__], fit_memory=not execution.workers)


def _build_run_name(settings: Settings, target: str, manifest: Manifest) -> str:
    data = settings.data.data
    if data is None:
        return Path(settings.invocation.study or "reference").stem
    if not isinstance(data, str):  # data in memory has no name to tell one table from the next
        return f"{build_directory_name('data', target)}-{manifest.hash_identity()}"
    return build_directory_name(Path(Path(data).resolve().name.removesuffix(".gz")).stem, target)
