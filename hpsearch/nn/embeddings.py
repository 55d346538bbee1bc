"""Embeddings of a table's columns for the first dense layer, and the input layout.

Each embedding maps its columns (stack, columns, rows) to (stack, width, rows). Rows are the last
axis here, so that NumPy's inner loops are long.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpsearch.nn.layers import Layer, Parameter


class Embedding(Layer):
    """y = x"""

    def __init__(self, columns: np.ndarray, size: int = 1) -> None:
        self.columns, self.width = columns, len(columns) * size

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        return x


class Embeddings(Layer):
    """A network's first layer: y = [e₁(x), e₂(x), ...], each on its subset of the columns."""

    def __init__(self, parts: Sequence[Embedding], stack: int) -> None:
        self.parts, self.stack = parts, stack
        self.parameters = [parameter for part in parts for parameter in part.parameters]
        ends = np.cumsum([part.width for part in parts]).tolist()
        self.spans = [slice(end - part.width, end) for part, end in zip(parts, ends)]
        self.width = ends[-1]

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        by_column = np.ascontiguousarray(x.mT)
        y = np.empty((self.stack, self.width, x.shape[1]), x.dtype)
        for part, span in zip(self.parts, self.spans):
            y[:, span] = part.forward(by_column.take(part.columns, axis=1), training)
        return y.mT

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        for part, span in zip(self.parts, self.spans):
            part.compute_parameter_gradients(d.mT[:, span])

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: array for part in self.parts for name, array in part.get_state().items()}


class UniformRamps(Embedding):
    """A fixed piecewise-linear encoding: y = [r₁(x), r₂(x), ...].

    The ramps rise from −½ to ½ over consecutive intervals between −2 and 2, so a single layer can
    fit a sharp change along one scaled input, as a decision tree can.
    """

    def __init__(self, columns: np.ndarray, ramps: int) -> None:
        super().__init__(columns, ramps)
        self.steepness = ramps / 4
        self.centres = (np.arange(ramps, dtype=np.float32) - (ramps - 1) / 2)[:, None, None]

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        ramps = self.steepness * x[:, None] - self.centres
        return ramps.clip(-0.5, 0.5, out=ramps).reshape(len(x), self.width, -1)


class NumberEmbedding(Embedding):
    """y = M·φ(x), with basis functions φ and a mixing matrix M per numeric column."""

    def __init__(self, columns: np.ndarray, mix: Parameter) -> None:
        super().__init__(columns, mix.value.shape[2])
        self.mix = mix  # (stack, columns, size, functions)
        self.parameters = [mix]

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        # With a row of ones, one matrix product gives every a·x + b, faster than broadcasting.
        padded = np.ones((*x.shape[:2], 2, x.shape[2]), x.dtype)
        padded[:, :, 0] = x
        basis = self._compute_basis(padded, training)
        if training:
            self.basis = basis
        return (self.mix.value @ basis).reshape(len(self.mix.value), self.width, -1)

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        np.matmul(self._split_by_column(d), self.basis.mT, out=self.mix.grad)  # ∂M = d·φᵀ

    def _split_by_column(self, d: np.ndarray) -> np.ndarray:
        return d.reshape(*self.mix.value.shape[:3], -1)

    def _compute_basis(self, x: np.ndarray, training: bool) -> np.ndarray:
        """Map [x, 1] as (stack, columns, 2, rows) to (stack, columns, functions, rows)."""
        raise NotImplementedError


class PiecewiseLinearEmbedding(NumberEmbedding):
    """φ(x) = clip((x − middle)/length, −½, ½), for each piece between two of a column's knots."""

    def __init__(self, columns: np.ndarray, mix: Parameter, knots: np.ndarray) -> None:
        """`knots` (columns, pieces + 1) are ascending. A piece of zero length gives 0."""
        super().__init__(columns, mix)
        knots = knots[:, :, None].astype(mix.value.dtype)
        lengths = np.diff(knots, axis=1)
        self.middles = knots[:, :-1] + lengths / 2
        self.slopes = (lengths > 0) / lengths.clip(1e-12)

    def _compute_basis(self, x: np.ndarray, training: bool) -> np.ndarray:
        ramps = self._coefficients @ x
        return ramps.clip(-0.5, 0.5, out=ramps)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.concatenate([self.slopes, -self.middles * self.slopes], axis=2)

    def get_state(self) -> dict[str, np.ndarray]:
        return {"mix": self.mix.value, "middles": self.middles, "slopes": self.slopes}


