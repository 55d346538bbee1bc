"""Comparing samplers in pairs that share a repeat's seeds, at equal trial counts."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hpsearch.analysis.overflow import MAX_MAGNITUDE, apply_scaled, subtract_saturating
from hpsearch.metrics import statistics
from hpsearch.metrics.statistics import Interval
from hpsearch.samplers import SAMPLERS
from hpsearch.search.records import Run
from hpsearch.search.trial import StudyKey, Trial


@dataclass(frozen=True)
class PairedDifference:
    """The challenger's mean lead over the baseline. It is positive if the challenger is better."""

    trials: int
    lead: float
    interval: Interval | None
    wins: int
    ties: int
    losses: int


@dataclass(frozen=True)
class SamplerScores:
    """Medians over the repeats."""

    best: float
    median_trial: float
    new_seeds: float | None


@dataclass(frozen=True)
class Comparison:
    """The `comparison` of summary.json. Its differences are of the two best samplers."""

    baseline: str
    challenger: str  # the later of the two in `SAMPLERS`
    verdict: str = "inconclusive"  # or the sampler that beats every other one
    p_value: float | None = None
    repeats: int = 0
    trials: int = 0
    samplers: dict[str, SamplerScores] = field(default_factory=dict)
    budgets: list[PairedDifference] = field(default_factory=list)
    new_seeds: PairedDifference | None = None
    random_trials_to_match: int | None = None


@dataclass(frozen=True)
class PairedTrials:
    """`trials[sampler][repeat]` are lists of equal length, each with a ranked trial."""

    run: Run
    trials: dict[str, list[list[Trial]]]
    budget: int

    @classmethod
    def from_run(cls, run: Run) -> Self | None:
        if len(samplers := list_samplers(run)) < 2:
            return None
        repeats = []
        for repeat in sorted({key.repeat for key in run.studies}):
            keys = [StudyKey(sampler, repeat) for sampler in samplers]
            if all(key in run.studies for key in keys):
                repeats.append([run.studies[key].list_finished_prefix() for key in keys])
        repeats = [studies for studies in repeats if all(map(run.rank_trials, studies))]
        budget = min((len(trials) for studies in repeats for trials in studies), default=0)
        repeats = [[trials[:budget] for trials in studies] for studies in repeats]
        repeats = [studies for studies in repeats if all(map(run.rank_trials, studies))]
        return cls(run, dict(zip(samplers, map(list, zip(*repeats)))), budget) if repeats else None

    def list_winners(self, sampler: str) -> list[Trial]:
        return [self.run.rank_trials(trials)[0] for trials in self.trials[sampler]]

    def list_trials(self, sampler: str) -> list[Trial]:
        return [trial for trials in self.trials[sampler] for trial in trials]

    def compute_progress(self, sampler: str) -> np.ndarray:
        """The best value so far, with shape (repeats, budget)."""
        return np.array([accumulate_best(trials, self.run.sign) for trials in self.trials[sampler]])

    def compute_new_seed_means(self, sampler: str) -> np.ndarray | None:
        scores = [self.run.new_seeds.get(winner.id) for winner in self.list_winners(sampler)]
        if None in scores:
            return None
        return apply_scaled(lambda array: array.mean(axis=1), np.array(scores))


def list_samplers(run: Run) -> list[str]:
    """The planned and the stored samplers, in registry order."""
    used = {*run.manifest.search.samplers, *(key.sampler for key in run.studies)}
    return [sampler for sampler in SAMPLERS if sampler in used]


def count_decisive_repeats(sampler_count: int) -> int:
    """With fewer repeats, no outcome of the exact test is significant."""
    return math.ceil(math.log2(sampler_count / statistics.SIGNIFICANCE_LEVEL))


def accumulate_best(trials: list[Trial], sign: int) -> np.ndarray:
    """The best value after each trial; NaN before the first rankable trial."""
    scores = [trial.result.score if trial.result.is_rankable else np.nan for trial in trials]
    return sign * np.fmax.accumulate(sign * np.array(scores))


def select_trials_to_reevaluate(run: Run) -> list[Trial]:
    winners = run.rank_trials()[:1]
    if paired := PairedTrials.from_run(run):
        winners += [trial for sampler in paired.trials for trial in paired.list_winners(sampler)]
    return list({trial.id: trial for trial in winners}.values())


