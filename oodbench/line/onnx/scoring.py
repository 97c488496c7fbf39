"""The graph from a camera's image to its score, heat map and frame check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from oodbench.data.images import tiles
from oodbench.data.images.tiles import Tiling
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted
from oodbench.line.judging.decoding import PartDecoder
from oodbench.line.onnx import preprocessing
from oodbench.line.onnx.frame_check import frame_conditions
from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.heat import placed
from oodbench.line.onnx.preprocessing import Picture
from oodbench.line.onnx.quantising import convolutional_backbones, quantised
from oodbench.line.onnx.runtime import pixel_type
from oodbench.line.onnx.tracing import Traced, trace
from oodbench.protocol.schema import Input


@dataclass(frozen=True)
class ScoringGraph:
    """A graph that has its inputs but no outputs yet, and the names of the values that those are made of."""

    graph: Graph
    score: str  # a float64
    heat: str | None  # H×W, over the original. Only a graph for batches may have none
    frame_ok: str
    int8: Sequence[str] = ()  # the backbones that are quantised
    logits: str | None = None
    axes: Sequence[str] = ()  # that every output has before its own: that of a batch, or none
    in_turn: bool = False  # whether it takes the samples of a batch one after another


def scoring_graph(fitted: Fitted, decoder: PartDecoder, int8_on: Samples | None = None) -> ScoringGraph:
    """Returns the graph that preprocesses an image as `decoder` does, and scores it as `fitted` does.

    With `int8_on`, its backbones are quantised, and those training samples calibrate them. Such a file rounds
    otherwise than the bundle in any case, so it also takes the quick way of resizing.
    """
    spec = decoder.inputs
    is_boxed = decoder.problem.boxed
    graph = Graph()
    image = graph.input("image", pixel_type(spec), ["height", "width", 3], "Upright, red first")
    picture = preprocessing.picture_of(graph, image, spec)
    given, conditions = _part_inputs(graph, decoder)

    whole = spec.scene if is_boxed else spec
    whole_pixels = preprocessing.at_input_size(graph, picture.pixels, whole, quick=int8_on is not None)
    given["scenes"] = preprocessing.as_inputs(graph, whole_pixels, whole)
    box = None  # where the input lies in the original, unless it is all of that
    if is_boxed:
        box = _padded_box(graph, picture, given, decoder)
        given["inputs"] = preprocessing.as_inputs(graph, preprocessing.cut(graph, picture, box, spec), spec)
    else:
        given["inputs"] = given["scenes"]
        if spec.region or spec.resize == "crop":
            box = preprocessing.frame_box(graph, picture, spec)

    seen_shape = fitted.batch_builder.shape  # of a tile, if the image is scored in tiles
    traced = trace(fitted, spec.scene.shape if is_boxed else seen_shape, find_backbones=int8_on is not None)
    detector = traced.graph if int8_on is None else quantised(traced, fitted.batch_builder, int8_on)
    score, heat, logits = _run_detector(graph, replace(traced, graph=detector), given, spec, seen_shape)
    is_finite = graph("Less", graph("Abs", score), np.inf)
    conditions += [*picture.conditions, is_finite]
    if decoder.frame_check:
        conditions += frame_conditions(graph, picture.sides, whole_pixels, decoder.frame_check)
    if heat:
        over_original = placed(graph, heat, box, picture)
    else:
        over_original = graph("Expand", graph.cast(score, np.float32), picture.sides)
    int8 = [] if int8_on is None else sorted(convolutional_backbones(traced))
    return ScoringGraph(graph, score, over_original, graph.all_of(conditions), int8, logits)


def _part_inputs(graph: Graph, decoder: PartDecoder) -> tuple[dict[str, str], list[str]]:
    """Adds an input for each thing that the caller must say about a part.

    Returns the detector's `feature`, `template` and `box`, and the conditions under which they are valid.
    """
    problem = decoder.problem
    given = {
        "feature": graph("Identity", [0]),
        "template": graph("Identity", [0]),
        "box": graph("Identity", np.array([[0, 0, 1, 1]], np.float32)),
    }
    conditions = []
    for key, names in (("feature", problem.features), ("template", problem.templates)):
        if key in decoder.needed:
            index = graph.input(key, np.int64, [], f"Its position, from 0, in: {', '.join(names)}")
            given[key] = graph("Unsqueeze", graph("Clip", index, 0, len(names) - 1), [0])
            conditions.append(graph("Equal", given[key], index))
    if decoder.rules.templates:
        of_features = [problem.templates.index(decoder.rules.template(name) or "") for name in problem.features]
        given["template"] = graph("Gather", of_features, given["feature"])
    if "box" in decoder.needed:
        box = graph.input("box", np.float32, [4], "Left, top, right and bottom, from 0 to 1")
        given["box"] = graph("Unsqueeze", box, [0])
        conditions.append(graph("Less", graph("Gather", box, [0, 1]), graph("Gather", box, [2, 3])))
        conditions += [graph("GreaterOrEqual", box, np.float32(0)), graph("LessOrEqual", box, np.float32(1))]
    return given, conditions


def _padded_box(graph: Graph, picture: Picture, given: dict[str, str], decoder: PartDecoder) -> str:
    """Returns the caller's box in pixels, widened by its feature's pad."""
    pads = [decoder.rules.pad(name) for name in decoder.problem.features or ("",)]
    pad = graph("Gather", np.array(pads, np.float64), given["feature"])
    return preprocessing.padded_box(graph, picture, graph("Squeeze", given["box"], [0]), pad)


def _run_detector(
    graph: Graph, traced: Traced, given: dict[str, str], spec: Input, seen_shape: tuple[int, ...]
) -> tuple[str, str | None, str | None]:
    """Adds the detector's own graph. Returns its score, and its 1×1×H×W heat map and its logits if it has them."""
    detector = traced.graph
    if spec.shape == seen_shape:
        results = traced.named(graph.include(detector, given))
    else:
        results = traced.named(_in_tiles(graph, detector, given, Tiling(spec.sides, seen_shape[1:])))
    logits = graph("Squeeze", results["logits"], [0]) if traced.predicts else None
    return graph("Squeeze", results["score"], [0]), results.get("heat"), logits


