"""Pillow's resizing in ONNX operators, for H×W×C pixels of any size. The two agree within three grey levels."""

import math
from collections.abc import Callable

import numpy as np

from oodbench.line.onnx.graph import Graph

_MODES = {"bilinear": "linear", "bicubic": "cubic"}


def resized(graph: Graph, image: str, sides: str, interpolation: str) -> str:
    """Returns the whole image at `sides`, a height and a width."""
    if interpolation not in _MODES:
        box = graph.joined([0.0, 0.0], graph.cast(graph("Gather", graph("Shape", image), [1, 0]), np.float64))
        return resized_box(graph, image, box, sides, interpolation)
    batch = graph("Unsqueeze", image, [0])
    shape = graph.joined([1], sides, graph("Shape", image, start=2))
    options = {"mode": _MODES[interpolation], "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    return graph("Squeeze", graph("Resize", batch, "", "", shape, **options), [0])


def resized_box(graph: Graph, image: str, box: str, sides: str, interpolation: str) -> str:
    """Returns a box of the image at `sides`. `box` is left, top, right and bottom in fractional pixels.

    ONNX's own Resize has neither such boxes nor Lanczos' filter, so each axis is multiplied by a matrix of weights.
    The width comes first. Pillow begins with the height if that loses over twice as many pixels, which changes the
    result where a bicubic or Lanczos filter overshoots black or white.
    """
    left, top, right, bottom = (graph("Gather", box, corner) for corner in range(4))
    for axis, start, stop in ((1, left, right), (0, top, bottom)):  # rounding after each, as Pillow does
        centres, step = _centres(graph, start, stop, graph("Gather", sides, [axis]))
        length = graph("Gather", graph("Shape", image), axis)
        if interpolation == "nearest":
            image = graph("Gather", image, graph("Min", graph.cast(centres, int), graph("Sub", length, 1)), axis=axis)
        else:
            weights = _weights(graph, length, centres, step, interpolation)
            equation = "nw,hwc->hnc" if axis == 1 else "nh,hwc->nwc"
            image = graph.as_bytes(graph("Einsum", weights, graph.cast(image, np.float32), equation=equation))
    return image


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


def _weights(graph: Graph, length: str, centres: str, step: str, interpolation: str) -> str:
    """Returns a row for each new pixel, with the weights of all `length` old ones."""
    old = graph("Add", graph.cast(graph("Range", 0, length, 1), np.float64), 0.5)
    offsets = graph("Sub", old, graph("Unsqueeze", centres, [1]))
    distance = graph("Div", graph("Abs", offsets), graph("Max", step, 1.0))  # the filter widens as the image shrinks
    weights = graph.cast(_FILTERS[interpolation](graph, distance), np.float32)
    return graph("Div", weights, graph("ReduceSum", weights, [1]))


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


_FILTERS: dict[str, Callable[[Graph, str], str]] = {"bilinear": _triangle, "bicubic": _cubic, "lanczos": _lanczos}
