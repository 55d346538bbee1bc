"""Summaries of the trials' training diagnoses, with remedies."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hpsearch._utils.text import format_count
from hpsearch.nn.diagnosis import Diagnosis
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.problems.tabular.problem import TrainingDetails
from hpsearch.search.records import Run
from hpsearch.search.trial import Trial

PHRASES = {
    Diagnosis.STILL_IMPROVING: "were still improving",
    Diagnosis.OVERFITTING: "were overfitting",
    Diagnosis.DEAD_UNITS: "had dead units",
    Diagnosis.SATURATED_UNITS: "had saturated units",
    Diagnosis.UNSTABLE: "were unstable",
}


@dataclass(frozen=True)
class DiagnosisSummary:
    share: float  # of the trials that have a diagnosis
    sentence: str


def summarize_diagnoses(run: Run) -> list[DiagnosisSummary]:
    """One summary per diagnosis, most frequent first, with a common condition and the remedy."""
    trials, summaries = run.list_trials(), []
    diagnosed = [(trial, TrainingDetails.from_result(trial.result).diagnosis) for trial in trials]
    conclusive = [
        (trial, label)
        for trial, label in diagnosed
        if label in REMEDIES or label == Diagnosis.HEALTHY
    ]
    population = format_count(len(conclusive), "trial")
    if len(conclusive) < len(trials):
        population = f"the {population} that ran long enough to judge"
    for diagnosis, trial_count in Counter(label for _, label in conclusive).most_common():
        if diagnosis in REMEDIES:
            affected = [trial for trial, label in conclusive if label == diagnosis]
            others = [trial for trial, label in conclusive if label != diagnosis]
            phrase = PHRASES.get(diagnosis, diagnosis).replace(
                "were", "was" if trial_count == 1 else "were"
            )
            condition = _describe_common_condition(affected, others)
            sentence = (
                f"{trial_count:,} of {population} {phrase}{condition}. "
                f"Remedy: {suggest_remedy(diagnosis, run, affected)}."
            )
            summaries.append(DiagnosisSummary(trial_count / len(conclusive), sentence))
    return summaries


def _describe_common_condition(affected: list[Trial], others: list[Trial]) -> str:
    """The condition that holds for all of the affected trials and the fewest of the others."""
    if len(affected) < 5 or len(others) < 3:
        return ""
    conditions = []
    for name in affected[0].params:
        affected_values, other_values = (
            np.array([t.params[name] for t in group]) for group in (affected, others)
        )
        if len(set(affected_values)) == 1:
            conditions.append(
                (
                    (other_values == affected_values[0]).mean(),
                    f"{name} {str(affected_values[0]).lower()}",
                )
            )
        elif affected_values.dtype.kind in "if":
            low, high = (
                _round_outward(affected_values.min(), np.floor),
                _round_outward(affected_values.max(), np.ceil),
            )
            conditions.append(((other_values <= high).mean(), f"{name} up to {high:g}"))
            conditions.append(((other_values >= low).mean(), f"{name} from {low:g} up"))
    shared_by_others, condition = min(conditions, default=(1, ""))
    return f", all with {condition}" if shared_by_others < 0.4 else ""


def _round_outward(value: float, outward: np.ufunc) -> float:
    """Round to two significant digits with `outward`, which is `np.floor` or `np.ceil`."""
    if not value or value == int(value):
        return value
    unit = 10 ** (np.floor(np.log10(value)) - 1)
    return float(outward(value / unit) * unit)


def _lacks_he_init(config: Hyperparameters) -> bool:
    """He initialization suits the rectifiers, for which "auto" picks it."""
    return not _has_saturating_activation(config) and not config.init.startswith(("auto", "he"))


def _lacks_xavier_init(config: Hyperparameters) -> bool:
    return _has_saturating_activation(config) and not config.init.startswith(("auto", "xavier"))


def _has_saturating_activation(config: Hyperparameters) -> bool:
    return config.activation in ("sigmoid", "tanh")


REMEDIES = {
    Diagnosis.BARELY_MOVED: ["raise lr", "use Adam", "use He initialization", "use batch norm"],
    Diagnosis.STILL_IMPROVING: ["train for more epochs", "train for more steps", "raise lr"],
    Diagnosis.OVERFITTING: [
        "raise dropout or weight decay",
        "train for fewer epochs",
        "find more rows",
    ],
    Diagnosis.DEAD_UNITS: [
        "lower lr",
        "lower weight decay",
        "use He initialization",
        "use batch norm",
    ],
    Diagnosis.SATURATED_UNITS: ["use Xavier initialization", "use batch norm", "lower lr"],
    Diagnosis.UNSTABLE: ["lower lr", "use the cosine schedule"],
    Diagnosis.DIVERGED: ["lower lr", "lower init_std", "use batch norm"],
}
REMEDY_CONDITIONS: dict[str, Callable[[Hyperparameters], bool]] = {
    "use Adam": lambda config: config.optimizer in ("sgd", "momentum"),
    "use He initialization": _lacks_he_init,
    "use Xavier initialization": _lacks_xavier_init,
    "use batch norm": lambda config: not config.batch_norm,
    "use the cosine schedule": lambda config: config.schedule == "constant",
    "lower weight decay": lambda config: config.weight_decay > 0,
    "lower init_std": lambda config: config.init == "normal",
    "train for more epochs": lambda config: not config.steps,
    "train for more steps": lambda config: bool(config.steps),
    "train for fewer epochs": lambda config: not config.steps and not config.best_epoch,
}


def suggest_remedy(diagnosis: Diagnosis, run: Run, trials: Sequence[Trial]) -> str:
    """The remedies for `diagnosis` that apply to the majority of `trials`."""
    configs = [Hyperparameters(**run.get_all_params(trial)) for trial in trials]
    *first, last = [
        remedy
        for remedy in REMEDIES[diagnosis]
        if remedy not in REMEDY_CONDITIONS
        or 2 * sum(map(REMEDY_CONDITIONS[remedy], configs)) > len(configs)
    ]
    return f"{', '.join(first)}, or {last}" if first else last
