"""Each layer's inference as ONNX operators, on arrays of the same shapes as in nn/."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpsearch.nn import activations, embeddings
from hpsearch.nn.dense import Dense
from hpsearch.nn.layers import BatchNorm, Dropout, Layer
from hpsearch.problems.tabular.export.graph import Graph, Tensor, to_int64_array

HALF = np.float32(0.5)


def forward(graph: Graph, layer: Layer, x: Tensor) -> Tensor:
    # Dispatch on the exact type, so that a new subclass is never exported as its base class.
    return LAYERS[type(layer)](graph, layer, x)


def _add_dense(graph: Graph, layer: Dense, x: Tensor) -> Tensor:
    y = graph.add_op("MatMul", x, layer.w.value)
    return graph.add_op("Add", y, layer.b.value) if layer.b else y


def _add_batch_norm(graph: Graph, layer: BatchNorm, x: Tensor) -> Tensor:
    mean, variance = layer.moving
    scale = layer.gamma.value / np.sqrt(variance + layer.EPSILON)
    return graph.add_op(
        "Add", graph.add_op("Mul", graph.add_op("Sub", x, mean), scale), layer.beta.value
    )


def _add_embeddings(graph: Graph, layer: embeddings.Embeddings, x: Tensor) -> Tensor:
    by_column = graph.add_op("Tile", graph.transpose(x, 0, 2, 1), to_int64_array(layer.stack, 1, 1))
    parts = [
        forward(
            graph, part, graph.add_op("Gather", by_column, to_int64_array(*part.columns), axis=1)
        )
        for part in layer.parts
    ]
    return graph.transpose(graph.add_op("Concat", *parts, axis=1), 0, 2, 1)


def _add_even_ramps(graph: Graph, layer: embeddings.UniformRamps, x: Tensor) -> Tensor:
    scaled = graph.add_op(
        "Mul", graph.add_op("Unsqueeze", x, to_int64_array(1)), np.float32(layer.steepness)
    )
    ramps = graph.add_op("Clip", graph.add_op("Sub", scaled, layer.centres), -HALF, HALF)
    return graph.reshape(ramps, 0, layer.width, -1)


def _add_piecewise_linear(
    graph: Graph, layer: embeddings.PiecewiseLinearEmbedding, x: Tensor
) -> Tensor:
    centred = graph.add_op("Sub", graph.add_op("Unsqueeze", x, to_int64_array(2)), layer.middles)
    return _mix_basis(
        graph, layer, graph.add_op("Clip", graph.add_op("Mul", centred, layer.slopes), -HALF, HALF)
    )


def _add_periodic(graph: Graph, layer: embeddings.PeriodicEmbedding, x: Tensor) -> Tensor:
    scaled = graph.add_op("Mul", graph.add_op("Unsqueeze", x, to_int64_array(2)), layer.w.value)
    return _mix_basis(graph, layer, graph.add_op("Cos", graph.add_op("Add", scaled, layer.b.value)))


def _mix_basis(graph: Graph, layer: embeddings.NumberEmbedding, basis: Tensor) -> Tensor:
    return graph.reshape(graph.add_op("MatMul", layer.mix.value, basis), 0, layer.width, -1)


def _add_code_embedding(graph: Graph, layer: embeddings.CodeEmbedding, x: Tensor) -> Tensor:
    vectors = layer.vectors.value.reshape(-1, layer.vectors.value.shape[2])
    indices = graph.add_op("Add", graph.cast(x, np.int64), layer.starts.astype(np.int64))
    return graph.reshape(
        graph.transpose(graph.add_op("Gather", vectors, indices), 0, 1, 3, 2), 0, layer.width, -1
    )


LAYERS: dict[type, Callable[[Graph, Any, Tensor], Tensor]] = {
    Dense: _add_dense,
    BatchNorm: _add_batch_norm,
    Dropout: lambda graph, layer, x: x,
    activations.ReLU: lambda graph, layer, x: graph.add_op("Relu", x),
    activations.Sigmoid: lambda graph, layer, x: graph.add_op("Sigmoid", x),
    activations.Tanh: lambda graph, layer, x: graph.add_op("Tanh", x),
    activations.SiLU: lambda graph, layer, x: graph.add_op("Mul", x, graph.add_op("Sigmoid", x)),
    embeddings.Embeddings: _add_embeddings,
    embeddings.Embedding: lambda graph, layer, x: x,
    embeddings.UniformRamps: _add_even_ramps,
    embeddings.PiecewiseLinearEmbedding: _add_piecewise_linear,
    embeddings.PeriodicEmbedding: _add_periodic,
    embeddings.CodeEmbedding: _add_code_embedding,
}
