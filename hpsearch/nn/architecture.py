"""Builds and initializes a network's layers from its hyperparameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from hpsearch.nn.activations import ACTIVATIONS
from hpsearch.nn.dense import Dense, ScaledDense, initialize_weights
from hpsearch.nn.embeddings import (
    CodeEmbedding,
    Embedding,
    Embeddings,
    InputLayout,
    InputRole,
    PeriodicEmbedding,
    PiecewiseLinearEmbedding,
    UniformRamps,
)
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.layers import BatchNorm, Dropout, Layer, Network, Parameter

COSINE_COUNT = 16  # basis functions in the periodic embedding of one numeric column
VALUE_EMBEDDING_SIZE = 2  # per recurring numeric value
BIAS_RATE = 0.1  # learning-rate multiplier of biases if `scaled_rates` is set

DenseFactory = Callable[[Parameter, Parameter | None], Dense]


@dataclass(frozen=True)
class Architecture:
    hyper: Hyperparameters
    layout: InputLayout
    outputs: int
    stack: int = 1
    dtype: type[np.floating] = np.float32

    def get_layer_sizes(self) -> list[int]:
        """Return the input size of each dense layer, followed by the output size."""
        hyper, columns = self.hyper, self.layout.get_columns
        embedded = (
            len(columns(InputRole.PLAIN, InputRole.NUMBER)) * (1 + hyper.ramps)
            + len(self._get_embedded_columns()) * hyper.embedding_size
            + len(columns(InputRole.CATEGORY)) * hyper.category_size
            + len(self._get_value_columns()) * VALUE_EMBEDDING_SIZE
        )
        return [embedded, *[hyper.width] * hyper.depth, self.outputs]

    def count_multiplications(self) -> int:
        """Count the multiplications in one network's forward pass on one row."""
        basis_size = (
            self.hyper.pieces if self.hyper.embedding == "piecewise_linear" else COSINE_COUNT
        )
        mixing = len(self._get_embedded_columns()) * basis_size * self.hyper.embedding_size
        return mixing + sum(n_in * n_out for n_in, n_out in pairwise(self.get_layer_sizes()))

    def count_weights(self) -> int:
        """Count the weights of one network."""
        categories = sum(self.layout.get_code_counts(self.layout.get_columns(InputRole.CATEGORY)))
        values = sum(self.layout.get_code_counts(self._get_value_columns()))
        return (
            self.count_multiplications()
            + categories * self.hyper.category_size
            + values * VALUE_EMBEDDING_SIZE
        )

    def has_no_embeddings(self) -> bool:
        """Return whether the first dense layer receives the inputs unchanged."""
        coded = len(self.layout.get_columns(InputRole.CATEGORY, InputRole.VALUE))
        return not (coded or self.hyper.ramps or len(self._get_embedded_columns()))

    def build(
        self,
        rng: np.random.Generator,
        *,
        knots: np.ndarray | None = None,
        first_dense: DenseFactory | None = None,
    ) -> Network:
        """Build embeddings, `depth` × (dense, batch norm, activation, dropout), and an output.

        A piecewise-linear embedding requires `knots`, unless a saved state will be loaded.
        """
        hyper = self.hyper
        first_dense = first_dense or (ScaledDense if hyper.input_scale else Dense)
        layers: list[Layer] = (
            [] if self.has_no_embeddings() else [self._build_embeddings(rng, knots)]
        )
        if hyper.input_dropout:
            layers.append(Dropout(hyper.input_dropout, rng))
        for layer_index, (n_in, n_out) in enumerate(pairwise(self.get_layer_sizes())):
            dense = Dense if layer_index else first_dense
            layers.append(dense(*self._create_dense_parameters(layer_index, n_in, n_out, rng)))
            if layer_index == hyper.depth:
                break
            if hyper.batch_norm:
                layers.append(BatchNorm(self.stack, n_out, np.dtype(self.dtype)))
            layers.append(ACTIVATIONS[hyper.activation]())
            if hyper.dropout:
                layers.append(Dropout(hyper.dropout, rng))
        return Network(layers)

    def _create_dense_parameters(
        self, layer_index: int, n_in: int, n_out: int, rng: np.random.Generator
    ) -> tuple[Parameter, Parameter | None]:
        hyper, hidden = self.hyper, layer_index < self.hyper.depth
        scheme = ACTIVATIONS[hyper.activation].default_init if hyper.init == "auto" else hyper.init
        if hyper.zero_output and not hidden:
            scheme = "zeros"
        weights = initialize_weights(scheme, (self.stack, n_in, n_out), hyper.init_std, rng)
        rate, bias_rate = (1 / math.sqrt(n_in), BIAS_RATE) if hyper.scaled_rates else (1.0, 1.0)
        w = self._create_parameter(
            weights, rate, decays=True, sparse=layer_index == 0, hidden=hidden
        )
        if hidden and hyper.batch_norm:  # batch norm cancels a bias and adds β instead
            return w, None
        return w, self._create_parameter(np.zeros((self.stack, 1, n_out)), bias_rate)

    def _build_embeddings(self, rng: np.random.Generator, knots: np.ndarray | None) -> Embeddings:
        hyper, direct = self.hyper, self.layout.get_columns(InputRole.PLAIN, InputRole.NUMBER)
        build_codes = partial(self._build_code_embedding, rng=rng)
        parts = [
            Embedding(direct),
            UniformRamps(direct, hyper.ramps),
            self._build_number_embedding(rng, knots),
            build_codes(
                "categories", self.layout.get_columns(InputRole.CATEGORY), hyper.category_size
            ),
            build_codes("values", self._get_value_columns(), VALUE_EMBEDDING_SIZE),
        ]
        return Embeddings([part for part in parts if part.width], self.stack)

    def _build_number_embedding(
        self, rng: np.random.Generator, knots: np.ndarray | None
    ) -> Embedding:
        hyper, columns = self.hyper, self._get_embedded_columns()
        rate, periodic = hyper.embedding_rate, hyper.embedding == "periodic"
        basis_size = COSINE_COUNT if periodic else hyper.pieces
        shape = (self.stack, len(columns), hyper.embedding_size, basis_size)
        mixing = rng.normal(0, 0.5 / math.sqrt(basis_size), shape)
        mix = self._create_parameter(mixing, rate / 3 if periodic else rate, decays=True)
        if periodic:
            shape = (self.stack, len(columns), COSINE_COUNT, 1)
            w = self._create_parameter(
                rng.normal(0, math.tau * hyper.frequency, shape), math.tau * rate
            )
            b = self._create_parameter(rng.uniform(-math.pi, math.pi, shape), rate / 3)
            return PeriodicEmbedding(columns, mix, w, b)
        if knots is None:
            knots = np.zeros((len(columns), basis_size + 1))
        return PiecewiseLinearEmbedding(columns, mix, knots)

    def _build_code_embedding(
        self, name: str, columns: np.ndarray, size: int, rng: np.random.Generator
    ) -> CodeEmbedding:
        # Initialized near zero, so that a code absent from a fold's training rows has no effect.
        codes, hyper = self.layout.get_code_counts(columns), self.hyper
        initial = 0.01 * rng.standard_normal((self.stack, sum(codes), size), np.float32)
        vectors = self._create_parameter(initial, hyper.category_rate, decays=True)
        return CodeEmbedding(name, columns, codes, vectors, hyper.category_dropout, rng)

    def _create_parameter(self, value: np.ndarray, rate: float, **flags: bool) -> Parameter:
        return Parameter(value.astype(self.dtype, copy=False), rate, **flags)

    def _get_embedded_columns(self) -> np.ndarray:
        embedded = self.hyper.embedding != "none"
        return self.layout.get_columns(InputRole.NUMBER) if embedded else np.arange(0)

    def _get_value_columns(self) -> np.ndarray:
        return (
            self.layout.get_columns(InputRole.VALUE) if self.hyper.value_vectors else np.arange(0)
        )
