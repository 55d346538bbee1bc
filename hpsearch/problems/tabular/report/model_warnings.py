"""Warnings about a table and the model that was found for it."""

from hpsearch._utils.text import format_count, format_list
from hpsearch.analysis.run_analysis import RunWarning
from hpsearch.data.facts import DataFacts
from hpsearch.metrics import Metric
from hpsearch.metrics.statistics import SIGNIFICANCE_LEVEL
from hpsearch.metrics.summaries import Score
from hpsearch.problems.tabular.records import Evaluation
from hpsearch.search.records import Run
from hpsearch.search.trial import Trial

NEGATIVE_R2_THRESHOLD = -0.25
MIN_RELATIVE_LEAD = 0.1  # of the gain over the trivial baseline
MAX_LOST_GAIN = 0.25  # of the winner's gain over the trivial baseline, lost on some new seed
MIN_RELATIVE_DROP = (
    0.05  # of the score; with a rare class, all of the gain in accuracy is a few rows
)


def check_data(data: DataFacts) -> list[RunWarning]:
    """The warnings that need no trained model."""
    consequences = {
        "training": "the model cannot predict",
        "test": "the test score says nothing about",
    }
    absent = [
        RunWarning(
            "missing_class",
            f"The {part} rows have no {format_list(classes)}, which {consequences[part]}. "
            "Gather more such rows, merge rare classes, or choose another --split.",
        )
        for part, classes in data.absent_classes.items()
        if classes
    ]
    leaks = [
        RunWarning(
            "leak",
            f'Column "{name}" predicts the target by itself. If it will not be known when you '
            "predict, the scores are too good: leave it out with --drop.",
        )
        for name in data.leaks
    ]
    return leaks + absent


def check_r2(scores: dict[str, Score]) -> list[RunWarning]:
    if "r2" not in scores or (r2 := scores["r2"].value) > NEGATIVE_R2_THRESHOLD:
        return []
    message = (
        f"The test R² is {r2:.3g}: the errors are {(1 - r2) ** 0.5:.2g} times as large as if the "
        "test rows' own mean were predicted for all of them. Those rows are probably unlike the "
        "training rows: look for a trend or a change over time, for new groups, or for a few "
        "extreme values. Do not use the model on such rows."
    )
    return [RunWarning("negative_r2", message)]


def check_baselines(evaluation: Evaluation, data: DataFacts, metric: Metric) -> list[RunWarning]:
    """The p-values are of the loss: a model can rank a rare class well and never predict it."""
    p_values, rows = evaluation.p_values, format_count(data.test_rows, "test row")
    if p_values["trivial"] > SIGNIFICANCE_LEVEL:
        message = (
            "The model does not clearly beat a guess that ignores the input "
            f"(p = {p_values['trivial']:.2f} on {rows}). "
            "Check the target, add informative columns, or gather more rows."
        )
        return [RunWarning("no_signal", message)]
    test, linear, trivial = evaluation.test, *map(evaluation.baselines.get, ("linear", "trivial"))
    if linear is None or trivial is None or p_values["linear"] <= SIGNIFICANCE_LEVEL:
        return []
    score_pair = f"{metric.label} {test:.3g} against {linear:.3g}"
    if metric.sign * (test - linear) > MIN_RELATIVE_LEAD * abs(test - trivial):
        message = (
            f"The model leads a linear one ({score_pair}), but {rows} are too few to tell "
            "whether that is chance. More rows would decide it."
        )
        return [RunWarning("too_few_rows", message)]
    if evaluation.candidates:  # the linear model was already a candidate for the ensemble
        return []
    verdict = (
        "does worse than"
        if p_values["linear"] >= 1 - SIGNIFICANCE_LEVEL
        else "does not clearly beat"
    )
    message = (
        f"The model {verdict} a linear one on the test rows ({score_pair}). "
        "With --ensemble, a new search can save the linear model, alone or in a mix."
    )
    return [RunWarning("linear_as_good", message)]


def check_seed_stability(run: Run, best: Trial) -> list[RunWarning]:
    scores, trivial = run.new_seeds.get(best.id), run.manifest.problem.trivial
    if not scores or trivial is None:
        return []
    sign, best_score = run.sign, best.result.score
    worst = sign * min(sign * score for score in scores)
    gain = sign * (best_score - trivial)
    if gain <= 0 or sign * (best_score - worst) <= max(
        MAX_LOST_GAIN * gain, MIN_RELATIVE_DROP * abs(best_score)
    ):
        return []
    message = (
        f"The winner is unstable: it won with {best_score:.3g}, and the same settings fell to "
        f"{worst:.3g} on a new seed. The saved model keeps its test score; if you train these "
        "settings again, use a lower lr or more --folds."
    )
    return [RunWarning("unstable_winner", message)]
