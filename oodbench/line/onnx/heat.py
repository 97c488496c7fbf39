"""A detector's heat map over the original image, as `framing.Frame.place` lays it, in ONNX operators."""

from dataclasses import dataclass

import numpy as np

from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.preprocessing import Picture

FEW_ROWS = 128  # of a heat map. Up to so many, a matrix product enlarges it several times faster than Resize does


@dataclass(frozen=True)
class Heat:
    """A 1×1×rows×columns heat map that covers the detector's input, and may be much coarser than that."""

    values: str
    rows: int
    input_sides: tuple[int, ...]

    def at_input_size(self, graph: Graph) -> str:
        """Returns the map as a bundle's `Verdict.heat` has it."""
        return _linear(graph, self.values, list(self.input_sides))

    def enlarged(self, graph: Graph, sides: str) -> str:
        """Returns `at_input_size`, resized to this height and width, as a matrix."""
        if self.rows > FEW_ROWS:
            return graph("Squeeze", _linear(graph, self.at_input_size(graph), sides), [0, 1])
        # Resizing is linear. So resizing an identity matrix's height gives the matrix that does the same to any map.
        input_height, input_width = self.input_sides
        height, width = (graph("Gather", sides, [axis]) for axis in range(2))
        identity = graph("Identity", np.eye(self.rows, dtype=np.float32)[None, None])
        weights = _linear(graph, _linear(graph, identity, [input_height, self.rows]), graph.joined(height, [self.rows]))
        wide = _linear(graph, _linear(graph, self.values, [self.rows, input_width]), graph.joined([self.rows], width))
        return graph("MatMul", graph("Squeeze", weights, [0, 1]), graph("Squeeze", wide, [0, 1]))


def placed(graph: Graph, heat: Heat, box: str | None, picture: Picture) -> str:
    """Returns the map over the original. `box` is where it lies in that, or None if it covers all of it."""
    if box is None and not picture.ignored:
        return heat.enlarged(graph, picture.sides)
    lowest = graph("ReduceMin", heat.at_input_size(graph), keepdims=0)
    whole = heat.enlarged(graph, picture.sides) if box is None else _in_box(graph, heat, box, picture.sides, lowest)
    return graph("Where", picture.ignored, lowest, whole) if picture.ignored else whole


def _in_box(graph: Graph, heat: Heat, box: str, sides: str, outside: str) -> str:
    corners = graph.cast(graph("Round", box), int)
    starts = graph("Min", graph("Gather", corners, [1, 0]), graph("Sub", sides, 1))
    stops = graph("Min", graph("Max", graph("Gather", corners, [3, 2]), graph("Add", starts, 1)), sides)
    margins = graph.joined(starts, graph("Sub", sides, stops))
    return graph("Pad", heat.enlarged(graph, graph("Sub", stops, starts)), margins, outside)


def _linear(graph: Graph, maps: str, sides: str | list[int]) -> str:
    shape = graph.joined([1, 1], sides) if isinstance(sides, str) else [1, 1, *sides]
    return graph("Resize", maps, "", "", shape, mode="linear")
