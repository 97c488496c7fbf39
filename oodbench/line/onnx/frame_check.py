"""The frame check of `line/judging/frame_check.py` in ONNX operators. Tests hold the two together."""

import numpy as np

from oodbench.line.judging.frame_check import FrameCheck
from oodbench.line.onnx.graph import Graph


def frame_conditions(graph: Graph, original_sides: str, pixels: str, check: FrameCheck) -> list[str]:
    """Returns conditions that are all true unless `FrameCheck.fault` finds one. `pixels` are H×W×C, resized."""
    limits = check.limits
    spec = check.meter.inputs
    height, width = spec.sides
    counted = check.meter.counted[1:-1, 1:-1]  # no pixel at an edge counts
    planes = graph.cast(graph("Transpose", pixels, perm=[2, 0, 1]), np.float32)
    shares = np.full((1, spec.channels), 1 / spec.channels, np.float32)  # a product is faster than ReduceMean
    grey = graph("Reshape", graph("MatMul", shares, graph("Reshape", planes, [spec.channels, -1])), [height, width])

    def inner(down: int = 0, right: int = 0) -> str:
        """Returns the grey levels that lie so far from each of those within the edge."""
        return graph("Slice", grey, [1 + down, 1 + right], [height - 1 + down, width - 1 + right])

    def mean(values: str) -> str:
        """Returns the mean of the counted pixels. Rows are summed first, which keeps float32 accurate."""
        if not counted.all():
            values = graph("Mul", values, graph.cast(graph("Identity", counted), np.float32))
        rows = graph.cast(graph("ReduceSum", values, [1]), np.float64)
        return graph("Div", graph("ReduceSum", rows, keepdims=0), float(counted.sum()))

    def rms_at_least(values: str, least: float) -> str:
        return graph("GreaterOrEqual", mean(graph("Mul", values, values)), float(least) ** 2)

    levels = inner()
    brightness = mean(levels)
    deviations = graph("Sub", levels, graph.cast(brightness, np.float32))
    doubled = graph("Add", levels, levels)
    across = graph("Sub", graph("Add", inner(right=-1), inner(right=1)), doubled)
    down = graph("Sub", graph("Add", inner(down=-1), inner(down=1)), doubled)
    return [
        _has_usual_proportions(graph, original_sides, check),
        graph("GreaterOrEqual", brightness, limits.darkest),
        graph("LessOrEqual", brightness, limits.brightest),
        rms_at_least(deviations, limits.contrast),
        rms_at_least(across, limits.detail_across),
        rms_at_least(down, limits.detail_down),
    ]


def _has_usual_proportions(graph: Graph, original_sides: str, check: FrameCheck) -> str:
    sides = graph.cast(original_sides, np.float64)
    ratio = graph("Div", graph("Gather", sides, 1), graph("Gather", sides, 0))
    wide_enough = graph("GreaterOrEqual", ratio, check.limits.narrowest)
    narrow_enough = graph("LessOrEqual", ratio, check.limits.widest)
    resized_already = graph("Equal", original_sides, list(check.meter.inputs.sides))
    return graph("Or", graph.all_of([wide_enough, narrow_enough]), graph.all_of([resized_already]))
