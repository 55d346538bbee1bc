"""Dataset metadata for the summary and the report."""

from dataclasses import dataclass, field
from typing import Any

Label = str | int | float | bool


@dataclass(frozen=True, kw_only=True)
class DataFacts:
    """Stored with the run, so a new field needs a default."""

    source: str
    task: str
    target: str
    rows: int
    train_rows: int  # train_rows and validation_rows refer to the first fold
    validation_rows: int
    test_rows: int
    classes: list[Label]
    features: list[str]
    kinds: list[str]
    dropped: dict[str, str]  # column: reason
    inputs: int
    split: str
    folds: int
    fingerprint: str
    split_fingerprint: str
    leaks: list[str]
    absent_classes: dict[str, list[Label]]  # keyed by "training" and "test"
    notes: list[str]
    weight: str | None = None  # name of the weight column
    positive: Label | None = None  # the positive class, in binary classification
    # Under a time split, the first and last dates of the "training", "validation" and "test" rows.
    date_ranges: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # `DataOptions.to_json()`, for a refit