def _in_tiles(graph: Graph, detector: onnx.GraphProto, given: dict[str, str], tiling: Tiling) -> list[str]:
    """Scores one tile after another, and joins the scores and any heat maps as `Tiling.join` does."""
    has_heat = len(detector.output) > 1
    body = _score_one_tile(graph.inner(), detector, given, tiling, has_heat)
    zeros = [graph("Expand", np.float32(0), [1, 1, *tiling.image])] * 2 if has_heat else []
    *sums, scores = graph.several(len(zeros) + 1, "Loop", len(tiling.windows), True, *zeros, body=body)
    zero_or_nan = graph("Mul", graph("ReduceSum", scores, [0], keepdims=0), 0.0)  # ReduceMax may pass over a NaN
    highest = graph("Add", graph("ReduceMax", scores, [0], keepdims=0), zero_or_nan)
    return [highest, graph("Div", *sums)] if has_heat else [highest]


def _score_one_tile(
    body: Graph, detector: onnx.GraphProto, given: dict[str, str], tiling: Tiling, has_heat: bool
) -> onnx.GraphProto:
    """Returns the body of the loop over the tiles.

    With heat maps, two sums pass from tile to tile: that of the weighted maps, and that of their weights.
    """
    shape = [1, 1, *tiling.image]
    number = body.input(body.name("number"), np.int64, [])
    go_on = body.input(body.name("go_on"), bool, [])
    body.output(body.name("go_on"), go_on, bool, [])
    sums = [body.input(body.name("sum"), np.float32, shape) for _ in range(2)] if has_heat else []
    start = body("Gather", [[rows.start, columns.start] for rows, columns in tiling.windows], number)
    stop = body("Add", start, list(tiling.tile))
    tile = body("Slice", given["inputs"], start, stop, [2, 3])
    score, *heat = body.include(detector, given | {"inputs": tile, "scenes": tile})
    if has_heat:
        weight = tiles.weight_of(tiling.tile)
        weighted_heat = body("Mul", heat[0], weight)
        margins = body.joined([0, 0], start, [0, 0], body("Sub", list(tiling.image), stop))
        for before, added in zip(sums, (weighted_heat, weight[None, None]), strict=True):
            body.output(body.name("sum"), body("Add", before, body("Pad", added, margins)), np.float32, shape)
    body.output(body.name("score"), score, np.float64, [1])
    return body.proto("tile")
