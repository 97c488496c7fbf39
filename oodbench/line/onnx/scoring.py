"""The graph from a camera's image to its score, heat map and frame check."""

from dataclasses import dataclass

import numpy as np
import onnx

from oodbench.data.images import tiles
from oodbench.data.images.tiles import Tiling
from oodbench.engine.fitted import Fitted
from oodbench.line.judging.decoding import PartDecoder
from oodbench.line.judging.frame_check import FrameCheck
from oodbench.line.onnx import preprocessing
from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.preprocessing import Picture
from oodbench.line.onnx.tracing import trace


@dataclass(frozen=True)
class Scoring:
    """A graph that has its inputs but no outputs yet, and the names of the values that those are made of."""

    graph: Graph
    score: str  # a float64
    heat: str  # H×W, over the original
    frame_ok: str


def scoring_graph(fitted: Fitted, decoder: PartDecoder) -> Scoring:
    spec, boxed, graph = decoder.inputs, decoder.problem.boxed, Graph()
    image = graph.input("image", preprocessing.pixel_type(spec), ["height", "width", 3], "Upright, red first")
    picture = preprocessing.picture_of(graph, image, spec)
    given, conditions = _part_inputs(graph, decoder)
    whole = spec.scene if boxed else spec
    pixels = preprocessing.at_input_size(graph, picture.pixels, whole)
    given["inputs"] = given["scenes"] = preprocessing.as_inputs(graph, pixels, whole)
    if boxed:
        pads = [decoder.rules.pad(name) for name in decoder.problem.features or ("",)]
        pad = graph("Gather", np.array(pads, np.float64), given["feature"])
        box = preprocessing.padded_box(graph, picture, graph("Squeeze", given["box"], [0]), pad)
        given["inputs"] = preprocessing.as_inputs(graph, preprocessing.cut(graph, picture, box, spec), spec)
    else:
        box = preprocessing.frame_box(graph, picture, spec)
    detector = trace(fitted, whole.shape if boxed else fitted.batch_builder.shape)
    if spec.shape == fitted.batch_builder.shape:
        score, *heat = graph.include(detector, given)
    else:
        score, *heat = _in_tiles(graph, detector, given, Tiling(spec.sides, fitted.batch_builder.shape[1:]))
    score = graph("Squeeze", score, [0])
    conditions += [*picture.conditions, graph("Less", graph("Abs", score), np.inf)]
    if decoder.frame_check:
        conditions += _frame_conditions(graph, picture, pixels, decoder.frame_check)
    if heat:
        over_original = preprocessing.placed(graph, heat[0], box, picture)
    else:
        over_original = graph("Expand", graph.cast(score, np.float32), picture.sides)
    return Scoring(graph, score, over_original, graph.all_of(conditions))


def _part_inputs(graph: Graph, decoder: PartDecoder) -> tuple[dict[str, str], list[str]]:
    """Adds an input for each thing that the caller must say about a part.

    Returns the detector's `feature`, `template` and `box`, and the conditions under which they are valid.
    """
    problem, rules = decoder.problem, decoder.rules
    given = {"feature": graph("Identity", [0]), "template": graph("Identity", [0])}
    given["box"], conditions = graph("Identity", np.array([[0, 0, 1, 1]], np.float32)), []
    for key, names in (("feature", problem.features), ("template", problem.templates)):
        if key in decoder.needed:
            index = graph.input(key, np.int64, [], f"Its position, from 0, in: {', '.join(names)}")
            given[key] = graph("Unsqueeze", graph("Clip", index, 0, len(names) - 1), [0])
            conditions.append(graph("Equal", given[key], index))
    if rules.templates:
        of_features = [problem.templates.index(rules.template(name) or "") for name in problem.features]
        given["template"] = graph("Gather", of_features, given["feature"])
    if "box" in decoder.needed:
        box = graph.input("box", np.float32, [4], "Left, top, right and bottom, from 0 to 1")
        given["box"] = graph("Unsqueeze", box, [0])
        conditions.append(graph("Less", graph("Gather", box, [0, 1]), graph("Gather", box, [2, 3])))
        conditions += [graph("GreaterOrEqual", box, np.float32(0)), graph("LessOrEqual", box, np.float32(1))]
    return given, conditions


