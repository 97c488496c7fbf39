"""The outputs of an ONNX file: its score, heat map and prediction, and the verdict that the threshold makes."""

from collections.abc import Mapping

import numpy as np

from oodbench.line.bundle.record import BundleRecord
from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.scoring import ScoringGraph


def without_verdict(scoring: ScoringGraph) -> Graph:
    """Returns the graph with the outputs that need no threshold, so that it can score what sets one."""
    graph = scoring.graph.copy()
    graph.output("score", scoring.score, np.float64, scoring.axes)
    if scoring.heat:
        graph.output("heat", scoring.heat, np.float32, [*scoring.axes, "height", "width"])
    graph.output("frame_ok", scoring.frame_ok, bool, scoring.axes)
    if scoring.logits:
        graph.output("logits", scoring.logits, np.float32, [*scoring.axes, "classes"])
    return graph


def with_verdict(scoring: ScoringGraph, record: BundleRecord, good: Mapping[str, np.ndarray]) -> Graph:
    """Returns the graph with all its outputs. `good` has the calibration scores for each of `record.thresholds`."""
    graph = scoring.graph.copy()
    names = list(record.variants) or [""]
    thresholds = [record.thresholds.get(name) for name in names]
    axes = scoring.axes
    frame_ok = scoring.frame_ok
    variant = graph("Identity", 0)
    if record.variants:
        given = graph.input("variant", np.int64, [], f"Its position, from 0, in: {', '.join(names)}")
        variant = graph("Min", graph("Max", given, 0), len(names) - 1)
        has_threshold = graph("Gather", np.array([own is not None for own in thresholds], np.int32), variant)
        frame_ok = graph.all_of([frame_ok, graph("Equal", given, variant), graph.cast(has_threshold, bool)])

    def is_above(limits: list[float]) -> str:
        return graph("Greater", scoring.score, graph("Gather", np.array(limits, np.float64), variant))

    graph.output("score", scoring.score, np.float64, axes, "Higher is more anomalous")
    p_value = _p_value(graph, scoring.score, [good.get(name, np.empty(0)) for name in names], variant)
    graph.output("p_value", p_value, np.float64, axes, "About the share of good parts that score as high")
    bad = graph("Or", is_above([own.value if own else 0 for own in thresholds]), graph("Not", frame_ok))
    graph.output("bad", bad, bool, axes, "The score is above the threshold, or the frame cannot be judged")
    if scoring.heat:
        graph.output("heat", scoring.heat, np.float32, [*axes, "height", "width"], "Where the image is anomalous")
    graph.output("frame_ok", frame_ok, bool, axes, "False if the frame cannot be judged")
    if record.threshold.review:
        is_in_band = is_above([(own.review or own).value if own else 0 for own in thresholds])
        review = graph("And", is_in_band, graph("Not", bad))
        graph.output("review", review, bool, axes, "The score lies in the band below the threshold")
    if scoring.logits and record.classifier:
        prediction = graph("ArgMax", scoring.logits, axis=len(axes), keepdims=0)
        graph.output("prediction", prediction, np.int64, axes, "The class. The metadata's `classes` has the names")
        logit_axes: list[str | int] = [*axes, len(record.classifier.classes)]
        graph.output("logits", scoring.logits, np.float32, logit_axes, "The classifier's")
    return graph


def _p_value(graph: Graph, score: str, good: list[np.ndarray], variant: str) -> str:
    """Returns what `conformal.p_values` does, among the `good` scores at the position `variant`."""
    counts = np.array([len(scores) for scores in good])
    is_own = graph("Equal", np.repeat(np.arange(len(good), dtype=np.int64), counts), variant)
    as_column = graph("Unsqueeze", score, [-1])
    is_as_high = graph("And", is_own, graph("GreaterOrEqual", np.concatenate(good).astype(np.float64), as_column))
    count = graph("ReduceSum", graph.cast(is_as_high, np.float64), [-1], keepdims=0)
    return graph("Div", graph("Add", count, 1.0), graph("Gather", counts + 1.0, variant))
