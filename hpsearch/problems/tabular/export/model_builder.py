"""The complete ONNX graph: encoders, members, their weighted mean and the decision rule."""

import json

import numpy as np
from onnx import ModelProto, helper

from hpsearch._version import __version__
from hpsearch.data.encoding import Encoding
from hpsearch.metrics import Decision
from hpsearch.problems.tabular.ensemble import Ensemble, Member
from hpsearch.problems.tabular.export.columns import ENCODERS, ParsedColumn, parse_column
from hpsearch.problems.tabular.export.graph import Graph, Tensor, to_int64_array
from hpsearch.problems.tabular.export.layers import forward
from hpsearch.problems.tabular.inference import BaseModel

LABEL_TYPES = {str: object, int: np.int64, float: np.float64, bool: np.bool_}


def build_model_proto(model: BaseModel) -> ModelProto:
    graph, ensemble, spellings = Graph(model.features), model.ensemble, model.seen.spellings
    columns = [
        parse_column(graph, feature, spellings.get(feature.name, []))
        for feature in model.schema.features
    ]
    inputs = {
        encoding: _encode_columns(graph, encoding, columns) for encoding in ensemble.encodings
    }
    mean = graph.add_op(
        "Sum", *(_add_member(graph, member, inputs[member.encoding]) for member in ensemble.members)
    )
    if model.classes:
        dtype = LABEL_TYPES[type(model.classes[0])]
        labels = graph.add_op(
            "Gather",
            np.array(model.classes, dtype),
            _add_decision(graph, model.get_decision(), mean),
        )
        graph.add_output("prediction", labels, dtype)
        graph.add_output(
            "probabilities", graph.cast(mean, np.float32), np.float32, [len(model.classes)]
        )
    else:
        graph.add_output("prediction", _postprocess(graph, ensemble, mean), np.float64)
    proto = graph.build_model(producer_name="hpsearch", producer_version=__version__)
    metadata = {
        "target": model.schema.target,
        "classes": model.classes,
        "positive": model.positive,
        "threshold": model.threshold,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return proto


def _encode_columns(graph: Graph, encoding: Encoding, columns: list[ParsedColumn]) -> Tensor:
    """Return the network inputs (1, rows, inputs)."""
    parts = [
        ENCODERS[type(encoder)](graph, encoder, column)
        for encoder, column in zip(encoding.encoders, columns)
    ]
    return graph.add_op("Unsqueeze", graph.add_op("Concat", *parts, axis=1), to_int64_array(0))


def _add_member(graph: Graph, member: Member, x: Tensor) -> Tensor:
    """The member's weight times the mean of its stack: (rows, outputs), as doubles."""
    predictor = member.predictor
    for layer in predictor.network.layers:
        x = forward(graph, layer, x)
    if predictor.architecture.outputs > 1:
        x = graph.cast(graph.add_op("Softmax", x, axis=-1), np.float64)
    else:
        centres, units = predictor.scalings.T.astype(float)[:, :, None, None]
        x = graph.add_op("Add", graph.add_op("Mul", graph.cast(x, np.float64), units), centres)
    total = graph.add_op("ReduceSum", x, to_int64_array(0), keepdims=0)
    return graph.add_op("Mul", total, np.float64(member.weight / predictor.architecture.stack))


def _postprocess(graph: Graph, ensemble: Ensemble, mean: Tensor) -> Tensor:
    if ensemble.log_target:
        mean = graph.add_op("Sub", graph.add_op("Exp", mean), np.float64(1))
    if ensemble.target_range:
        mean = graph.add_op("Clip", mean, *map(np.float64, ensemble.target_range))
    return graph.reshape(mean, -1)


def _add_decision(graph: Graph, decision: Decision, probabilities: Tensor) -> Tensor:
    if decision.threshold is not None and decision.positive is not None:
        probability = graph.add_op("Gather", probabilities, np.int64(decision.positive), axis=1)
        is_positive = graph.add_op("GreaterOrEqual", probability, np.float64(decision.threshold))
        return graph.add_op(
            "Where", is_positive, np.int64(decision.positive), np.int64(1 - decision.positive)
        )
    if decision.class_factors:
        probabilities = graph.add_op("Mul", probabilities, np.array(decision.class_factors))
    return graph.add_op("ArgMax", probabilities, axis=1, keepdims=0)
