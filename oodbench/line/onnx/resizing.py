"""Pillow's resizing in ONNX operators, for H×W×C pixels of any size. The two agree within a grey level or two.

ONNX's own Resize is not used. Runtimes compute its antialiasing differently, and OpenVINO leaves it out in silence.
"""

import math
from collections.abc import Callable

import numpy as np

from oodbench.line.onnx.graph import Graph

LARGEST_BLOCK = 8  # of new rows that are made by one matrix product, from all the old ones that any of them reads
_HALVES_UP = np.float32(1e-4)  # Pillow rounds halves up, and ONNX to the even number


def resized(graph: Graph, image: str, sides: str, interpolation: str, quick: bool = False) -> str:
    """Returns the whole image at `sides`, a height and a width."""
    box = graph.joined([0.0, 0.0], graph.cast(graph("Gather", graph("Shape", image), [1, 0]), np.float64))
    return resized_box(graph, image, box, sides, interpolation, quick)


def resized_box(graph: Graph, image: str, box: str, sides: str, interpolation: str, quick: bool = False) -> str:
    """Returns a box of the image at `sides`. `box` is left, top, right and bottom in fractional pixels.

    The width comes first and is rounded, as in Pillow unless the height loses over twice as many pixels. With `quick`,
    a bilinear filter takes the height first, since whole rows are read many times faster than columns. More pixels
    are then a grey level off, which shows in the scores of parts that hardly vary.
    """
    left, top, right, bottom = (graph("Gather", box, corner) for corner in range(4))
    height, width = (graph("Gather", sides, [axis]) for axis in range(2))
    old_width, channels = (graph("Shape", image, start=axis, end=axis + 1) for axis in (1, 2))

    def down(rows: str) -> str:
        return _resized_rows(graph, rows, top, bottom, height, interpolation)

    def across(rows: str) -> str:
        columns = graph("Reshape", graph("Transpose", rows), graph.joined(old_width, [-1]))
        columns = _resized_rows(graph, columns, left, right, width, interpolation)
        return graph("Transpose", graph("Reshape", columns, graph.joined(graph("Mul", width, channels), [-1])))

    def halves_up(values: str) -> str:
        return graph("Add", values, _HALVES_UP)

    rows = graph("Flatten", image)
    if interpolation == "nearest":
        rows = across(down(rows))
    elif quick and interpolation == "bilinear":  # the others overshoot black and white, so their order matters
        rows = graph.cast(graph("Round", halves_up(across(down(rows)))), np.uint8)
    else:
        rows = graph.as_bytes(halves_up(across(rows)))
        rows = graph.as_bytes(halves_up(down(rows)))
    return graph("Reshape", rows, graph.joined(sides, channels))


def resized_map(graph: Graph, values: str, sides: str) -> str:
    """Returns a float32 matrix at `sides`, bilinearly. For a heat map, that is several times faster than Resize."""
    for axis in (1, 0):
        rows = graph("Transpose", values)
        old = graph.cast(graph("Gather", graph("Shape", rows), 0), np.float64)
        count = graph("Gather", sides, [axis])
        values = _resized_rows(graph, rows, graph("Identity", 0.0), old, count, "bilinear")
    return values


def _resized_rows(graph: Graph, rows: str, start: str, stop: str, count: str, interpolation: str) -> str:
    """Returns `count` rows that cover a matrix's from `start` to `stop`. Each is a weighted sum of those near it."""
    last = graph("Sub", graph("Shape", rows, end=1), 1)
    centres, step = _centres(graph, start, stop, count)
    if interpolation == "nearest":
        return graph("Gather", rows, graph("Min", graph.cast(centres, int), last))

    weigh, radius = _FILTERS[interpolation]
    widening = graph("Max", step, 1.0)  # the filter widens as the image shrinks
    block = _block_size(graph, count)
    centres = graph("Reshape", centres, graph.joined([-1], block))
    extent = graph("Mul", step, graph.cast(graph("Sub", block, 1), np.float64))
    near = _rows_near(graph, centres, extent, graph("Mul", widening, radius))
    existing = graph("Min", graph("Max", near, 0), last)
    positions = graph("Unsqueeze", graph("Add", graph.cast(near, np.float64), 0.5), [1])
    offsets = graph("Sub", positions, graph("Unsqueeze", centres, [2]))  # blocks × new rows × old rows
    weights = graph.cast(weigh(graph, graph("Div", graph("Abs", offsets), widening)), np.float32)
    weights = graph("Mul", weights, graph("Unsqueeze", graph.cast(graph("Equal", near, existing), np.float32), [1]))
    weights = graph("Div", weights, graph("ReduceSum", weights, [2]))

    sums = graph("MatMul", weights, graph.cast(graph("Gather", rows, existing), np.float32))
    return graph("Flatten", sums, axis=2)


def _block_size(graph: Graph, count: str) -> str:
    """Returns the largest size that divides `count`. Rows that were left over would take a copy to cut off."""
    sizes = np.arange(1, LARGEST_BLOCK + 1, dtype=np.int64)
    divides = graph("Equal", graph("Mod", count, sizes), 0)
    return graph("ReduceMax", graph("Where", divides, sizes, 1))


def _rows_near(graph: Graph, centres: str, extent: str, reach: str) -> str:
    """Returns for each block the numbers of all the rows within `reach` of its centres. Some lie outside the image.

    `extent` is the distance from a block's first centre to its last.
    """
    lowest = graph("Sub", graph("Gather", centres, [0], axis=1), reach)
    first = graph.cast(graph("Floor", graph("Add", lowest, 0.5)), int)
    span = graph("Add", graph("Mul", reach, 2.0), extent)
    count = graph.cast(graph("Ceil", span), int)
    return graph("Add", first, graph("Range", 0, graph("Squeeze", count, [0]), 1))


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
