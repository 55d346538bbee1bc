"""Pruning a trial only when the study's own curves make it unlikely to end as the best."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial
from scipy.special import stdtrit

from hpsearch._utils.blas import limit_blas_threads
from hpsearch.pruners.rules import ForecastRule, Pruner, PruningRule, Reports
from hpsearch.samplers.history import History, infer_search_space

PROBABILITY = 0.005  # low, since forecasts are fitted only on the trials that were not pruned
MIN_COMPLETE = 2
CHECKPOINT_COUNT = 10
FIRST_FRACTION, LAST_FRACTION = 0.03, 0.7  # of the longest curve; a later prune saves little


def fit_forecast_rule(
    study: optuna.Study,
    params: Mapping[str, Any],
    probability: float = PROBABILITY,
) -> ForecastRule:
    """Fit the forecasts for a trial with `params`, at geometrically spaced steps."""
    with limit_blas_threads():
        history = History(study, infer_search_space(study.get_trials(deepcopy=False)))
        if len(history.curves) < MIN_COMPLETE or not history.is_ranked.any():
            return ForecastRule()
        encoder, steps = history.encoder, max((c.steps for c in history.curves.values()), key=len)
        counts = len(steps) * np.geomspace(FIRST_FRACTION, LAST_FRACTION, CHECKPOINT_COUNT)
        # The first report has no slope, and is the least like the last.
        checkpoints = steps[np.unique(np.clip(counts.round().astype(int), 2, len(steps)) - 1)]
        models = [model for step in checkpoints if (model := history.fit_step_model(step))]
        models = [model for model in models if len(model.x) >= MIN_COMPLETE]
        encoder.infer_conditions(history.trials, history.points)
        point = encoder.snap_points(encoder.encode_params([params]))
    return ForecastRule(
        models=models,
        margins=[-float(stdtrit(model.degrees_of_freedom, probability)) for model in models],
        x=history.scale_coordinates(encoder.compute_features(point).coordinates),
        best=float(history.warp.apply(history.losses[history.is_ranked]).min()),
    )


class ForecastPruner(Pruner):
    """`PredictivePruner` within hpsearch, where the rule is fitted before the trial starts."""

    needs_study = True

    def build_rule(self, study: optuna.Study, params: Mapping[str, Any]) -> PruningRule:
        if self.step_count < 2:
            return PruningRule()
        rule = fit_forecast_rule(study, params)
        return replace(rule, sign=self.sign, last_step=self.last_step, step_count=self.step_count)


class PredictivePruner(optuna.pruners.BasePruner):
    """Prunes a trial when its forecast final value is unlikely to be the study's best.

    The forecast comes from the trial's parameters and curve, and from the complete trials of the
    same study. The number of steps need not be known, steps may be uneven, and the reported metric
    may differ from the returned one. No trial is pruned until two are complete.

    Args:
        probability: prune when the chance of ending as the best is below this. Default 0.005.

    Raises:
        ValueError: if `probability` is not between 0 and 1.
    """

    def __init__(self, *, probability: float = PROBABILITY) -> None:
        if not 0 < probability < 1:
            raise ValueError(f"probability must be between 0 and 1, not {probability!r}.")
        self._probability = probability
        self._rules: dict[tuple[str, int], ForecastRule] = {}  # of the latest trials

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        key = study.study_name, trial.number
        if (rule := self._rules.get(key)) is None:
            rule = fit_forecast_rule(study, trial.params, self._probability)
            self._rules = dict([*list(self._rules.items())[-63:], (key, rule)])
        return rule.should_prune(Reports.from_mapping(trial.intermediate_values))
