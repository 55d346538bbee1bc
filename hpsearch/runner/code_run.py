"""Starting a search on the user's own code."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loky import cpu_count

from hpsearch._utils import output_files
from hpsearch.config.code_options import CodeOptions
from hpsearch.config.settings import Settings
from hpsearch.exceptions import InputError
from hpsearch.execution.local_pool import ThreadPool
from hpsearch.problems.user_code.fingerprints import hash_bytes
from hpsearch.problems.user_code.problem import CodeProblem
from hpsearch.problems.user_code.records import CodeFacts
from hpsearch.problems.user_code.resume_checks import (
    find_changed_sources,
    refuse_changed_ranges,
    refuse_changed_sources,
    restore_withheld_scores,
    select_branch_trials,
)
from hpsearch.problems.user_code.setup import build_code_setup
from hpsearch.problems.user_code.worker_group import WorkerGroup
from hpsearch.reporting.render_process import RenderProcess
from hpsearch.runner.common import (
    build_directory_name,
    create_manifest,
    get_output_directory,
    open_dask_pool,
)
from hpsearch.search.pool import Pool
from hpsearch.search.records import Run
from hpsearch.search.space import Space
from hpsearch.search.trial import Trial, TrialState

if TYPE_CHECKING:
    from hpsearch.reporting.run_report import RunReport

STORED_DEFAULTS = ("samplers", "pruner", "lookahead")


class CodeSearchHooks:
    """Nothing follows the last trial: the code keeps its own files."""

    artifact_store = None

    def __init__(self, problem: CodeProblem) -> None:
        self.problem = problem

    @property
    def is_winner_final(self) -> bool:
        return True

    def check_space(self, space: Space) -> None:
        pass

    def estimate_finalize_seconds(self, best: Trial) -> float:
        return 0.0

    def finalize_run(self) -> None:
        self.problem.check_sources()


def run_code_search(
    settings: Settings, options: CodeOptions, start_time: float, *, quiet: bool
) -> RunReport:
    setup, execution = (
        build_code_setup(options, settings.parameters, settings.try_first),
        settings.execution,
    )
    workers = execution.workers or len(options.gpus) or 1
    threads = 0 if execution.dask or workers == 1 else max(1, cpu_count() // workers)
    directory = os.path.abspath(options.directory)
    # A cluster's devices are not this machine's.
    worker_group = WorkerGroup(
        setup.code, directory, threads, () if execution.dask else options.gpus
    )
    with ExitStack() as stack:
        loader = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(worker_group.close)
        loading = loader.submit(_load_code, worker_group)
        renderer = stack.enter_context(
            closing(RenderProcess(page=settings.search.report, curves=False))
        )
        pool: Pool = ThreadPool(workers)
        if execution.dask:
            pool = open_dask_pool(execution.dask, start_time, settings.search.timeout, quiet=quiet)
        stack.callback(pool.close)

        from hpsearch.reporting.console import Console
        from hpsearch.runner.workflow import Workflow
        from hpsearch.storage.output_directory import open_run_store

        imported_files, console = loading.result(), Console(quiet=quiet)
        setup.sources.add_files(imported_files)
        name = build_directory_name(setup.name)
        output_directory, stored = _find_output_directory(settings, name, setup.facts.script)
        # A cluster may have no workers yet.
        defaults: dict[str, Any] = {"lookahead": pool.count_workers() or settings.search.lookahead}
        if stored:  # it resumes as it began, whatever the defaults are now
            defaults = {key: getattr(stored.manifest.search, key) for key in STORED_DEFAULTS}
        defaults = {
            key: value for key, value in defaults.items() if key not in settings.explicit_keys
        }
        settings = replace(settings, search=replace(settings.search, **defaults))
        manifest = create_manifest(settings, setup.description, setup.space, setup.try_first)
        changed, unchecked, reopened = [], [], []
        if stored and not stored.manifest.list_differences(manifest):
            changed = find_changed_sources(
                stored, setup.sources, [setup.referenced_files, imported_files]
            )
            has_scores = any(trial.result.is_complete for trial in stored.list_trials())
            if changed and has_scores and not options.keep_scores:
                refuse_changed_sources(changed, options.objective, output_directory)
            unchecked = select_branch_trials(stored) if has_scores or not changed else []
            # A bug may be fixed, or the time limit longer.
            if changed or stored.manifest.problem.facts["trial_timeout"] != options.trial_timeout:
                reopened = [TrialState.FAILED]
            if changed and not has_scores:
                reopened.append(TrialState.PRUNED)
        if changed:
            with worker_group.acquire_worker() as process:
                refuse_changed_ranges(process, unchecked, output_directory)
            unchecked = []
            console.print_note("The source has changed since the stored trials ran; resuming.")
        description = replace(setup.description, facts=vars(setup.facts))
        if execution.dask:
            worker_group.close()
            worker_group = WorkerGroup(setup.code, directory, threads, options.gpus)
        problem = CodeProblem(
            description,
            worker_group,
            output_directory.resolve(),
            options.trial_timeout,
            setup.sources,
            options.keep_scores,
            unchecked,
        )
        pool.broadcast_problem(problem)
        if execution.storage:  # where every project may have its own train.py
            name = f"{name}-{setup.facts.fingerprint[:6]}"
        manifest = replace(manifest, problem=description)
        store = stack.enter_context(
            open_run_store(output_directory, name, execution.storage, manifest)
        )
        stack.callback(pool.cancel)  # so that no trial outlives the output directory's lock
        for trial in restore_withheld_scores(store.run) if options.keep_scores else []:
            store.finish_trial(trial)
        store.commit()
        store.reopen_trials(*reopened)
        console.print_note(f"Each trial's log and files: {output_directory / output_files.TRIALS}")
        report = Workflow(
            CodeSearchHooks(problem), store, pool, output_directory, console, renderer
        ).run(start_time)
    console.print_results(report)
    return report


def _load_code(worker_group: WorkerGroup) -> list[Path]:
    """Before anything is stored, so that an error in the code leaves no output directory."""
    with worker_group.acquire_worker() as process:
        worker_group.load_code(process)
        return sorted(map(Path, worker_group.imported_files[process]))


def _find_output_directory(
    settings: Settings, name: str, script: str | None
) -> tuple[Path, Run | None]:
    """Also returns the stored run. If another script has the default name, this gets a suffix."""
    directory, storage = get_output_directory(settings, name), settings.execution.storage
    if settings.execution.out or not script:
        return directory, _read_stored_run(directory, storage)
    suffixed = get_output_directory(settings, f"{name}-{hash_bytes(os.fsencode(script))[:6]}")
    if not output_files.contains_run(suffixed):
        stored = _read_stored_run(directory, storage)
        facts = CodeFacts.from_run(stored) if stored else None
        if not facts or facts.script in (None, script):
            return directory, stored
    return suffixed, _read_stored_run(suffixed, storage)


def _read_stored_run(output_directory: Path, storage: str | None) -> Run | None:
    from hpsearch.storage.output_directory import read_run

    if not output_files.contains_run(output_directory):
        output_files.check_no_foreign_files(output_directory, output_files.TRIALS)
        return None
    with suppress(InputError):  # opening it for the run will say what is wrong, if anything is
        return read_run(output_directory, storage)
    return None
