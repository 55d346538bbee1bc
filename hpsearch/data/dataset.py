"""Builds the encoded folds, the test set and their metadata from `DataOptions`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpsearch._utils import limits
from hpsearch.data.data_options import DataOptions
from hpsearch.data.encoding import Encoding
from hpsearch.data.facts import DataFacts, Label
from hpsearch.data.infer.examples import Examples, load_examples
from hpsearch.data.infer.schema import Schema
from hpsearch.data.infer.target import Target
from hpsearch.data.read.columns import Labels, Values
from hpsearch.data.row_hashes import compute_fingerprint, hash_rows
from hpsearch.data.splitting import Split, rank_by_time, split_examples
from hpsearch.data.training_statistics import TrainingStatistics
from hpsearch.exceptions import InputError
from hpsearch.nn.folds import Folds
from hpsearch.nn.losses import AbsoluteError, get_default_loss

DIGITS_PATH = Path(__file__).parent / "digits" / "mnist5k.npz"
DIGITS_NAME = "the bundled MNIST digits"
# Accuracy on a few hundred rows is mostly ties and noise, so it is the default only for the digits.
DEFAULT_METRICS = {"classification": "log_loss", "regression": "r2"}
LEAKAGE_SAMPLE_ROWS = 3000


@dataclass(frozen=True)
class Dataset:
    folds: Folds
    encoding: Encoding
    schema: Schema
    classes: list[Label]
    metric: str
    test_values: list[Values]
    test_y: np.ndarray  # `len(classes)` marks a label that only the test file has
    facts: DataFacts
    test_lines: np.ndarray  # each test row's 1-based line number in its source
    test_groups: np.ndarray | None  # 0-based group indices, for a group split
    test_order: np.ndarray | None  # 0-based time ranks, for a time split
    test_weights: np.ndarray | None  # unnormalized --weight values
    positive: int | None  # index of the positive class, in binary classification
    training_statistics: TrainingStatistics


def load_dataset(options: DataOptions, base_schema: Schema | None = None) -> Dataset:
    """Load, split and encode the data. `base_schema` reuses the columns of an earlier model."""
    bundled = options.data is None
    examples = load_examples(
        replace(options, data=DIGITS_PATH) if bundled else options, base_schema
    )
    target, features = examples.target, examples.schema.features
    hashes = hash_rows([*examples.values, target.y.astype(float)])
    split = split_examples(examples, hashes, options)
    pairs, test, weights = split.folds, split.test, examples.weights
    _check_nonzero_weights(examples, split)
    # The earlier model's positive class does not apply once there are more than two classes.
    ignore_positive = base_schema and len(target.classes) > 2
    positive = target.get_positive_index(
        None if ignore_positive else options.positive, split.searched
    )

    metric = options.metric or ("accuracy" if bundled else DEFAULT_METRICS[target.task])
    if metric == "rmsle" and target.y.min() < 0:
        raise InputError(
            f'rmsle needs targets of 0 or more, and "{examples.schema.target}" has a minimum of '
            f"{target.y.min():g}; choose another --metric."
        )

    encoding = Encoding.fit(features, examples.values, split.searched)
    width = encoding.width
    limits.check_limit(limits.MAX_COLUMNS, width, "inputs", examples.source, "--drop some columns")
    cell_count = width * len(split.searched)
    limits.check_limit(
        limits.MAX_ENCODED_CELLS, cell_count, "values once encoded", examples.source, "lower --rows"
    )
    facts = DataFacts(
        source=DIGITS_NAME if bundled else examples.source,
        task=target.task,
        target=examples.schema.target,
        rows=len(target.y),
        train_rows=len(pairs[0][0]),
        validation_rows=len(pairs[0][1]),
        test_rows=len(test),
        classes=target.classes,
        features=[feature.name for feature in features],
        kinds=[feature.kind for feature in features],
        dropped=examples.dropped,
        inputs=width,
        split=split.description,
        folds=len(pairs),
        fingerprint=compute_fingerprint(
            hashes if weights is None else np.r_[hashes, hash_rows([weights])]
        ),
        split_fingerprint=compute_fingerprint(
            np.concatenate([test, *(validation for _, validation in pairs)])
        ),
        leaks=_find_leaks(examples, split),
        absent_classes=_find_absent_classes(target, split),
        notes=examples.notes,
        weight=examples.weight_column,
        positive=None if positive is None else target.classes[positive],
        date_ranges=_get_date_ranges(examples, split),
        options=options.to_json(),
    )
    group = examples.group
    return Dataset(
        _build_folds(examples, encoding, split, metric),
        encoding,
        examples.schema,
        target.classes,
        metric,
        [column[test] for column in examples.values],
        target.y[test],
        facts,
        test_lines=examples.lines[test],
        test_groups=None if group is None else np.unique(group.codes[test], return_inverse=True)[1],
        test_order=rank_by_time(examples, test) if split.by_time else None,
        test_weights=None if weights is None else weights[test],
        positive=positive,
        training_statistics=TrainingStatistics.from_columns(
            features, examples.values, split.searched
        ),
    )


def _check_nonzero_weights(examples: Examples, split: Split) -> None:
    if examples.weights is None:
        return
    parts = [("test", split.test)] if len(split.test) else []
    for train, validation in split.folds:
        parts += [("training", train), ("validation", validation)]
    for part, rows in parts:
        if not examples.weights[rows].any():
            raise InputError(
                f'The --weight column "{examples.weight_column}" is 0 in every {part} row.'
            )


def _find_leaks(examples: Examples, split: Split) -> list[str]:
    """List the features that leak the target.

    Under a time split, a correlation with the date is a trend, which the test set scores fairly.
    """
    time_column, is_classification = examples.time_column, bool(examples.target.classes)
    return [
        feature.name
        for feature, column in zip(examples.schema.features, examples.values)
        if not (
            time_column
            and (
                feature == time_column.feature or (feature.kind == "date" and not is_classification)
            )
        )
        and _detect_target_leakage(
            column, examples.target.y, split.searched, is_classification=is_classification
        )
    ]


def _find_absent_classes(target: Target, split: Split) -> dict[str, list[Label]]:
    if not target.classes:
        return {}

    def list_absent(rows: np.ndarray) -> list[Label]:
        return [target.classes[i] for i in np.setdiff1d(range(len(target.classes)), target.y[rows])]

    training = np.concatenate([train for train, _ in split.folds])
    return {"training": list_absent(training) + target.unseen, "test": list_absent(split.test)}


def _get_date_ranges(examples: Examples, split: Split) -> dict[str, list[str]]:
    if examples.time_column is None:
        return {}
    training, validation = map(np.concatenate, zip(*split.folds))
    parts = {"training": training, "validation": validation, "test": split.test}
    ranges = {part: examples.time_column.format_range(rows) for part, rows in parts.items()}
    return {part: date_range for part, date_range in ranges.items() if date_range}


def _build_folds(examples: Examples, encoding: Encoding, split: Split, metric: str) -> Folds:
    """Encode the folds. The metric mae selects absolute error loss, and rmsle a log target."""
    first_train = split.folds[0][0]  # `GramDense` requires these rows to come first
    rows = np.concatenate([first_train, np.setdiff1d(split.searched, first_train, True)])
    new_index = np.empty(rows.max() + 1, np.intp)
    new_index[rows] = np.arange(len(rows))
    outputs, weights = len(examples.target.classes) or 1, examples.weights
    y, log_target = examples.target.y[rows], metric == "rmsle"
    return Folds(
        x=encoding.encode(examples.values, rows),
        y=np.log1p(y) if log_target else y,
        train=[new_index[train] for train, _ in split.folds],
        validation=[new_index[validation] for _, validation in split.folds],
        outputs=outputs,
        layout=encoding.layout,
        loss=AbsoluteError() if metric == "mae" else get_default_loss(outputs),
        log_target=log_target,
        weights=None if weights is None else weights[rows] / weights[rows].mean(),
    )


def _detect_target_leakage(
    column: Values, y: np.ndarray, rows: np.ndarray, *, is_classification: bool
) -> bool:
    """Return True if rows that are adjacent when sorted by `column` share their target value."""
    rows = np.random.default_rng(0).choice(rows, min(len(rows), LEAKAGE_SAMPLE_ROWS), replace=False)
    values = column.codes[rows] if isinstance(column, Labels) else column[rows]
    if values.ndim > 1:
        return False
    y = y[rows][np.argsort(values, kind="stable")]
    if not is_classification:
        return bool(np.mean(np.diff(y) ** 2) / 2 < 0.02 * y.var())
    class_fractions = np.bincount(y) / len(y)
    expected_changes = (1 - class_fractions @ class_fractions) * len(y)
    min_changes = np.count_nonzero(class_fractions) - 1
    changes = np.count_nonzero(np.diff(y))
    return bool(
        expected_changes > 4 * min_changes and changes - min_changes < 0.03 * expected_changes
    )
