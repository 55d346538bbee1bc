"""The records that a run on a table stores in addition to the generic ones."""

from dataclasses import dataclass, field

import msgspec

from hpsearch.data.facts import DataFacts
from hpsearch.metrics.decision import Decision
from hpsearch.metrics.statistics import Interval
from hpsearch.metrics.summaries import CalibrationBin, PrecisionRecall, Score
from hpsearch.search.records import Run
from hpsearch.search.trial import TrialId

INTERVAL_LEVEL = 0.9  # of the prediction intervals that are checked on the test rows


@dataclass(frozen=True)
class TableFacts:
    metric: str
    data: DataFacts
    output_directory: str | None = None  # absolute, at the latest search; used to detect a move

    @classmethod
    def from_run(cls, run: Run) -> TableFacts:
        return msgspec.convert(run.manifest.problem.facts, cls)


@dataclass(frozen=True)
class MemberWeight:
    """A member of the saved model."""

    trial: TrialId | None  # None for the linear model
    weight: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The saved model's results on the test rows. The report needs no other test data."""

    trial: TrialId  # the best trial when the model was saved
    model: str  # the checksum of its file
    test: float
    test_interval: Interval
    baselines: dict[str, float | None]  # "trivial" and "linear"
    p_values: dict[str, float]  # null hypothesis: the loss is no lower than the baseline's
    confusion: list[tuple[int, int, int]] = field(default_factory=list)  # true, predicted, rows
    residuals: tuple[list[float], list[float]] | None = None  # predicted, actual
    scores: dict[str, Score] = field(default_factory=dict)  # all metrics for the task
    members: list[MemberWeight] = field(default_factory=list)  # by descending weight
    candidates: list[TrialId] = field(default_factory=list)  # empty without an ensemble
    out_of_fold: float | None = None  # optimistic: these rows selected the members
    single_test: float | None = None  # of the best trial alone
    trivial_accuracy: float | None = None  # of always predicting the majority class
    interval_coverage: float | None = None  # the fraction of test rows within their interval
    decision: Decision = field(default_factory=Decision)
    precision_recall: PrecisionRecall | None = None  # binary classification only
    calibration: list[CalibrationBin] = field(default_factory=list)
    # Permutation importance by column, in descending order
    importance: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_run(cls, run: Run) -> Evaluation | None:
        return msgspec.convert(run.evaluation, cls) if run.evaluation else None
