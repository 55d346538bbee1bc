"""Sentences about the search, shared by the console and the page."""

from statistics import mean

from hpsearch._utils.text import format_count
from hpsearch.analysis.comparison import Comparison, count_decisive_repeats, list_samplers
from hpsearch.reporting.formats import format_score
from hpsearch.reporting.run_report import RunReport
from hpsearch.samplers import SAMPLERS


def list_sampler_names(report: RunReport) -> list[str]:
    return [get_display_name(sampler) for sampler in list_samplers(report.run)]


def get_display_name(sampler: str, *, capitalized: bool = False) -> str:
    name = SAMPLERS[sampler].display_name
    return name[0].upper() + name[1:] if capitalized else name


def describe_reevaluation(report: RunReport) -> str:
    best = report.best
    if not best or not (scores := report.run.new_seeds.get(best.id)):
        return ""
    clause = f"run again on {format_count(len(scores), 'new seed')}, the same settings"
    if set(scores) == {best.result.score}:
        return f"The score does not depend on the seed: {clause} score the same."
    return (
        f"The best trial won with {report.value_name} {format_score(best.result.score)}; "
        f"{clause} average {format_score(mean(scores))} "
        f"({format_score(min(scores))} to {format_score(max(scores))})."
    )


def describe_verdict(report: RunReport) -> str:
    if not (comparison := report.comparison):
        return ""
    repeats, reevaluated = comparison.repeats, comparison.new_seeds
    if not repeats:
        return "Inconclusive: the samplers do not all have a complete trial yet."
    initial_count = len(report.run.manifest.try_first)
    if initial_count >= comparison.trials:
        return (
            "Inconclusive: all samplers begin with the same "
            f"{format_count(initial_count, 'listed setting')}, so none has proposed a trial yet."
        )
    lead = comparison.budgets[-1].lead
    initial_note = (
        f" (the first {initial_count} with the same listed settings)" if initial_count else ""
    )
    evidence = f"After {format_count(comparison.trials, 'trial')} each{initial_note}, "
    evidence += _describe_lead(comparison, lead)
    if repeats > 1:
        evidence += " on average"
    if not reevaluated:
        return f"Inconclusive. {evidence}; the winners have not been run on new seeds yet."
    evidence += (
        f". With the winners run again on new seeds, {_describe_lead(comparison, reevaluated.lead)}"
    )
    retained_fraction = reevaluated.lead / lead if lead else 1
    if retained_fraction <= 0:
        evidence += ": the lead is gone"
    elif retained_fraction < 0.5:
        evidence += ", so that lead was mostly luck"
    if repeats < (min_repeats := count_decisive_repeats(len(comparison.samplers))):
        return (
            f"Inconclusive. {evidence}. {format_count(repeats, 'repeat').capitalize()} "
            "cannot show which "
            f"sampler is better; that takes at least {min_repeats}."
        )
    challenger = get_display_name(comparison.challenger, capitalized=True)
    tally = (
        f"{challenger} won {reevaluated.wins}, tied {reevaluated.ties} and "
        f"lost {reevaluated.losses} of {repeats} repeats "
        f"(exact signed-rank test, p = {comparison.p_value:.2g})"
    )
    outcome = "Inconclusive"
    if comparison.verdict in comparison.samplers:
        outcome = f"{get_display_name(comparison.verdict, capitalized=True)} wins"
    return f"{outcome}. {evidence}. {tally}. This holds for {report.verdict_scope}."


def _describe_lead(comparison: Comparison, lead: float) -> str:
    if not lead:
        return "the two are tied"
    pair = [comparison.challenger, comparison.baseline][:: 1 if lead > 0 else -1]
    leader, runner_up = map(get_display_name, pair)
    opponent = f" {runner_up}" if len(comparison.samplers) > 2 else ""
    return f"{leader} leads{opponent} by {format_score(lead, signed=True)[1:]}"


def describe_random_equivalent(report: RunReport) -> str:
    comparison = report.comparison
    if not comparison or "random" not in comparison.samplers:
        return ""
    match_count, budget = comparison.random_trials_to_match, comparison.trials
    best = format_score(comparison.samplers[comparison.challenger].best)
    reached = (
        f"{get_display_name(comparison.challenger)}'s {best} from {format_count(budget, 'trial')}"
    )
    if match_count is None:
        return (
            f"None of {format_count(budget * comparison.repeats, 'random trial')} "
            f"matched {reached}."
        )
    return (
        f"Random search needs about {format_count(match_count, 'trial')} "
        f"for an even chance at {reached}."
    )
