"""A builder of ONNX graphs."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

OPSETS = {"": 20, "ai.onnx.ml": 3}

Tensor = str  # its name


class Graph:
    def __init__(self, input_names: Iterable[str]) -> None:
        self.used_names, self.counter = set(input_names), count()
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []

    def add_op(
        self, kind: str, *inputs: Tensor | np.ndarray | np.generic, **attributes: Any
    ) -> Tensor:
        """Add an operator and return its first output. NumPy values become constants."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        results = [self._reserve_name(f"{kind}_{next(self.counter)}")]
        results += [
            self._reserve_name(f"{results[0]}_more")
            for _ in range(attributes.pop("extra_outputs", 0))
        ]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0]

    def cast(self, x: Tensor, dtype: type) -> Tensor:
        return self.add_op("Cast", x, to=_get_element_type(dtype))

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        """A dimension of 0 is copied from the input."""
        return self.add_op("Reshape", x, to_int64_array(*shape))

    def transpose(self, x: Tensor, *axes: int) -> Tensor:
        return self.add_op("Transpose", x, perm=axes)

    def add_input(self, name: str, dtype: type, widths: Sequence[int], description: str) -> Tensor:
        self.inputs.append(_make_value_info(name, dtype, widths, description))
        return name

    def add_output(self, name: str, x: Tensor, dtype: type, widths: Sequence[int] = ()) -> None:
        name = self._reserve_name(name)
        self.nodes.append(helper.make_node("Identity", [x], [name]))
        self.outputs.append(_make_value_info(name, dtype, widths, ""))

    def build_model(self, **fields: Any) -> ModelProto:
        graph = helper.make_graph(self.nodes, "model", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model_gen_version(graph, opset_imports=opsets, **fields)

    def _add_constant(self, value: np.ndarray | np.generic) -> Tensor:
        name = self._reserve_name(f"constant_{next(self.counter)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _reserve_name(self, name: str) -> str:
        """Make `name` unique. Input columns can have any name and take precedence."""
        while name in self.used_names:
            name += "_"
        self.used_names.add(name)
        return name


def to_int64_array(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _get_element_type(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _make_value_info(
    name: str, dtype: type, widths: Sequence[int], description: str
) -> ValueInfoProto:
    return helper.make_tensor_value_info(
        name, _get_element_type(dtype), ["rows", *widths], description
    )
