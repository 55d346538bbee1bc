from pkgutil import resolve_name

import numpy as np
import optuna
import pytest

from hpsearch.pruners import PRUNERS
from hpsearch.pruners.rules import Reports


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("epochs", [20, 50])
@pytest.mark.parametrize("name", ["median", "halving"])
def test_every_decision_is_that_of_optunas_pruner(name, epochs, sign):
    theirs = {
        "median": optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=2),
        "halving": optuna.pruners.SuccessiveHalvingPruner({20: 1, 50: 3}[epochs], 4),
    }[name]
    study = optuna.create_study(pruner=theirs, direction="maximize" if sign > 0 else "minimize")
    ours, rng, lengths = resolve_name(PRUNERS[name])(sign, epochs), np.random.default_rng(0), set()
    for _ in range(80):
        trial, pruning_rule, curve = study.ask(), ours.build_rule(None, {}), []
        for step, value in enumerate(rng.normal(size=epochs).cumsum().round()):  # with many ties
            curve.append(value)
            trial.report(value, step)
            pruned = step + 1 < epochs and trial.should_prune()
            assert pruned == (
                step + 1 < epochs
                and pruning_rule.should_prune(Reports.from_mapping(dict(enumerate(curve))))
            )
            if pruned:
                break
        state = optuna.trial.TrialState.PRUNED if pruned else None
        study.tell(trial, None if pruned else value, state)
        ours.record_trial(dict(enumerate(curve)), is_complete=not pruned)
        lengths.add(len(curve))
    assert len(lengths) > 1
