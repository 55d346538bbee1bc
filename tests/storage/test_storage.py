"""Compatibility of the stored run with Optuna and its dashboard."""

import io
import json
import shutil
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest
import sqlalchemy as sa

from hpsearch import InputError
from hpsearch.search.records import Study
from hpsearch.search.trial import Direction, StudyKey, TrialId
from hpsearch.storage.output_directory import read_run
from tests.search.toy import Bowl, ShuffledPool, opened, outcomes, search
from tests.support import query_database

URL, TPE_STUDY_NAME = "sqlite:///out/study.db", "toy: tpe, repeat 1"
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def rename_study(old, new):
    """Rename a study through the dashboard's WSGI application."""
    storage = optuna.storages.RDBStorage(URL)
    body = json.dumps({"study_name": new}).encode()
    request = {
        "PATH_INFO": f"/api/studies/{storage.get_study_id_from_name(old)}/rename",
        "REQUEST_METHOD": "POST",
        "CONTENT_TYPE": "application/json",
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
    }
    setup_testing_defaults(request)
    optuna_dashboard.wsgi(storage)(request, lambda *_: None)
    storage.engine.dispose()
    assert (new,) in query_database("out", "select study_name from studies")


@pytest.mark.parametrize("direction", Direction)
@pytest.mark.parametrize("seed", range(2))
def test_optuna_selects_the_same_best_trial_on_a_tie(direction, seed):
    for trials in (15, 30):
        run = search(pool=ShuffledPool(Bowl(direction), 6, seed), trials=trials, seed=seed)
    later_winners = 0
    for key, stored_study in run.studies.items():
        best, second = run.rank_trials(stored_study.finished.values())[:2]
        study = optuna.load_study(study_name=f"toy: {key}", storage=URL)
        assert best.result.value == second.result.value
        assert study.best_trial.number == best.number
        later_winners += any(
            t.result.value == best.result.value
            for t in stored_study.list_finished_prefix()[: best.number]
        )
        assert study.best_value == best.result.value
        for optuna_trial, trial in zip(
            study.trials, stored_study.list_finished_prefix(), strict=True
        ):
            value = trial.result.value
            assert optuna_trial.value == (value and pytest.approx(value, rel=1e-15))
    assert later_winners, "Optuna would have taken the earliest"


def test_renamed_study_is_found_and_resumes():
    before = outcomes(search(trials=12))
    rename_study(TPE_STUDY_NAME, "my favourite")
    assert outcomes(read_run(Path("out"), None)) == before
    search(trials=16)
    rename_study("my favourite", TPE_STUDY_NAME)
    assert outcomes(search(trials=20)) == outcomes(search("clean", trials=20))
    assert [study.n_trials for study in optuna.get_all_study_summaries(URL)] == [20, 20]


@pytest.mark.parametrize("study", ["random, repeat 1", "tpe, repeat 1, round 2"])
def test_renamed_study_of_format_1_is_found(study):
    shutil.copytree(RELEASED / "bands", "out")
    before = read_run(Path("out"), None)
    rename_study(f"bands-band: {study}", "mine")
    assert read_run(Path("out"), None) == before
    optuna.delete_study(study_name="mine", storage=URL)
    with pytest.raises(InputError, match="is missing"):
        read_run(Path("out"), None)


def test_trials_and_copies_added_through_optuna_duplicate_no_number():
    search(trials=12)
    study = optuna.load_study(study_name=TPE_STUDY_NAME, storage=URL)
    study.optimize(lambda trial: trial.suggest_float("x", -5, 5), n_trials=2)
    study.add_trial(study.best_trial)
    study.add_trial(study.trials[0])
    optuna.copy_study(
        from_study_name=TPE_STUDY_NAME, from_storage=URL, to_storage=URL, to_study_name="copy"
    )
    search(trials=20)
    assert outcomes(read_run(Path("out"), None)) == outcomes(search("clean", trials=20))
    study = optuna.load_study(study_name=TPE_STUDY_NAME, storage=URL)
    assert [trial.number for trial in study.trials] == list(range(24))


def test_error_names_a_deleted_study():
    search(trials=3)
    optuna.delete_study(study_name=TPE_STUDY_NAME, storage=URL)
    for attempt in (lambda: read_run(Path("out"), None), search):
        with pytest.raises(InputError, match=f'"{TPE_STUDY_NAME}" is missing'):
            attempt()


@pytest.mark.parametrize("interrupt_point", ["in a statement", "after the commit"])
def test_no_trial_stays_running_after_keyboard_interrupt(interrupt_point):
    key, params = StudyKey("tpe", 1), {"x": 1.0, "shape": "round"}

    def interrupt(*_):
        raise KeyboardInterrupt

    with opened() as store:
        store.open_study(Study(key, store.run.space))
        store.start_trial(TrialId(key, 0), params)
        store.commit()
        store.start_trial(TrialId(key, 1), params)
        if interrupt_point == "after the commit":
            store._write(store._write_trials)
        else:
            connection = store.database.connection
            open_cursor = connection.connection.execute("select * from trial_params")
            sa.event.listen(connection, "after_cursor_execute", interrupt, once=True)
            connection.connection.execute("update trials set number = number")
            with pytest.raises(KeyboardInterrupt):
                store.commit()
            assert open_cursor
        store.mark_trials_waiting()
    assert query_database("out", "select distinct state from trials") == [("WAITING",)]