def _in_tiles(graph: Graph, detector: onnx.GraphProto, given: dict[str, str], tiling: Tiling) -> list[str]:
    """Scores one tile after another, and joins the scores and any heat maps as `Tiling.join` does."""
    body, has_heat = graph.inner(), len(detector.output) > 1
    shape, weight = [1, 1, *tiling.image], tiles.weight_of(tiling.tile)
    # The sum of the weighted heat maps, and the sum of their weights, pass from tile to tile.
    sums = [body.input(body.name("sum"), np.float32, shape) for _ in range(2 if has_heat else 0)]
    start = body.input(body.name("start"), np.int64, [2])
    stop = body("Add", start, list(tiling.tile))
    tile = body("Slice", given["inputs"], start, stop, [2, 3])
    score, *heat = body.include(detector, given | {"inputs": tile, "scenes": tile})
    if has_heat:
        around = body.joined([0, 0], start, [0, 0], body("Sub", list(tiling.image), stop))
        for before, added in zip(sums, (body("Mul", heat[0], weight), weight[None, None]), strict=True):
            body.output(body.name("sum"), body("Add", before, body("Pad", added, around)), np.float32, shape)
    body.output(body.name("score"), score, np.float64, [1])
    zeros = [graph("Expand", np.float32(0), shape) for _ in sums]
    starts = [[rows.start, columns.start] for rows, columns in tiling.windows]
    *sums, scores = graph.several(len(sums) + 1, "Scan", *zeros, starts, body=body.proto("tile"), num_scan_inputs=1)
    finite = graph("Mul", graph("ReduceSum", scores, [0], keepdims=0), 0.0)  # NaN if any tile's score is
    highest = graph("Add", graph("ReduceMax", scores, [0], keepdims=0), finite)
    return [highest, graph("Div", *sums)] if has_heat else [highest]


def _frame_conditions(graph: Graph, picture: Picture, pixels: str, check: FrameCheck) -> list[str]:
    """Returns conditions that are all true unless `FrameCheck.fault` finds one. `pixels` are H×W×C."""
    limits, counted, (height, width) = check.limits, check.meter.counted, check.meter.inputs.sides
    channels = check.meter.inputs.channels
    grey = graph("MatMul", graph.cast(pixels, np.float32), np.full(channels, 1 / channels, np.float32))
    weights = graph.cast(graph("Identity", counted), np.float32)

    def mean(values: str) -> str:
        """Rows are summed first, which keeps float32 accurate."""
        rows = graph.cast(graph("ReduceSum", graph("Mul", values, weights), [1]), np.float64)
        return graph("Div", graph("ReduceSum", rows, keepdims=0), float(counted.sum()))

    def rms_at_least(values: str, least: float) -> str:
        return graph("GreaterOrEqual", mean(graph("Mul", values, values)), float(least) ** 2)

    def second_differences(kernel_shape: list[int], pads: list[int]) -> str:
        kernel = np.array([1, -2, 1], np.float32).reshape(1, 1, *kernel_shape)
        return graph("Squeeze", graph("Conv", graph("Reshape", grey, [1, 1, height, width]), kernel, pads=pads), [0, 1])

    brightness, sides = mean(grey), graph.cast(picture.sides, np.float64)
    ratio = graph("Div", graph("Gather", sides, 1), graph("Gather", sides, 0))
    in_proportion = [graph("GreaterOrEqual", ratio, limits.narrowest), graph("LessOrEqual", ratio, limits.widest)]
    resized_already = [graph("Equal", picture.sides, [height, width])]
    return [
        graph("Or", graph.all_of(in_proportion), graph.all_of(resized_already)),
        graph("GreaterOrEqual", brightness, limits.darkest),
        graph("LessOrEqual", brightness, limits.brightest),
        rms_at_least(graph("Sub", grey, graph.cast(brightness, np.float32)), limits.contrast),
        rms_at_least(second_differences([1, 3], [0, 1, 0, 1]), limits.detail_across),
        rms_at_least(second_differences([3, 1], [1, 0, 1, 0]), limits.detail_down),
    ]
