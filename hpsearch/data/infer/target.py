"""Selects and parses the target column, and infers classification or regression."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from hpsearch._utils import limits
from hpsearch._utils.text import format_list, format_suggestion
from hpsearch.data.data_options import DataOptions
from hpsearch.data.facts import Label
from hpsearch.data.infer.feature import (
    Feature,
    create_text_column,
    describe_column,
    find_units,
    parse_feature,
    parse_texts,
)
from hpsearch.data.infer.missing_values import fit_feature
from hpsearch.data.infer.row_filters import check_target_sentinels
from hpsearch.data.infer.type_inference import MAX_LEVELS, sample_inference_rows
from hpsearch.data.read.cell_parsing import (
    format_exact_number,
    normalize_text,
    parse_number,
    to_label_key,
)
from hpsearch.data.read.columns import Labels, Values
from hpsearch.data.read.table import Table
from hpsearch.exceptions import InputError
from hpsearch.metrics import METRICS

MAX_INTEGER_CLASSES = 20


@dataclass(frozen=True)
class Target:
    task: str
    y: np.ndarray  # class indices, or values in the original units
    classes: list[Label]  # from the data only; a test file adds none
    keys: list[str] = field(default_factory=list)  # the classes' keys, as in `Labels`
    unseen: list[Label] = field(default_factory=list)  # labels that only the test file has

    def append_test_rows(self, values: Values, source: str) -> Target:
        """Append test targets. A label that is not in the data gets the index `len(classes)`."""
        if not isinstance(values, Labels):
            return replace(self, y=np.concatenate([self.y, values]))
        indices = {key: index for index, key in enumerate(self.keys)}
        y = np.array([indices.get(key, len(indices)) for key in values.keys])[values.codes]
        is_unseen = y == len(indices)
        unseen = [values.spellings[code] for code in np.unique(values.codes[is_unseen])]
        if is_unseen.mean() > 0.5:
            raise InputError(
                f"Most rows of {source} have a class that is not "
                f"in the data ({format_list(unseen)}); "
                f"the data has {format_list(self.classes)}. Use the same labels in both."
            )
        labels = (
            unseen if isinstance(self.classes[0], str) else _convert_labels(unseen, numeric=True)
        )
        return replace(self, y=np.concatenate([self.y, y]), unseen=list(labels))

    def get_positive_index(self, label: str | None, rows: np.ndarray) -> int | None:
        """Return the index of `label` in a binary target; by default the rarer class in `rows`."""
        if len(self.classes) != 2:
            if label is None:
                return None
            found = f"has {len(self.classes)}" if self.classes else "is continuous"
            raise InputError(f"--positive needs a target with two classes, and this one {found}.")
        if label is None:
            first, second = np.bincount(self.y[rows], minlength=2)
            return 0 if first < second else 1
        for key in (normalize_text(label), to_label_key(label)):
            if key in self.keys:
                return self.keys.index(key)
        hint = format_suggestion(label, map(str, self.classes))
        raise InputError(f'The --positive class "{label}" is not in these rows{hint}')


def create_target(values: Values, subject: str, *, numeric: bool) -> Target:
    """`values` must have no missing value. `subject` identifies the column in error messages."""
    if not isinstance(values, Labels):
        if values.min() == values.max():
            raise InputError(
                f"{subject} is {values[0]:g} in every row; there is nothing to predict."
            )
        return Target("regression", values, [])
    present = np.flatnonzero(values.count_rows())
    names = [values.spellings[code] for code in present]
    if len(names) == 1:
        raise InputError(
            f'{subject} has only one class, "{names[0]}"; there is nothing to predict.'
        )
    remedy = "choose another --target, or --task regression if it is continuous"
    limits.check_limit(limits.MAX_CLASSES, len(names), "classes", subject, remedy)
    if len(names) > len(values) / 2:
        raise InputError(f"{subject} has {len(names)} classes in {len(values)} rows; {remedy}.")
    labels = _convert_labels(names, numeric)
    ordered = list(range(len(labels)))  # text labels keep the order of their keys
    if not isinstance(labels[0], str):
        ordered.sort(key=labels.__getitem__)
    class_by_code = np.zeros(len(values.keys), np.intp)
    class_by_code[present[ordered]] = np.arange(len(ordered))
    keys = [values.keys[code] for code in present[ordered]]
    return Target("classification", class_by_code[values.codes], [labels[i] for i in ordered], keys)


def _convert_labels(names: list[str], numeric: bool) -> list[Label]:
    """Convert labels to numbers or booleans if lossless; "007" and "1.10" remain text."""
    if sorted(names) == ["False", "True"]:
        return [name == "True" for name in names]
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?", name) for name in names):
        return [int(parse_number(name, "," if "," in name else ".")) for name in names]
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", name) for name in names):
        numbers = [float(name) for name in names]
        round_trips = all(
            name in (str(n), format_exact_number(n)) for name, n in zip(names, numbers)
        )
        if len(set(numbers)) == len(names) and (numeric or round_trips):
            return list(numbers)
    return list(names)


@dataclass(frozen=True)
class TargetParser:
    """A target may be parsed twice: as numbers for validation, then as class labels."""

    feature: Feature
    as_labels: Feature | None = None  # set if the classes are numbers

    def parse(self, table: Table, decimal: str, options: DataOptions) -> Values:
        """Parse the target column of a test table."""
        values, _ = parse_feature(self.feature, table, decimal, options.to_read_options())
        if not isinstance(values, Labels):
            check_target_sentinels(values, self.feature, table, options, is_test=True)
        if self.as_labels:
            labels, _ = parse_feature(self.as_labels, table, decimal, options.to_read_options())
            return _drop_unparsed_labels(labels, self.feature)
        return values


def get_target_name(table: Table, options: DataOptions) -> str:
    if options.target:
        return table.resolve_column(options.target)
    names = list(table.columns)
    if table.source.endswith(".npz") and "y" not in names:
        raise InputError(
            f'{table.source} has no array "y"; save it with savez(path, x=..., y=...).'
        )
    # Skip unnamed last columns that come from a trailing separator or a comment beside the table.
    rows = table.sample_rows(200)
    while len(names) > 1 and names[-1].isdecimal():
        labels = table.columns[names[-1]].take(rows).to_labels()
        if np.count_nonzero(labels.codes) > 0.1 * len(rows):
            break
        names.pop()
    return names[-1]


def read_target(
    candidate: Feature, table: Table, decimal: str, options: DataOptions
) -> tuple[Values, TargetParser]:
    """Return labels for classification or numbers for regression, and the fitted parser."""
    subject = describe_column(candidate.name, table)
    if candidate.date_unit:
        candidate = Feature(candidate.name, "number")
    if candidate.kind in ("date", "pixels"):
        raise InputError(
            f"{subject} contains {candidate.kind.rstrip('s')}s; choose another --target."
        )
    task = options.task or (METRICS[options.metric].task if options.metric else None)
    column = table.columns[candidate.name]
    cells = [cell for cell in column.get_texts(sample_inference_rows(table)) if cell]
    units = find_units(cells)
    if len(units) > 1 and len(set(cells)) > MAX_LEVELS and task != "classification":
        raise InputError(
            f"{subject} mixes units ({format_list(units)}); convert it to one of them."
        )
    if task == "regression" and candidate.kind != "number":
        candidate = replace(candidate, kind="number")
        parsable_count = np.count_nonzero(~np.isnan(create_text_column(cells).to_numbers(decimal)))
        if parsable_count <= 0.9 * len(cells):
            raise InputError(f"{subject} contains text, but --task regression needs numbers.")

    values, feature = fit_feature(candidate, table, decimal, options)
    if isinstance(values, Labels):
        return values, TargetParser(feature)
    check_target_sentinels(values, feature, table, options)
    if candidate.name in map(table.resolve_column, options.categorical):
        task = task or "classification"
    if (task or _infer_task(values, table)) == "regression":
        return values, TargetParser(feature)
    labels, as_labels = fit_feature(Feature(candidate.name, "category"), table, decimal, options)
    return _drop_unparsed_labels(labels, feature), TargetParser(feature, as_labels)


def _infer_task(numbers: np.ndarray, table: Table) -> str:
    has_images = any(column.kind == "pixels" for column in table.columns.values())
    max_classes = limits.MAX_CLASSES if has_images else MAX_INTEGER_CLASSES
    if len(np.unique(numbers[:5000])) > max_classes + 1:  # avoids sorting a long column
        return "regression"
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    few_integers = len(distinct) <= min(max_classes, len(numbers) / 3) and (distinct % 1 == 0).all()
    return "classification" if few_integers or len(distinct) <= 2 else "regression"


def _drop_unparsed_labels(labels: Values, as_numbers: Feature) -> Labels:
    """In a numeric column, treat rare text as a missing value instead of a class."""
    assert isinstance(labels, Labels)
    numbers = parse_texts(labels.spellings, as_numbers)
    rare = labels.count_rows() <= max(2, len(labels) // 100)
    missing = (np.isnan(numbers) & rare) | np.isin(numbers, as_numbers.missing_values)
    keys = {key for key, is_missing in zip(labels.keys, missing) if is_missing}
    return labels.mask_keys(keys - set(as_numbers.literal_keys))
