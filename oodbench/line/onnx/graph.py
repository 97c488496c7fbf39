"""Writes an ONNX graph one operator at a time. A value is known by its name."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18  # the oldest that torch's exporter writes
IR_VERSION = 8  # the oldest file format that goes with that opset, so that old runtimes open it
PRODUCER = "oodbench"


class Graph:
    """A graph under construction. `graph("Add", a, b)` adds an operator, and returns the name of its result."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._numbers = numbers or itertools.count()

    def inner(self) -> "Graph":
        """Returns an empty graph for a loop's body. It can read this one's values."""
        return Graph(self._numbers)

    def copy(self) -> "Graph":
        """Returns a graph that has all that this one has so far, and goes on by itself."""
        other = Graph(self._numbers)
        other.nodes += self.nodes
        other.constants += self.constants
        other.inputs += self.inputs
        other.outputs += self.outputs
        return other

    def name(self, stem: str) -> str:
        """Returns a name that no other value has."""
        return f"{stem}_{next(self._numbers)}"

    def input(self, name: str, kind: type, shape: Sequence[int | str], about: str = "") -> str:
        self.inputs.append(helper.make_tensor_value_info(name, _code(kind), shape, about))
        return name

    def output(self, name: str, value: str, kind: type, shape: Sequence[int | str], about: str = "") -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, _code(kind), shape, about))

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds an operator and returns its output.

        An input that is no name becomes a constant: float64 for Python's floats, int64 for its integers, and an array
        of its own type. An empty name leaves an optional input out.
        """
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds an operator that has `count` outputs."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [self.name(operator) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def cast(self, value: str, kind: type) -> str:
        return self("Cast", value, to=_code(kind))

    def joined(self, *values: Any) -> str:
        """Returns vectors end to end."""
        return self("Concat", *values, axis=0)

    def all_of(self, conditions: Sequence[str]) -> str:
        """Returns whether every element of every condition is true."""
        flat = self.joined(*(self("Reshape", condition, [-1]) for condition in conditions))
        return self.cast(self("ReduceMin", self.cast(flat, np.int32), keepdims=0), bool)

    def as_bytes(self, value: str) -> str:
        """Returns float values as the nearest uint8."""
        at_least_black = self("Max", self("Round", value), self.like(0, value))
        return self.cast(self("Min", at_least_black, self.like(255, value)), np.uint8)

    def like(self, number: float, value: str) -> str:
        """Returns a number in the type of `value`."""
        return self("CastLike", float(number), value)

    def include(self, other: onnx.GraphProto, given: dict[str, str]) -> list[str]:
        """Adds a whole graph, whose inputs are `given` by name, and returns its outputs."""
        prefix = self.name("detector") + "/"
        other = onnx.compose.add_prefix_graph(other, prefix)
        for value in other.input:
            self.nodes.append(helper.make_node("Identity", [given[value.name.removeprefix(prefix)]], [value.name]))
        self.nodes += other.node
        self.constants += other.initializer
        return [value.name for value in other.output]

    def proto(self, name: str) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)

    def model(self, name: str) -> onnx.ModelProto:
        return as_model(self.proto(name))

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.name("constant")))
        return self.constants[-1].name


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    """Returns a model with a copy of the graph."""
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name=PRODUCER)


def _code(kind: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(kind))
