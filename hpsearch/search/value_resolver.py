"""The value that a trial gets for each parameter that it declares."""

import hashlib
import math
import random
from typing import Any

from hpsearch.search.space import (
    Dimension,
    Params,
    count_values,
    get_value_at,
    sample_value,
    snap_value,
)
from hpsearch.search.trial import TrialId


class ValueResolver:
    """Returns the proposed value if the declared dimension allows it, and otherwise samples one.

    The discrete values that it samples are the digits of the trial's number in a mixed radix, so
    that concurrent trials differ without communicating.
    """

    def __init__(self, seed: int, trial: TrialId, proposed: Params, is_centered: bool) -> None:
        self.proposed, self.is_centered = proposed, is_centered
        self.history = repr([seed, *trial.study])  # then a digest that covers the sampled values
        self.number = self.digits = trial.number

    def resolve_value(self, name: str, dimension: Dimension) -> Any:
        if name in self.proposed:
            try:
                return snap_value(dimension, self.proposed[name])
            except ValueError:
                pass  # this trial's range depends on another parameter
        if self.is_centered and not isinstance(dimension, tuple):
            return snap_value(dimension, min(dimension.from_unit(0.5), dimension.high))
        self._extend_history(name)
        size = count_values(dimension)
        if isinstance(dimension, tuple) or (size < math.inf and not dimension.log):
            value = get_value_at(dimension, self._take_digit(int(size)))
        else:
            value = sample_value(dimension, random.Random(f"{self.history}{self.number}"))
        self._extend_history(value)
        return value

    def _extend_history(self, entry: object) -> None:
        self.history = hashlib.sha256(ascii([self.history, entry]).encode()).hexdigest()

    def _take_digit(self, size: int) -> int:
        """The next digit, under a permutation that depends on the earlier values."""
        rng = random.Random(self.history)
        stride = rng.randrange(1, size + 1)
        while math.gcd(stride, size) > 1:
            stride += 1
        self.digits, digit = divmod(self.digits, size)
        return (rng.randrange(size) + stride * digit) % size
