"""Chooses the split strategy and assigns rows to the test set and the folds."""

from dataclasses import dataclass

import numpy as np

from hpsearch._utils import limits
from hpsearch._utils.text import format_count
from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.examples import Examples
from hpsearch.data.row_hashes import are_duplicates_expected
from hpsearch.exceptions import InputError

HOLDOUT_FRACTION = 0.2
DEFAULT_DIGITS_ROWS, MAX_DIGITS_ROWS = 500, 4000
# With more rows, a single split selects equally well at a fifth of the cost.
AUTO_FOLD_COUNT, AUTO_FOLD_ROW_LIMIT = 5, 100_000


class Splitter:
    """Queues the groups once, and takes partitions of whole groups from the front.

    With `by_time`, groups are numbered in time order and the latest come first. Otherwise the
    queue is shuffled, with each stratum spread evenly. Only `eligible_rows` are queued.
    """

    def __init__(
        self,
        groups: np.ndarray,
        strata: np.ndarray,
        by_time: bool,
        rng: np.random.Generator,
        eligible_rows: np.ndarray | slice = slice(None),
    ) -> None:
        self.by_time = by_time
        sizes = np.bincount(groups[eligible_rows], minlength=groups.max() + 1).astype(np.int32)
        queue = np.flatnonzero(sizes)[::-1].astype(np.int32)
        if not by_time:
            stratum = np.zeros(len(sizes), np.int16)
            stratum[groups] = strata[: len(groups)]
            queue = _interleave_strata(rng.permutation(queue), stratum, sizes, rng)
        ends = np.zeros(len(sizes), np.int32)
        ends[queue] = np.cumsum(sizes[queue], dtype=np.int32)
        self.ends = ends[groups]  # queue offset, in rows, at which each row's group ends
        self.starts = self.ends - sizes[groups]

    def split_front(self, rows: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the first `fraction` of the queue (at least one group) and the remaining rows."""
        position = self._get_positions(rows)
        front = (position < fraction) | (position == position.min())
        return rows[front], rows[~front]

    def create_folds(
        self, rows: np.ndarray, fold_count: int
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return `fold_count` pairs of training and validation rows."""
        if fold_count == 1:
            validation, train = self.split_front(rows, HOLDOUT_FRACTION)
            return [(train, validation)]
        # By time, validation blocks cover at most the later half, and each trains on earlier rows.
        fraction = min(HOLDOUT_FRACTION, 0.5 / fold_count) if self.by_time else 1 / fold_count
        block = (self._get_positions(rows) / fraction).astype(int)
        return [
            (rows[block > i if self.by_time else block != i], rows[block == i])
            for i in range(fold_count)
        ]

    def _get_positions(self, rows: np.ndarray) -> np.ndarray:
        """Return the midpoint of each row's group, as a fraction of the queue span of `rows`."""
        starts, ends = self.starts[rows], self.ends[rows]
        return ((starts + ends) / 2 - starts.min()) / (ends.max() - starts.min())


def _interleave_strata(
    queue: np.ndarray, stratum: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Interleave the strata, keeping the order within each."""
    strata = stratum[queue]
    members = np.split(queue[np.argsort(strata, kind="stable")], np.cumsum(np.bincount(strata)))
    rng.shuffle(members)  # so that ties do not favour the first class
    positions = [
        (np.cumsum(group_sizes) - group_sizes / 2) / max(1, group_sizes.sum())
        for group_sizes in map(sizes.take, members)
    ]
    return np.concatenate(members)[np.argsort(np.concatenate(positions), kind="stable")]


@dataclass(frozen=True)
class Split:
    """Row indices into `Examples`. `description` is part of the run's identity."""

    description: str
    by_time: bool
    searched: np.ndarray
    folds: list[tuple[np.ndarray, np.ndarray]]  # training and validation rows
    test: np.ndarray


def split_examples(examples: Examples, hashes: np.ndarray, options: DataOptions) -> Split:
    splitter, description = _choose_splitter(examples, hashes, options)
    if options.hold_out_test:
        searched, test = _hold_out_test_rows(examples, splitter, hashes, options)
    else:
        searched, test = _exclude_unseen_classes(examples), np.arange(0)
    fold_count = options.folds
    if isinstance(fold_count, str):
        fold_count = _choose_fold_count(examples, splitter, searched)
    folds = splitter.create_folds(searched, fold_count) if len(searched) else []
    if _can_separate_duplicates(examples, hashes):
        folds = [
            (train[~np.isin(hashes[train], hashes[validation])], validation)
            for train, validation in folds
        ]
    parts = [part for fold in folds for part in fold] + ([test] if options.hold_out_test else [])
    if not folds or min(map(len, parts)) < 2:
        target = f"{fold_count} folds" if fold_count > 1 else "training, validation and test sets"
        raise InputError(
            f"{examples.source} has too few distinct rows, dates or groups to split "
            f"into {target} ({description})."
        )
    return Split(description, splitter.by_time, searched, folds, test)


def _choose_fold_count(examples: Examples, splitter: Splitter, searched: np.ndarray) -> int:
    """A time split gets one fold, because networks from earlier folds would be out of date."""
    has_images = any(feature.pixels for feature in examples.schema.features)
    if splitter.by_time or not 0 < len(searched) < AUTO_FOLD_ROW_LIMIT // (10 if has_images else 1):
        return 1
    parts = [part for fold in splitter.create_folds(searched, AUTO_FOLD_COUNT) for part in fold]
    # With few groups, the folds can be very unequal in size.
    balanced = min(map(len, parts)) >= max(2, len(searched) / AUTO_FOLD_COUNT / 2)
    return AUTO_FOLD_COUNT if balanced else 1


def rank_by_time(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Return each row's 0-based rank in time. Rows with equal times share a rank."""
    if examples.time_column is None or np.isnan(examples.time_column.times[rows]).all():
        return np.arange(len(rows))
    times = examples.time_column.times[rows]
    valid = np.flatnonzero(~np.isnan(times))
    previous_valid = np.searchsorted(valid, np.arange(len(rows)), "right").clip(1) - 1
    return np.unique(times[valid[previous_valid]], return_inverse=True)[1]


def _choose_splitter(
    examples: Examples, hashes: np.ndarray, options: DataOptions
) -> tuple[Splitter, str]:
    """Return the splitter and a short description of it."""
    row_count = examples.data_row_count
    y = examples.target.y[:row_count]
    rng = np.random.default_rng([options.seed, *b"split"])
    if examples.group is not None:
        groups, eligible_rows = examples.group.codes[:row_count], _exclude_test_groups(examples)
        return Splitter(
            groups, np.zeros(row_count, int), False, rng, eligible_rows
        ), f"by {options.split}"
    if examples.time_column:
        splitter = Splitter(rank_by_time(examples, np.arange(row_count)), y, True, rng)
        return (
            splitter,
            f'by time: the latest rows of "{examples.time_column.feature.name}" are held out',
        )

    distinct, groups = np.unique(hashes[:row_count], return_inverse=True)
    if len(distinct) < row_count and _expects_duplicates(examples, len(distinct)):
        groups = np.arange(row_count)
        examples.notes.append(
            "Duplicate rows are split independently, because the columns have few combinations."
        )
    elif len(distinct) < row_count:
        duplicates = format_count(row_count - len(distinct), "duplicate row")
        examples.notes.append(f"Kept {duplicates} in the same partition as the original.")
    if options.split == "time":
        first_rows = np.unique(groups, return_index=True)[1]
        return Splitter(first_rows[groups], y, True, rng), "by time: the last rows are held out"
    if not examples.target.classes:
        y = np.searchsorted(np.quantile(y, [0.2, 0.4, 0.6, 0.8]), y)
    return Splitter(groups, y, False, rng), "at random, stratified"


def _exclude_test_groups(examples: Examples) -> np.ndarray:
    """Return the data rows whose group does not occur in the test file."""
    row_count = examples.data_row_count
    if examples.group is None:
        return np.arange(row_count)
    codes = examples.group.codes
    rows = np.flatnonzero(~np.isin(codes[:row_count], codes[row_count:]))
    if len(rows) < limits.MIN_ROWS:
        raise InputError(
            f"Nearly every row of {examples.source} is in a group that is also in the test set. "
            "Test on other groups, or choose another --split."
        )
    return rows


def _can_separate_duplicates(examples: Examples, hashes: np.ndarray) -> bool:
    """Return True if a non-input column determines the split and some rows are otherwise equal."""
    time_column, row_count = examples.time_column, examples.data_row_count
    if examples.group is None and (
        time_column is None or time_column.feature in examples.schema.features
    ):
        return False
    distinct = len(np.unique(hashes[:row_count]))
    return distinct < row_count and not _expects_duplicates(examples, distinct)


def _expects_duplicates(examples: Examples, distinct_row_count: int) -> bool:
    data_values = [column[: examples.data_row_count] for column in examples.values]
    return are_duplicates_expected(data_values, distinct_row_count)


def _exclude_unseen_classes(examples: Examples) -> np.ndarray:
    """Return all rows except those whose class occurs only in the test file."""
    y, classes = examples.target.y, len(examples.target.classes)
    rows = np.flatnonzero(y < classes) if classes else np.arange(len(y))
    if len(rows) < len(y):
        excluded = format_count(len(y) - len(rows), "row")
        examples.notes.append(f"Excluded {excluded} whose class occurs only in the test file.")
    return rows


def _hold_out_test_rows(
    examples: Examples, splitter: Splitter, hashes: np.ndarray, options: DataOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Return the search rows and the test rows."""
    row_count = examples.data_row_count
    rows, test = _exclude_test_groups(examples), np.arange(row_count, len(hashes))
    if len(rows) < row_count:
        excluded = format_count(row_count - len(rows), "row")
        examples.notes.append(f"Excluded for being in a group of the test set: {excluded}.")
    if len(test):
        is_duplicate = np.isin(hashes[rows], hashes[test])
        if is_duplicate.any() and not are_duplicates_expected(
            examples.values, len(np.unique(hashes))
        ):
            rows = _exclude_test_duplicates(is_duplicate, rows, examples)
    elif options.data is None:
        return splitter.split_front(
            rows, min(options.rows or DEFAULT_DIGITS_ROWS, MAX_DIGITS_ROWS) / row_count
        )
    else:
        test, rows = splitter.split_front(rows, HOLDOUT_FRACTION)
        if _can_separate_duplicates(examples, hashes):
            rows = _exclude_test_duplicates(np.isin(hashes[rows], hashes[test]), rows, examples)
    if options.rows and options.rows < len(rows):
        rows, _ = splitter.split_front(rows, options.rows / len(rows))
    return rows, test


def _exclude_test_duplicates(
    is_duplicate: np.ndarray, rows: np.ndarray, examples: Examples
) -> np.ndarray:
    """Return `rows` without those that duplicate a test row."""
    if not is_duplicate.any():
        return rows
    if np.count_nonzero(~is_duplicate) < limits.MIN_ROWS:
        raise InputError(f"Nearly every row of {examples.source} is also in the test set.")
    examples.notes.append(
        f"Excluded as duplicates of test rows: {format_count(is_duplicate.sum(), 'row')}."
    )
    return rows[~is_duplicate]
