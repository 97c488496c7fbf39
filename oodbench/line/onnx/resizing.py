"""Pillow's resizing in ONNX operators, for H×W×C pixels of any size. The two agree within a grey level or two.

ONNX's own Resize is not used. Runtimes compute its antialiasing differently, and OpenVINO leaves it out in silence.
"""

import math
from collections.abc import Callable

import numpy as np

from oodbench.line.onnx.graph import Graph

_HALVES_UP = np.float32(1e-4)  # Pillow rounds halves up, and ONNX to the even number


def resized(graph: Graph, image: str, sides: str, interpolation: str) -> str:
    """Returns the whole image at `sides`, a height and a width."""
    box = graph.joined([0.0, 0.0], graph.cast(graph("Gather", graph("Shape", image), [1, 0]), np.float64))
    return resized_box(graph, image, box, sides, interpolation)


def resized_box(graph: Graph, image: str, box: str, sides: str, interpolation: str) -> str:
    """Returns a box of the image at `sides`. `box` is left, top, right and bottom in fractional pixels.

    The width comes first. Pillow begins with the height if that loses over twice as many pixels, which changes the
    result where a bicubic or Lanczos filter overshoots black or white.
    """
    left, top, right, bottom = (graph("Gather", box, corner) for corner in range(4))
    height, width = (graph("Gather", sides, [axis]) for axis in range(2))
    for start, stop, count in ((left, right, width), (top, bottom, height)):
        swapped = graph("Transpose", image, perm=[1, 0, 2])
        image = _resized_rows(graph, swapped, start, stop, count, interpolation)
    return image


def _resized_rows(graph: Graph, image: str, start: str, stop: str, count: str, interpolation: str) -> str:
    """Returns `count` rows that cover the image's from `start` to `stop`. Each is a weighted sum of those near it."""
    last = graph("Sub", graph("Shape", image, end=1), 1)
    centres, step = _centres(graph, start, stop, count)
    if interpolation == "nearest":
        return graph("Gather", image, graph("Min", graph.cast(centres, int), last))

    weigh, radius = _FILTERS[interpolation]
    widening = graph("Max", step, 1.0)  # the filter widens as the image shrinks
    near = _rows_near(graph, centres, graph("Mul", widening, radius))
    existing = graph("Min", graph("Max", near, 0), last)
    offsets = graph("Sub", graph("Add", graph.cast(near, np.float64), 0.5), graph("Unsqueeze", centres, [1]))
    weights = graph.cast(weigh(graph, graph("Div", graph("Abs", offsets), widening)), np.float32)
    weights = graph("Where", graph("Equal", near, existing), weights, np.float32(0))
    weights = graph("Div", weights, graph("ReduceSum", weights, [1]))

    rows = graph.cast(graph("Gather", graph("Flatten", image), existing), np.float32)
    sums = graph("MatMul", graph("Unsqueeze", weights, [1]), rows)
    rounded = graph.as_bytes(graph("Add", sums, _HALVES_UP))
    return graph("Reshape", rounded, graph.joined(count, graph("Shape", image, start=1)))


def _rows_near(graph: Graph, centres: str, reach: str) -> str:
    """Returns for each centre the numbers of all the rows within `reach`, some of which may lie outside the image."""
    first = graph.cast(graph("Floor", graph("Add", graph("Sub", centres, reach), 0.5)), int)
    count = graph.cast(graph("Ceil", graph("Mul", reach, 2.0)), int)
    return graph("Add", graph("Unsqueeze", first, [1]), graph("Range", 0, graph("Squeeze", count, [0]), 1))


def _centres(graph: Graph, start: str, stop: str, count: str) -> tuple[str, str]:
    """Returns where `count` new pixels lie that cover the old ones from `start` to `stop`, and the step between them.

    They are rounded and summed as in Pillow, since that decides which old pixel is the nearest.
    """
    start = graph.cast(start, np.float32)
    stop = graph.cast(stop, np.float32)
    step = graph("Div", graph.cast(graph("Sub", stop, start), np.float64), graph.cast(count, np.float64))
    first = graph("Add", graph.cast(start, np.float64), graph("Mul", step, 0.5))
    steps = graph("Slice", graph.joined(first, graph("Expand", step, count)), [0], count)
    return graph("CumSum", steps, 0), step


def _triangle(graph: Graph, x: str) -> str:
    return graph("Max", graph("Sub", 1.0, x), 0.0)


def _cubic(graph: Graph, x: str) -> str:
    """Keys' filter with a = −0.5."""

    def polynomial(*coefficients: float) -> str:
        value = graph("Identity", coefficients[0])
        for coefficient in coefficients[1:]:
            value = graph("Add", graph("Mul", value, x), coefficient)
        return value

    outer = graph("Where", graph("Less", x, 2.0), polynomial(-0.5, 2.5, -4.0, 2.0), 0.0)
    return graph("Where", graph("Less", x, 1.0), polynomial(1.5, -2.5, 0.0, 1.0), outer)


def _lanczos(graph: Graph, x: str) -> str:
    def sinc(scale: float) -> str:
        angle = graph("Max", graph("Mul", x, math.pi * scale), 1e-9)
        return graph("Div", graph("Sin", angle), angle)

    return graph("Where", graph("Less", x, 3.0), graph("Mul", sinc(1), sinc(1 / 3)), 0.0)


# Each filter, and the distance in pixels from which it is zero.
_FILTERS: dict[str, tuple[Callable[[Graph, str], str], float]] = {
    "bilinear": (_triangle, 1.0),
    "bicubic": (_cubic, 2.0),
    "lanczos": (_lanczos, 3.0),
}