def compute_knots(x: np.ndarray, pieces: int) -> np.ndarray:
    """Return knots (columns, pieces + 1) chosen from the values of x (rows, columns).

    They are quantiles in which a value that occurs n times has weight n^0.3. Otherwise a column
    that is mostly zeros would have almost no knots among its other values.
    """
    knots = np.empty((x.shape[1], pieces + 1), x.dtype)
    for column_knots, column in zip(knots, x.T):
        values, counts = np.unique(column, return_counts=True)
        if len(values) > pieces + 1:
            mass = np.cumsum(counts**0.3)
            levels = np.linspace(mass[0], mass[-1], pieces + 1)
            values = np.unique(values[mass.searchsorted(levels)])
        column_knots[:] = np.pad(values, (0, len(column_knots) - len(values)), "edge")
    return knots


class PeriodicEmbedding(NumberEmbedding):
    """φ(x) = cos(w·x + b), with learned frequencies w and phases b."""

    def __init__(self, columns: np.ndarray, mix: Parameter, w: Parameter, b: Parameter) -> None:
        super().__init__(columns, mix)
        self.w, self.b = w, b  # (stack, columns, functions, 1)
        self.parameters = [mix, w, b]

    def _compute_basis(self, x: np.ndarray, training: bool) -> np.ndarray:
        angles = np.concatenate([self.w.value, self.b.value], axis=3) @ x
        if training:
            self.x, self.angles = x, angles
        return np.cos(angles)

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        super().compute_parameter_gradients(d)
        d_angles = -self.mix.value.mT @ self._split_by_column(d)
        d_angles *= np.sin(self.angles, out=self.angles)  # ∂θ = −sin θ ⊙ Mᵀ·d
        gradients = d_angles @ self.x.mT  # ∂w = Σ ∂θ·x and ∂b = Σ ∂θ
        self.w.grad[...], self.b.grad[...] = gradients[..., :1], gradients[..., 1:]

    def get_state(self) -> dict[str, np.ndarray]:
        return {"mix": self.mix.value, "frequencies": self.w.value, "phases": self.b.value}


class CodeEmbedding(Embedding):
    """y = V[code]: a learned vector for each code of each column.

    Training replaces a fraction `dropout` of the codes with 0, so that its vector learns to
    represent unknown values.
    """

    def __init__(
        self,
        name: str,
        columns: np.ndarray,
        codes: Sequence[int],
        vectors: Parameter,
        dropout: float,
        rng: np.random.Generator,
    ) -> None:
        stack, total, size = vectors.value.shape
        super().__init__(columns, size)
        self.name, self.vectors, self.dropout, self.rng = name, vectors, dropout, rng
        self.parameters = [vectors]
        # The index of each column's code 0 in the flattened vectors of all networks.
        self.starts = total * np.arange(stack)[:, None, None] + np.cumsum([0, *codes[:-1]])[:, None]

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        codes = x.astype(np.intp)
        if training and self.dropout:
            codes *= self.rng.random(codes.shape, np.float32) >= self.dropout
        indices = codes + self.starts
        if training:
            self.indices = indices
        stack, _, size = self.vectors.value.shape
        vectors = self.vectors.value.reshape(-1, size).take(indices, axis=0)
        return vectors.mT.reshape(stack, self.width, -1)

    def compute_parameter_gradients(self, d: np.ndarray) -> None:
        size = self.vectors.value.shape[2]
        flat_indices = size * self.indices[:, :, None] + np.arange(size)[:, None]
        self.vectors.grad.fill(0)
        np.add.at(self.vectors.grad.reshape(-1), flat_indices.ravel(), d.ravel())  # ∂V[code] = Σ d

    def get_state(self) -> dict[str, np.ndarray]:
        return {self.name: self.vectors.value}


class InputRole(Enum):
    PLAIN = auto()  # a flag, a pixel or a phase: passed through unchanged
    NUMBER = auto()  # a scaled number
    CATEGORY = auto()  # the code of a label
    VALUE = auto()  # the code of a number's exact value, where few values recur


class InputSpec(NamedTuple):
    role: InputRole
    codes: int = 0  # the number of codes; code 0 represents unknown values


@dataclass(frozen=True)
class InputLayout:
    inputs: Sequence[InputSpec]

    @classmethod
    def from_width(cls, width: int) -> InputLayout:
        return cls([InputSpec(InputRole.PLAIN)] * width)

    def get_columns(self, *roles: InputRole) -> np.ndarray:
        return np.flatnonzero(np.isin(self._roles, [role.value for role in roles]))

    def get_code_counts(self, columns: np.ndarray) -> list[int]:
        return [self.inputs[column].codes for column in columns]

    @cached_property
    def _roles(self) -> np.ndarray:
        return np.array([spec.role.value for spec in self.inputs])
