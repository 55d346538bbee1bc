"""Parsing and the encoders of data/encode as ONNX operators: raw columns to network inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.data.encoding import CategoryEncoder, DateEncoder, NumberEncoder, PixelEncoder
from hpsearch.data.infer.feature import Feature
from hpsearch.data.read.cell_parsing import MISSING_TOKENS, to_label_key
from hpsearch.problems.tabular.export.graph import Graph, Tensor, to_int64_array

double = np.float64
SECONDS_PER_DAY = 86_400
BOOLEANS = ("true", "false")

INPUT_FORMATS = {
    "number": "double [rows], NaN if missing",
    "category": 'string [rows], "" if missing',
    "date": "double [rows], seconds since 1970-01-01 by the local clock, NaN if missing",
    "pixels": "uint8 [rows, pixels]",
}


@dataclass(frozen=True)
class ParsedColumn:
    """One input of the graph. All but pixels are (rows, 1)."""

    feature: Feature
    values: Tensor
    missing: Tensor = ""  # of numbers and dates
    spellings: Sequence[str] = ()  # of categories: the raw labels in the training data


def parse_column(graph: Graph, feature: Feature, spellings: Sequence[str]) -> ParsedColumn:
    name, description = feature.name, INPUT_FORMATS[feature.kind]
    if feature.kind == "pixels":
        return ParsedColumn(feature, graph.add_input(name, np.uint8, [feature.pixels], description))
    if feature.kind == "category":
        text = graph.add_input(name, object, [], description)
        # maxsplit=0 only strips whitespace. It returns no column if every row is blank.
        stripped = graph.add_op("StringSplit", text, maxsplit=0, extra_outputs=1)
        padded = graph.add_op("Concat", stripped, graph.reshape(text, -1, 1), axis=1)
        return ParsedColumn(
            feature, graph.add_op("Gather", padded, to_int64_array(0), axis=1), spellings=spellings
        )
    x = graph.reshape(graph.add_input(name, double, [], description), -1, 1)
    missing = graph.add_op(
        "Not", graph.add_op("LessOrEqual", graph.add_op("Abs", x), double(1e100))
    )  # NaN too
    for code in feature.missing_values:
        sentinel = round(code * SECONDS_PER_DAY) if feature.kind == "date" else code
        missing = graph.add_op("Or", missing, graph.add_op("Equal", x, double(sentinel)))
    return ParsedColumn(
        feature,
        graph.add_op("Div", x, double(SECONDS_PER_DAY)) if feature.kind == "date" else x,
        missing,
    )


def _encode_number(graph: Graph, encoder: NumberEncoder, column: ParsedColumn) -> Tensor:
    x = graph.add_op("Where", column.missing, double(encoder.centre), column.values)
    z = graph.add_op("Div", graph.add_op("Sub", x, double(encoder.centre)), double(encoder.scale))
    if encoder.smooth:
        hypotenuse = graph.add_op("Sqrt", graph.add_op("Add", graph.add_op("Mul", z, z), double(9)))
        z = graph.add_op("Div", graph.add_op("Mul", z, double(3)), hypotenuse)
    else:
        z = graph.add_op("Clip", z, double(-10), double(10))
    inputs = [graph.cast(z, np.float32)]
    if encoder.flags_missing:
        inputs.append(graph.cast(column.missing, np.float32))
    if encoder.recurring:
        matches = graph.cast(
            graph.add_op("Equal", column.values, np.array(encoder.recurring)), np.float32
        )
        indices = np.arange(1, len(encoder.recurring) + 1, dtype=np.float32)[:, None]
        inputs.append(graph.add_op("MatMul", matches, indices))
    return graph.add_op("Concat", *inputs, axis=1) if len(inputs) > 1 else inputs[0]


def _encode_category(graph: Graph, encoder: CategoryEncoder, column: ParsedColumn) -> Tensor:
    """ONNX cannot fold case portably, so the table lists each label's likely spellings."""
    feature, code_by_key = column.feature, {key: code for code, key in enumerate(encoder.keys, 1)}
    words = {*encoder.keys, *column.spellings, *feature.missing_keys, *MISSING_TOKENS, *BOOLEANS}
    words |= {f"{word}.0" for word in words if word.lstrip("-").isdecimal()}
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    codes = {}
    for word in sorted({case(word) for word in words for case in cases} | {"NaN", " "}):
        key = to_label_key(word, feature.literal_keys)
        codes[word] = float(code_by_key.get("" if key in feature.missing_keys else key, 0))
    code = graph.add_op(
        "LabelEncoder",
        column.values,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_floats=list(codes.values()),
        default_float=0.0,
    )
    if not encoder.one_hot:
        return code
    all_codes = np.arange(1, len(encoder.keys) + 1, dtype=np.float32)
    return graph.cast(graph.add_op("Equal", code, all_codes), np.float32)


def _encode_date(graph: Graph, encoder: DateEncoder, column: ParsedColumn) -> Tensor:
    days = graph.add_op("Where", column.missing, double(0), column.values)
    span = double(encoder.last - encoder.first or 1)
    fraction = graph.add_op("Div", graph.add_op("Sub", days, double(encoder.first)), span)
    fraction = graph.add_op("Clip", fraction, double(0), double(1))
    trend = graph.add_op("Sub", graph.add_op("Mul", fraction, double(2)), double(1))
    inputs = [graph.cast(trend, np.float32)]
    for period in encoder.periods:
        phase = graph.add_op("Mod", days, double(period), fmod=1)
        angle = graph.cast(graph.add_op("Mul", phase, double(2 * np.pi / period)), np.float32)
        inputs += [graph.add_op("Sin", angle), graph.add_op("Cos", angle)]
    if encoder.weekdays:
        weekday = graph.add_op(
            "Mod", graph.cast(graph.add_op("Floor", days), np.int64), np.int64(7)
        )
        inputs.append(
            graph.cast(graph.add_op("Equal", weekday, to_int64_array(*range(7))), np.float32)
        )
    return graph.add_op(
        "Where", column.missing, np.float32(0), graph.add_op("Concat", *inputs, axis=1)
    )


def _encode_pixels(graph: Graph, encoder: PixelEncoder, column: ParsedColumn) -> Tensor:
    return graph.add_op("Div", graph.cast(column.values, np.float32), np.float32(255))


# Each returns float32 (rows, the encoder's inputs).
ENCODERS: dict[type, Callable[[Graph, Any, ParsedColumn], Tensor]] = {
    NumberEncoder: _encode_number,
    CategoryEncoder: _encode_category,
    DateEncoder: _encode_date,
    PixelEncoder: _encode_pixels,
}
