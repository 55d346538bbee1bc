"""Arithmetic on scores near the largest float, which objectives return as a penalty."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_MAGNITUDE = 1e150  # squares and sums of values up to this are finite


def apply_scaled(statistic: Callable[[np.ndarray], Any], values: ArrayLike) -> np.ndarray:
    """`statistic(values)` without overflow, where `statistic(c * x) == c * statistic(x)`."""
    array = np.asarray(values, float)
    if not (np.abs(array) > MAX_MAGNITUDE).any():
        return np.asarray(statistic(array))
    scale = 2.0**520  # a power of two, so that scaling does not round
    limit = sys.float_info.max / scale
    return np.asarray(np.clip(statistic(array / scale), -limit, limit) * scale)


def subtract_saturating(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.clip(left - right, -sys.float_info.max, sys.float_info.max)
