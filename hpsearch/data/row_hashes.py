"""Hashes of parsed rows and datasets, independent of how the file formats its values."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from hpsearch.data.read.columns import Labels, Values


def hash_rows(columns: Sequence[Values]) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= _to_uint64(column)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _to_uint64(column: Values) -> np.ndarray:
    if isinstance(column, Labels):
        return _hash_items([key.encode() for key in column.keys])[column.codes]
    if column.ndim > 1:
        return _hash_items(np.ascontiguousarray(column))
    numbers = column + 0.0  # turns −0 into 0
    numbers[np.isnan(numbers)] = np.inf  # NaN has many bit patterns
    return numbers.view(np.uint64)


def _hash_items(items: Sequence[bytes] | np.ndarray) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(item).digest()[:8] for item in items), np.uint64)


def compute_fingerprint(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]


def are_duplicates_expected(features: Sequence[Values], distinct_row_count: int) -> bool:
    """Return True if the features have so few combinations that independent rows must coincide.

    Keeping such duplicates in one partition would test on unseen combinations only.
    """
    if distinct_row_count > len(features[0]) / 2:
        return False
    level_counts = (len(np.unique(_to_uint64(column))) for column in features)
    return math.prod(level_counts) <= 2 * distinct_row_count
