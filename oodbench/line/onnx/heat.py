"""A detector's heat map over the original image, as `framing.Frame.place` lays it, in ONNX operators."""

from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.preprocessing import Picture
from oodbench.line.onnx.resizing import resized_map


def placed(graph: Graph, heat: str, box: str | None, picture: Picture) -> str:
    """Returns a 1×1×H×W map over the original. `box` is where it lies in that, or None if it covers all of it."""
    values = graph("Squeeze", heat, [0, 1])
    if box is None and not picture.ignored:
        return resized_map(graph, values, picture.sides)
    lowest = graph("ReduceMin", values, keepdims=0)
    sides = picture.sides
    whole = resized_map(graph, values, sides) if box is None else _in_box(graph, values, box, sides, lowest)
    return graph("Where", picture.ignored, lowest, whole) if picture.ignored else whole


def _in_box(graph: Graph, values: str, box: str, sides: str, outside: str) -> str:
    corners = graph.cast(graph("Round", box), int)
    starts = graph("Min", graph("Gather", corners, [1, 0]), graph("Sub", sides, 1))
    stops = graph("Min", graph("Max", graph("Gather", corners, [3, 2]), graph("Add", starts, 1)), sides)
    margins = graph.joined(starts, graph("Sub", sides, stops))
    return graph("Pad", resized_map(graph, values, graph("Sub", stops, starts)), margins, outside)
