"""The frame check of `line/judging/frame_check.py` in ONNX operators. Tests hold the two together."""

import numpy as np

from oodbench.line.judging.frame_check import FrameCheck
from oodbench.line.onnx.graph import Graph

_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)


def frame_conditions(graph: Graph, original_sides: str, pixels: str, check: FrameCheck) -> list[str]:
    """Returns conditions that are all true unless `FrameCheck.fault` finds one. `pixels` are H×W×C, resized."""
    limits = check.limits
    spec = check.meter.inputs
    counted = check.meter.counted
    weights = graph.cast(graph("Identity", counted), np.float32)

    def mean(values: str) -> str:
        """Returns the mean of the counted pixels. Rows are summed first, which keeps float32 accurate."""
        rows = graph.cast(graph("ReduceSum", graph("Mul", values, weights), [1]), np.float64)
        return graph("Div", graph("ReduceSum", rows, keepdims=0), float(counted.sum()))

    def rms_at_least(values: str, least: float) -> str:
        return graph("GreaterOrEqual", mean(graph("Mul", values, values)), float(least) ** 2)

    planes = graph.cast(graph("Transpose", pixels, perm=[2, 0, 1]), np.float32)
    grey = graph("ReduceMean", graph("Reshape", planes, [spec.channels, *spec.sides]), [0], keepdims=0)
    brightness = mean(grey)
    deviations = graph("Sub", grey, graph.cast(brightness, np.float32))
    batch = graph("Reshape", grey, [1, 1, *spec.sides])
    across = graph("Conv", batch, _SECOND_DIFFERENCE.reshape(1, 1, 1, 3), pads=[0, 1, 0, 1])
    down = graph("Conv", batch, _SECOND_DIFFERENCE.reshape(1, 1, 3, 1), pads=[1, 0, 1, 0])
    return [
        _has_usual_proportions(graph, original_sides, check),
        graph("GreaterOrEqual", brightness, limits.darkest),
        graph("LessOrEqual", brightness, limits.brightest),
        rms_at_least(deviations, limits.contrast),
        rms_at_least(graph("Squeeze", across, [0, 1]), limits.detail_across),
        rms_at_least(graph("Squeeze", down, [0, 1]), limits.detail_down),
    ]


def _has_usual_proportions(graph: Graph, original_sides: str, check: FrameCheck) -> str:
    sides = graph.cast(original_sides, np.float64)
    ratio = graph("Div", graph("Gather", sides, 1), graph("Gather", sides, 0))
    wide_enough = graph("GreaterOrEqual", ratio, check.limits.narrowest)
    narrow_enough = graph("LessOrEqual", ratio, check.limits.widest)
    resized_already = graph("Equal", original_sides, list(check.meter.inputs.sides))
    return graph("Or", graph.all_of([wide_enough, narrow_enough]), graph.all_of([resized_already]))
