from concurrent.futures import Future
from dataclasses import fields
from pathlib import Path
from statistics import median

import pytest

from hpsearch import InputError
from hpsearch.config.search_options import SearchOptions
from hpsearch.exceptions import ProcessDiedError
from hpsearch.runner.reevaluation import reevaluate_trials
from hpsearch.search.pool import evaluate_job
from hpsearch.search.trial import Direction, TrialState
from hpsearch.storage.output_directory import read_run
from tests.search.toy import Bowl, ShuffledPool, Stop, opened, outcomes, search


@pytest.fixture(scope="module")
def in_order(tmp_path_factory):
    run = search(tmp_path_factory.mktemp("in order"))
    states = {trial.result.state for trial in run.list_trials()}
    assert states == {TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAILED}
    return outcomes(run)


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_finishing_changes_nothing(in_order, seed):
    assert outcomes(search(pool=ShuffledPool(Bowl(), 3 + 3 * seed, seed))) == in_order
    assert outcomes(read_run(Path("out"), None)) == in_order


def test_gp_and_its_pruner_depend_on_neither_the_order_nor_stops_nor_the_goal():
    options = {"samplers": ("gp",), "pruner": "predictive"}
    expected = outcomes(search("expected", **options))
    assert {state for _, _, state, _ in expected} >= {TrialState.COMPLETE, TrialState.PRUNED}
    with pytest.raises(Stop):
        search(pool=ShuffledPool(Bowl(), 4, 1, stop_after=11), trials=20, **options)
    assert outcomes(search(pool=ShuffledPool(Bowl(), 3, 2), **options)) == expected


def test_stopping_changes_nothing_and_no_stored_trial_runs_twice(in_order):
    pools = [ShuffledPool(Bowl(), 6, seed, stop_after=11) for seed in range(4)]
    for pool in pools:
        with pytest.raises(Stop):
            search(pool=pool)
    pools.append(ShuffledPool(Bowl(), 2))
    assert outcomes(search(pool=pools[-1])) == in_order
    assert sum(pool.evaluated for pool in pools) == len(in_order)


@pytest.mark.parametrize("direction", Direction)
def test_tpe_closes_in_on_the_optimum_in_either_direction(direction):
    run = search(pool=ShuffledPool(Bowl(direction)), trials=50, pruner="none")
    random, tpe = (
        median(abs(trial.params["x"] - 1) for trial in study.list_finished_prefix()[25:])
        for study in run.list_first_round_studies()
    )
    assert tpe < 0.75 * random and abs(run.rank_trials()[0].params["x"] - 1) < 1


def test_an_exception_fails_its_trial_alone_and_keeps_the_traceback():
    failed = [t for t in search().list_trials() if t.result.state is TrialState.FAILED]
    assert failed and all(trial.params["x"] > 4.5 for trial in failed)
    assert failed[0].result.error == "ValueError: over the rim"
    assert "in evaluate" in failed[0].result.attributes["traceback"]


def die_on_the_left(problem, job):
    if job.params["x"] < -3:
        raise ProcessDiedError("signal 9", killed=True)
    return evaluate_job(problem, job)


def test_only_trials_whose_workers_died_are_tried_again():
    options = {"samplers": ("random",), "pruner": "none"}
    first = search(pool=ShuffledPool(Bowl(), answer=die_on_the_left), **options)
    died = [trial for trial in first.list_trials() if trial.result.retry]
    pool = ShuffledPool(Bowl())
    search(pool=pool, **options)
    assert pool.evaluated == len(died) > 0
    assert outcomes(read_run(Path("out"), None)) == outcomes(search("clean", **options))


def test_a_death_during_the_new_seed_runs_is_no_score():
    class Flaky(ShuffledPool):
        def submit(self, job):
            future, self.evaluated = Future(), self.evaluated + 1
            if self.evaluated == 3:
                future.set_exception(ProcessDiedError("signal 9", killed=True))
            else:
                future.set_result(evaluate_job(self.problem, job))
            return future

    best, pool = search().rank_trials()[0], Flaky(Bowl())
    with opened() as store:
        assert reevaluate_trials([best], store, pool, None) == ["a worker died (signal 9)"]
        assert not store.run.new_seeds
        assert reevaluate_trials([best], store, pool, None) == []
    assert len(read_run(Path("out"), None).new_seeds[best.id]) == 5


def test_the_deadline_gives_up_trials_that_were_queued_before_any_had_finished():
    pool = ShuffledPool(Bowl(), 8)
    run = search(pool=pool, deadline=lambda best: 0)
    assert run.rank_trials() and len(run.list_trials()) == pool.evaluated <= 3 and not pool.jobs


def test_the_latest_command_is_the_plan():
    with pytest.raises(Stop):
        search(pool=ShuffledPool(Bowl(), 8, stop_after=9), trials=5000)
    assert read_run(Path("out"), None).count_remaining_trials() > 9000
    search(trials=20)
    run = read_run(Path("out"), None)
    assert (run.count_remaining_trials(), len(run.list_trials())) == (0, 40)


def test_each_option_either_is_refused_on_resume_or_leaves_stored_trials_alone(in_order):
    changes = {"trials": 31, "samplers": ("tpe",), "repeats": 2, "refine": True, "timeout": 9.0}
    changes |= {"report": False, "seed": 1, "pruner": "none", "lookahead": 2}
    assert changes.keys() == {option.name for option in fields(SearchOptions)}
    search(trials=20)
    for name, value in changes.items():
        if name in ("seed", "pruner", "lookahead"):
            with pytest.raises(InputError, match=f"{name} was"):
                search(**{name: value})
        else:
            search(**{name: value})
    now = outcomes(read_run(Path("out"), None))
    assert all(trial in now for trial in in_order)
