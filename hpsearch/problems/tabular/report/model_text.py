"""Sentences about a table and its model. A function returns "" if it does not apply."""

from dataclasses import dataclass

from hpsearch._utils.text import format_count, format_list
from hpsearch.data.facts import DataFacts
from hpsearch.metrics import ALL_METRICS, Metric
from hpsearch.metrics.statistics import SIGNIFICANCE_LEVEL
from hpsearch.metrics.summaries import Score
from hpsearch.problems.tabular.records import INTERVAL_LEVEL, Evaluation
from hpsearch.reporting.formats import format_score
from hpsearch.search.trial import Trial

MAX_NAMED_COLUMNS = 5


def describe_data(data: DataFacts, *, list_all: bool = False) -> list[str]:
    max_count = max(len(data.features), len(data.dropped), len(data.classes)) if list_all else 20
    task = f'Task: {data.task} of "{data.target}"'
    if data.classes:
        task += (
            f", {len(data.classes)} classes "
            f"({format_list(data.classes, max_count if list_all else 10)})"
        )
    if data.positive is not None:
        task += f', of which "{data.positive}" is the positive one'
    columns = [
        name if kind == "number" else f"{name} ({kind})"
        for name, kind in zip(data.features, data.kinds)
    ]
    weighted = f', weighted by "{data.weight}"' if data.weight else ""
    lines = [
        f"Data: {data.source}, {data.rows:,} rows{weighted}",
        task,
        f"Using {format_count(len(columns), 'column')}: {format_list(columns, max_count)}",
    ]
    if data.dropped:
        dropped = [f"{name} ({reason})" for name, reason in data.dropped.items()]
        lines.append(f"Dropped: {format_list(dropped, max_count)}")
    folds = f" in each of {data.folds} folds" if data.folds > 1 else ""
    lines.append(
        f"Split {data.split}. {data.train_rows:,} training and "
        f"{data.validation_rows:,} validation rows{folds}, {data.test_rows:,} test rows"
    )
    return [*lines, *filter(None, [_describe_dates(data)]), *data.notes]


def _describe_dates(data: DataFacts) -> str:
    parts = [f"{part} rows from {ends[0]} to {ends[-1]}" for part, ends in data.date_ranges.items()]
    return f"Dates: {'; '.join(parts)}." if parts else ""


@dataclass(frozen=True)
class ModelText:
    data: DataFacts
    metric: Metric
    evaluation: Evaluation | None
    best: Trial | None
    study_count: int

    @property
    def scores(self) -> dict[str, Score]:
        """The test scores by metric name, the optimized metric first."""
        return self.evaluation.scores if self.evaluation else {}

    def describe_test_scores(self) -> str:
        """The main result. For classification it includes accuracy, whatever the metric."""
        if not (scores := self.scores):
            return "The model has not been scored on the test rows yet."
        parts = []
        for name in dict.fromkeys(["accuracy", *list(scores)[:1]]):
            if score := scores.get(name):
                low, high = map(format_score, score.interval)
                label = ALL_METRICS[name].label
                parts.append(f"{label} {format_score(score.value)} (95% interval {low} to {high})")
        rows = format_count(self.data.test_rows, "row")
        return f"Test {' and '.join(parts)}, on {rows} that the search never saw."

    def describe_baselines(self) -> str:
        if not (evaluation := self.evaluation):
            return ""
        trivial, linear = (evaluation.baselines[name] for name in ("trivial", "linear"))
        label, text = self.metric.label, "A guess that ignores the input has "
        if (
            evaluation.trivial_accuracy is not None
            and self.metric.label != ALL_METRICS["accuracy"].label
        ):
            text += f"accuracy {format_score(evaluation.trivial_accuracy)} and "
        text += f"{label} {format_score(trivial)}"
        if linear is None:
            return f"{text}."
        text += f", and a linear model has {label} {format_score(linear)}"
        beats_linear = self.metric.sign * (evaluation.test - linear) > 0
        if beats_linear and evaluation.p_values["linear"] > SIGNIFICANCE_LEVEL:
            text += "; there are too few rows to tell whether ours is really better than that"
        return f"{text}."

    def describe_other_scores(self) -> str:
        rest = [
            (name, score) for name, score in list(self.scores.items())[1:] if name != "accuracy"
        ]
        parts = [f"{ALL_METRICS[name].label} {format_score(score.value)}" for name, score in rest]
        return f"Also on the test rows: {', '.join(parts)}." if parts else ""

    def describe_coverage(self) -> str:
        if not self.evaluation or (share := self.evaluation.interval_coverage) is None:
            return ""
        return f"Its {INTERVAL_LEVEL:.0%} prediction intervals hold {share:.0%} of the test rows."

    def describe_test_rows(self) -> str:
        data = self.data
        weighted = f' Every score is weighted by "{data.weight}".' if data.weight else ""
        return (
            f"{format_count(data.test_rows, 'row')}, split "
            f"{data.split}. {_describe_dates(data)}{weighted}"
        )

    def describe_decision(self) -> str:
        if not (evaluation := self.evaluation):
            return ""
        chosen = f"for the best out-of-fold {self.metric.label}"
        if (threshold := evaluation.decision.threshold) is not None:
            label = self.data.positive
            return f'It predicts "{label}" from a probability of {threshold:.3g} up, {chosen}.'
        if evaluation.decision.class_factors:
            return "It divides each probability by its class's share before it decides."
        return ""

    def describe_ensemble(self) -> str:
        """Compare the saved model with the best single trial."""
        evaluation, best = self.evaluation, self.best
        if not (evaluation and evaluation.candidates and best):
            return ""
        members = [member.trial for member in evaluation.members]
        if members == [best.id]:
            return (
                "The saved model is the best trial alone, since no ensemble did better out of fold."
            )
        trials = format_count(sum(member is not None for member in members), "trial")
        composition = f"an ensemble of {trials}" + (
            " and the linear model" if None in members else ""
        )
        if len(members) == 1:
            composition = f"{members[0] or 'the linear model'}, which no ensemble beat"
        return (
            f"The saved model is {composition}. Its test {self.metric.label} is "
            f"{format_score(evaluation.test)}, against {format_score(evaluation.single_test)} "
            "for the best single trial. Out of fold the two have "
            f"{format_score(evaluation.out_of_fold)} and {format_score(best.result.score)}, "
            "which is optimistic, since those rows chose them."
        )

    def describe_members(self) -> str:
        parts = []
        for member in self.evaluation.members if self.evaluation else []:
            name = "the linear model"
            if trial := member.trial:
                name = f"({trial})" if self.study_count > 1 else f"trial {trial.number}"
            parts.append(f"{member.weight:.0%} {name}")
        return ", ".join(parts)

    def describe_important_columns(self) -> str:
        importance = self.evaluation.importance if self.evaluation else {}
        if len(importance) < 2 or (largest := max(importance.values())) <= 0:
            return ""
        names = [name for name, increase in importance.items() if increase >= largest / 20]
        return f"The columns that matter most: {', '.join(names[:MAX_NAMED_COLUMNS])}."

    def get_label(self, metric_name: str) -> str:
        return ALL_METRICS[metric_name].label

    def list_data_lines(self) -> list[str]:
        return describe_data(self.data, list_all=True)