def decide_verdict(scores: dict[str, np.ndarray]) -> tuple[str, float]:
    """The sampler that beats all others, from signed scores by repeat, and the adjusted p-value.

    A sampler's p-value is the largest of its exact signed-rank tests. Any of the N samplers could
    win by chance, on one side of a two-sided test, hence the Bonferroni factor N / 2.
    """
    candidates = []
    for sampler, values in scores.items():
        others = (other for name, other in scores.items() if name != sampler)
        differences = (_round_float_noise(subtract_saturating(values, other)) for other in others)
        tests = [statistics.run_signed_rank_test(difference) for difference in differences]
        if all(side > 0 for _, side in tests):
            candidates.append((max(p_value for p_value, _ in tests), sampler))
    p_value, sampler = min(candidates, default=(1.0, ""))
    p_value = min(1.0, p_value * len(scores) / 2)
    return sampler if p_value <= statistics.SIGNIFICANCE_LEVEL else "inconclusive", p_value


def compare_samplers(run: Run) -> Comparison | None:
    if len(names := list_samplers(run)) < 2:
        return None
    if not (paired := PairedTrials.from_run(run)):
        return Comparison(names[-2], names[-1])
    samplers = {name: _summarize_sampler(paired, name) for name in names}

    def get_signed_score(name: str) -> float:
        scores = samplers[name]
        return run.sign * (scores.best if scores.new_seeds is None else scores.new_seeds)

    baseline, challenger = sorted(sorted(names, key=get_signed_score)[-2:], key=names.index)
    progress = map(paired.compute_progress, (challenger, baseline))
    leads = run.sign * subtract_saturating(*progress)
    budgets = sorted({max(1, round(paired.budget * share)) for share in (0.1, 0.25, 0.5, 1)})
    budgets = [budget for budget in budgets if not np.isnan(leads[:, budget - 1]).all()]
    comparison = Comparison(
        baseline,
        challenger,
        repeats=len(leads),
        trials=paired.budget,
        samplers=samplers,
        budgets=[_summarize_leads(budget, leads[:, budget - 1]) for budget in budgets],
        random_trials_to_match=_count_random_trials_to_match(paired, samplers[challenger].best),
    )
    means = {name: paired.compute_new_seed_means(name) for name in names}
    signed = {name: run.sign * values for name, values in means.items() if values is not None}
    if len(signed) < len(names):
        return comparison
    verdict, p_value = decide_verdict(signed)
    new_leads = subtract_saturating(signed[challenger], signed[baseline])
    new_seeds = _summarize_leads(paired.budget, new_leads)
    return replace(comparison, verdict=verdict, p_value=p_value, new_seeds=new_seeds)


def _summarize_sampler(paired: PairedTrials, sampler: str) -> SamplerScores:
    def compute_median(trials: list[Trial]) -> float:
        return float(apply_scaled(np.median, [trial.result.score for trial in trials]))

    new_seeds = paired.compute_new_seed_means(sampler)
    return SamplerScores(
        best=compute_median(paired.list_winners(sampler)),
        median_trial=compute_median(paired.run.rank_trials(paired.list_trials(sampler))),
        new_seeds=None if new_seeds is None else float(apply_scaled(np.median, new_seeds)),
    )


def _summarize_leads(trial_count: int, leads: np.ndarray) -> PairedDifference:
    leads = _round_float_noise(leads[~np.isnan(leads)])
    wins, ties, losses = (int(np.count_nonzero(np.sign(leads) == side)) for side in (1, 0, -1))
    interval = None
    if len(leads) > 1:
        low, high = apply_scaled(statistics.compute_mean_interval, leads).tolist()
        interval = low, high
    mean = float(apply_scaled(np.mean, leads))
    return PairedDifference(trial_count, mean, interval, wins, ties, losses)


def _round_float_noise(leads: np.ndarray) -> np.ndarray:
    """0.3 − 0.2 must tie with 0.2 − 0.1."""
    clipped = leads.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)  # round() multiplies by 1e12
    return np.where(clipped == leads, clipped.round(12), leads)


def _count_random_trials_to_match(paired: PairedTrials, score: float) -> int | None:
    """The random trial count with a 50% chance of reaching `score`; None if no random trial did."""
    sign = paired.run.sign
    trials = paired.list_trials("random") if "random" in paired.trials else []
    match_count = sum(sign * t.result.score >= sign * score for t in paired.run.rank_trials(trials))
    if not match_count:
        return None
    if match_count == len(trials):
        return 1
    return math.ceil(math.log(0.5) / math.log(1 - match_count / len(trials)))
