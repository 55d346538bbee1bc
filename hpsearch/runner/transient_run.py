"""A search on all rows of a table, with no test set, report or output directory."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hpsearch._utils.blas import limit_blas_threads
from hpsearch.config.settings import Settings
from hpsearch.exceptions import HpsearchError
from hpsearch.execution.local_pool import LocalPool, ThreadPool
from hpsearch.problems import create_report
from hpsearch.problems.tabular.ensemble import build_ensemble
from hpsearch.problems.tabular.model import Model
from hpsearch.problems.tabular.problem import TableProblem
from hpsearch.problems.tabular.retraining import (
    get_training_configs,
    is_every_row_trained,
    retrain_model,
)
from hpsearch.problems.tabular.search import TableSearch
from hpsearch.problems.tabular.setup import create_table_setup
from hpsearch.runner.common import create_manifest
from hpsearch.runner.workflow import explain_missing_winner
from hpsearch.search.coordinator import Coordinator, create_deadline
from hpsearch.search.pool import Pool
from hpsearch.search.records import Run, Study
from hpsearch.storage.output_directory import open_run_store


def search_all_rows(settings: Settings, workers: int) -> tuple[Model, Run]:
    """With one worker, trials run in this process."""
    assert settings.training
    start_time, timeout = time.monotonic(), settings.search.timeout
    pool: Pool = LocalPool(workers, [TableProblem.__module__]) if workers > 1 else ThreadPool(1)
    with (
        closing(pool),
        limit_blas_threads(),
        TemporaryDirectory(prefix="hpsearch-") as output_directory,
    ):
        data = replace(settings.data, hold_out_test=False)
        setup = create_table_setup(data, settings.training, settings.parameters, settings.try_first)
        pool.broadcast_problem(setup.problem)
        manifest = create_manifest(
            settings, setup.problem.description, setup.space, setup.try_first
        )
        with open_run_store(Path(output_directory), "search", None, manifest) as store:
            search = TableSearch(setup, store, pool, Path(output_directory))
            deadline = create_deadline(timeout, start_time, search.estimate_finalize_seconds)
            coordinator = Coordinator(store, pool, search.artifact_store)
            studies = [Study(key, manifest.space) for key in manifest.list_planned_studies()]
            coordinator.run_trials(coordinator.create_schedulers(studies), deadline)
            if not coordinator.best:
                raise HpsearchError(
                    explain_missing_winner(create_report(store.run, Path(output_directory)))
                )
            members = list(search.select_model().members.values())
        dataset, folds = setup.dataset, setup.dataset.folds
        if not is_every_row_trained(folds):
            return retrain_model(
                get_training_configs(members), dataset, settings.search.seed
            ), store.run
        ensemble = build_ensemble(members, folds)
        return Model.from_ensemble(
            ensemble, ensemble.predict_out_of_fold(folds), dataset
        ), store.run
