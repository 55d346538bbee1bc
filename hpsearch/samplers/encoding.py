"""A define-by-run search space as points of the unit cube, and as features for a kernel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

BASIS_CENTERS = np.linspace(0, 1, 5)
BASIS_WIDTH = 0.2
CHOICE_DISTANCE = 0.8  # between two choices, where a whole range has length 1


class Axis:
    """One parameter on [0, 1]. Each discrete value is the center of its cell."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.is_categorical = isinstance(distribution, CategoricalDistribution)
        if self.is_categorical:
            self.low, self.high, self.step, self.log = 0, len(distribution.choices) - 1, 1, False
        else:
            self.low, self.high = distribution.low, distribution.high
            self.step, self.log = distribution.step or 0, distribution.log
        ends = np.array([self.low - self.step / 2, self.high + self.step / 2])
        self.start, self.stop = np.log(ends) if self.log else ends

    def encode(self, value: Any) -> float:
        """NaN for a value that the distribution does not have."""
        try:
            number = float(self.distribution.to_internal_repr(value))
            position = math.log(number) if self.log else number
        except TypeError, ValueError:
            return math.nan
        return (position - self.start) / (self.stop - self.start)

    def decode(self, position: float) -> Any:
        number = self.to_numbers(np.array(position)).item()
        is_integer = self.is_categorical or isinstance(self.distribution, IntDistribution)
        return self.distribution.to_external_repr(round(number) if is_integer else number)

    def to_numbers(self, positions: np.ndarray) -> np.ndarray:
        """Values, or the indices of choices."""
        numbers = self.start + positions * (self.stop - self.start)
        numbers = np.exp(numbers) if self.log else numbers
        if self.step:
            numbers = self.low + self.step * np.rint((numbers - self.low) / self.step)
        return np.minimum(np.maximum(numbers, self.low), self.high)

    def snap(self, positions: np.ndarray) -> np.ndarray:
        numbers = self.to_numbers(positions)
        return ((np.log(numbers) if self.log else numbers) - self.start) / (self.stop - self.start)


@dataclass(frozen=True)
class Condition:
    """A parameter is active where the nearest observed value of its parent had it."""

    parent: int
    boundaries: np.ndarray  # between the parent's observed positions
    is_active: np.ndarray  # for each of those positions

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        positions = points[:, self.parent]
        return self.is_active[np.searchsorted(self.boundaries, positions)] & ~np.isnan(positions)


@dataclass(frozen=True)
class Features:
    coordinates: np.ndarray  # (points, columns): a position, or a one-hot choice
    bases: np.ndarray  # (points, columns): smooth functions of one parameter each

    def select_rows(self, rows: Any) -> Features:
        return Features(self.coordinates[rows], self.bases[rows])

    def append_rows(self, other: Features) -> Features:
        coordinates = np.vstack([self.coordinates, other.coordinates])
        return Features(coordinates, np.vstack([self.bases, other.bases]))


class Encoder:
    """Points have shape (points, parameters), with NaN where a parameter is inactive."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.axes = {name: Axis(distribution) for name, distribution in space.items()}
        axes = list(self.axes.values())
        self.is_categorical = np.array([axis.is_categorical for axis in axes], bool)
        self.numeric = np.flatnonzero(~self.is_categorical)
        self.choice_counts = {
            i: axis.high + 1 for i, axis in enumerate(axes) if axis.is_categorical
        }
        choices = np.repeat(list(self.choice_counts), list(self.choice_counts.values())).astype(int)
        # The parameter that each column of the features belongs to
        self.coordinate_owners = np.concatenate([self.numeric, choices])
        self.basis_owners = np.concatenate([np.repeat(self.numeric, len(BASIS_CENTERS)), choices])
        self.conditions: dict[int, Condition] = {}

    def encode_params(self, params: Sequence[Mapping[str, Any]]) -> np.ndarray:
        axes = self.axes.items()
        rows = [[a.encode(row[n]) if n in row else math.nan for n, a in axes] for row in params]
        return np.array(rows).reshape(len(params), len(axes))

    def decode_point(self, point: np.ndarray) -> dict[str, Any]:
        return {name: axis.decode(value) for (name, axis), value in zip(self.axes.items(), point)}

    def infer_conditions(self, trials: Sequence[FrozenTrial], points: np.ndarray) -> None:
        """Find for each parameter that some trials lack the earlier one that explains that."""
        # A trial that ended before its first report may not have declared all its parameters.
        is_whole = [t.state is TrialState.COMPLETE or bool(t.intermediate_values) for t in trials]
        is_present = ~np.isnan(points)
        for child in np.flatnonzero(~is_present[is_whole].all(axis=0)).tolist():
            rows = is_present[:, child] | is_whole
            parents = np.flatnonzero(is_present[is_present[:, child]].all(axis=0))
            found = [
                self._fit_condition(parent, points[rows, parent], is_present[rows, child])
                for parent in parents[parents < child].tolist()
            ]
            if candidates := [entry for entry in found if entry]:
                self.conditions[child] = min(candidates, key=lambda entry: entry[0])[1]

    def _fit_condition(
        self, parent: int, positions: np.ndarray, has_child: np.ndarray
    ) -> tuple[int, Condition] | None:
        """With its complexity. None if the parent does not determine `has_child`."""
        is_known = ~np.isnan(positions)
        values, indices = np.unique(positions[is_known], return_inverse=True)
        shares = np.bincount(indices, has_child[is_known]) / np.bincount(indices)
        change_count = np.count_nonzero(np.diff(shares))
        if not len(values) or (shares % 1).any():
            return None
        if change_count > 1 and not self.is_categorical[parent]:
            return None
        complexity = len(values) + (not self.is_categorical[parent])
        return complexity, Condition(parent, (values[1:] + values[:-1]) / 2, shares > 0)

    def snap_points(self, points: np.ndarray) -> np.ndarray:
        """The points that trials would have: on the grid, and without inactive parameters."""
        points = points.copy()
        for index, axis in enumerate(self.axes.values()):
            if axis.step:
                points[:, index] = axis.snap(points[:, index])
            if condition := self.conditions.get(index):
                points[~condition.evaluate(points), index] = math.nan
        return points

    def compute_features(self, points: np.ndarray) -> Features:
        numeric = points[:, self.numeric]
        is_inactive = np.isnan(numeric)
        numeric = np.where(is_inactive, 0.5, numeric)
        bumps = np.exp(-0.5 * np.square((numeric[:, :, None] - BASIS_CENTERS) / BASIS_WIDTH))
        bumps *= (~is_inactive / np.sqrt(np.square(bumps).sum(axis=2)))[:, :, None]
        one_hot = [
            np.floor(points[:, [index]] * count) == np.arange(count)
            for index, count in self.choice_counts.items()
        ]
        return Features(
            np.hstack([numeric, *(block * CHOICE_DISTANCE / math.sqrt(2) for block in one_hot)]),
            np.hstack(
                [bumps.reshape(len(points), numeric.shape[1] * len(BASIS_CENTERS)), *one_hot]
            ),
        )
