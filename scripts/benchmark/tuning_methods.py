"""The tuners that the `tuning` benchmark compares, on one worker.

Each takes a task and a seed, and yields (params, steps used, last loss) for one trial after
another.
"""

import datetime
import itertools
import logging
import tempfile
from dataclasses import replace
from functools import partial

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution


def is_active(task, name, params):
    parent, values = task.conditions.get(name, (None, ()))
    return parent is None or params[parent] in values


def suggest_params(task, trial):
    params = {}
    for name, distribution in task.space.items():
        if not is_active(task, name, params):
            continue
        if isinstance(distribution, CategoricalDistribution):
            params[name] = trial.suggest_categorical(name, distribution.choices)
        else:
            is_integer = isinstance(distribution, IntDistribution)
            suggest = trial.suggest_int if is_integer else trial.suggest_float
            params[name] = suggest(name, distribution.low, distribution.high, log=distribution.log)
    return params


def run_trial(task, trial):
    params = suggest_params(task, trial)
    curve = task.compute_curve(params).tolist()
    for step, loss in enumerate(curve[:-1], 1):
        trial.report(loss, step)
        if trial.should_prune():
            return params, step, loss
    return params, len(curve), curve[-1]


def run_hpsearch(task, seed, sampler="gp", pruner="predictive", get_seconds=None):
    """The real scheduler and trial object, without processes or storage.

    With `get_seconds(params)`, the search has a timeout and sees those durations.
    """
    from hpsearch.config.search_options import Invocation, SearchOptions
    from hpsearch.problems.user_code.journal import Journal
    from hpsearch.problems.user_code.optuna_trial import JournalledTrial
    from hpsearch.search.manifest import Manifest
    from hpsearch.search.problem import ProblemSpec
    from hpsearch.search.records import Study
    from hpsearch.search.scheduler import Scheduler
    from hpsearch.search.trial import Direction, Result, StudyKey, Trial, TrialState

    problem = ProblemSpec(
        kind="objective", value_name="loss", direction=Direction.MINIMIZE, identity={}
    )
    options = {"samplers": (sampler,), "pruner": pruner, "seed": seed, "lookahead": 1}
    manifest = Manifest(
        problem=replace(problem, open_space=True, warmup_steps=0),
        parameters={},
        try_first=(),
        search=SearchOptions(trials=100_000, timeout=get_seconds and 1e9, **options),
        invocation=Invocation(None, {}),
        versions={},
    )
    study = Study(StudyKey(sampler, 1), manifest.space)
    scheduler = Scheduler.from_manifest(study, manifest)
    while job := scheduler.create_next_job():
        journal = Journal()
        params, steps, loss = run_trial(task, JournalledTrial(job, {}, "minimize", journal))
        state = TrialState.COMPLETE if steps == task.step_count else TrialState.PRUNED
        seconds = get_seconds(params) * steps / task.step_count if get_seconds else 0
        result = journal.attach_to(Result(state, (loss,), seconds=seconds))
        study.finished[job.trial.number] = Trial.from_result(job.trial, job.params, result)
        yield params, steps, loss


def run_optuna(sampler_class, pruner_class, task, seed):
    study = optuna.create_study(sampler=sampler_class(seed=seed), pruner=pruner_class())
    while True:
        trial = study.ask()
        params, steps, loss = run_trial(task, trial)
        if steps == task.step_count:
            study.tell(trial, loss)
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        yield params, steps, loss


def run_syne_tune(task, seed):
    """CQR, with ASHA from step 4 where there are curves. It has no conditional parameters."""
    from syne_tune import config_space
    from syne_tune.backend.trial_status import Trial
    from syne_tune.optimizer import baselines

    space = {}
    for name, distribution in task.space.items():
        if isinstance(distribution, CategoricalDistribution):
            space[name] = config_space.choice(list(distribution.choices))
        else:
            kind = "randint" if isinstance(distribution, IntDistribution) else "uniform"
            create_domain = getattr(config_space, f"log{kind}" if distribution.log else kind)
            space[name] = create_domain(distribution.low, distribution.high)
    scheduler = baselines.CQR(space, "loss", random_seed=seed)
    if task.step_count > 1:
        options = {"random_seed": seed, "grace_period": 4}
        scheduler = baselines.ASHACQR(space, "loss", "step", task.step_count, **options)
    for number in itertools.count():
        trial = Trial(number, scheduler.suggest().config, datetime.datetime.now())
        scheduler.on_trial_add(trial)
        params = {name: trial.config[name] for name in space if is_active(task, name, trial.config)}
        for step, loss in enumerate(task.compute_curve(params).tolist(), 1):
            if scheduler.on_trial_result(trial, {"loss": loss, "step": step}) == "STOP":
                break
        if step == task.step_count:
            scheduler.on_trial_complete(trial, {"loss": loss, "step": step})
        yield params, step, loss


def run_smac(task, seed):
    """SMAC's random-forest facade, without pruning."""
    import ConfigSpace
    from smac import HyperparameterOptimizationFacade, Scenario
    from smac.runhistory import TrialValue

    space = ConfigSpace.ConfigurationSpace(seed=seed)
    for name, distribution in task.space.items():
        if isinstance(distribution, CategoricalDistribution):
            space.add(ConfigSpace.Categorical(name, distribution.choices))
        else:
            is_integer = isinstance(distribution, IntDistribution)
            create = ConfigSpace.Integer if is_integer else ConfigSpace.Float
            space.add(create(name, (distribution.low, distribution.high), log=distribution.log))
    for name, (parent, values) in task.conditions.items():
        space.add(ConfigSpace.InCondition(space[name], space[parent], values))
    with tempfile.TemporaryDirectory() as directory:
        options = {"deterministic": True, "n_trials": 50, "seed": seed}
        scenario = Scenario(space, output_directory=directory, **options)
        tuner = HyperparameterOptimizationFacade(scenario, None, logging_level=logging.ERROR)
        while True:
            request = tuner.ask()
            params = {k: v.item() if hasattr(v, "item") else v for k, v in request.config.items()}
            loss = float(task.compute_curve(params)[-1])
            tuner.tell(request, TrialValue(loss), save=False)
            yield params, task.step_count, loss


samplers, pruners = optuna.samplers, optuna.pruners
METHODS = {
    "gp": run_hpsearch,
    "gp-unpruned": partial(run_hpsearch, pruner="none"),
    "random": partial(run_optuna, samplers.RandomSampler, pruners.NopPruner),
    "optuna-default": partial(run_optuna, samplers.TPESampler, pruners.MedianPruner),
    "optuna-tpe-unpruned": partial(run_optuna, samplers.TPESampler, pruners.NopPruner),
    "optuna-gp": partial(run_optuna, samplers.GPSampler, pruners.NopPruner),
    "syne-tune-cqr": run_syne_tune,
    "smac": run_smac,
}
