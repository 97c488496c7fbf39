"""The graph from a batch of the model's own inputs to their scores, for a detector from `oodbench.fit`."""

from collections.abc import Sequence

import numpy as np
import torch

from oodbench.data.tensors import takes_tokens
from oodbench.engine.backbones.tokens import token_inputs
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError
from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.scoring import ScoringGraph
from oodbench.line.onnx.tracing import Traced, trace_batch
from oodbench.protocol.schema import Input

BATCH = "batch"  # the name of the first axis
_TRACED_SAMPLES = 3  # this and the next are only examples, for a graph in which they may vary
_TRACED_TOKENS = 7


def batch_graph(fitted: Fitted, spec: Input) -> ScoringGraph:
    """Returns the graph that scores a batch of any size as `fitted` does.

    Code that must know the size of its batch cannot be traced for every size. Its graph takes the samples in turn.
    """
    graph = Graph()
    shape = fitted.batch_builder.shape
    kind = spec.sample_kind
    has_tokens = takes_tokens(kind)
    if has_tokens:
        inputs = _token_arrays(graph, token_inputs(fitted.batch_builder.extractors[0].network.module))
        example = torch.ones(_TRACED_SAMPLES, 2, min(_TRACED_TOKENS, shape[-1]))
    else:
        about = "Pixels in [0, 1], red first" if kind.is_image else "Prepared as the training data was"
        inputs = graph.input("inputs", np.float32, [BATCH, *shape], about)
        example = torch.rand(_TRACED_SAMPLES, *shape)

    try:
        traced = trace_batch(fitted, example, varying_axes=(0, 2) if has_tokens else (0,))
        results = traced.named(graph.include(traced.graph, {"inputs": inputs}))
        in_turn = False
    except InputError:
        traced = trace_batch(fitted, torch.ones(1, *shape) if has_tokens else example[:1], varying_axes=())
        results = _in_turn(graph, traced, _padded(graph, inputs, shape[-1]) if has_tokens else inputs)
        in_turn = True

    sums = graph("ReduceSum", graph("Mul", inputs, np.float32(0)), list(range(1, len(shape) + 1)), keepdims=0)
    is_finite = graph("And", graph("Equal", sums, np.float32(0)), graph("Less", graph("Abs", results["score"]), np.inf))
    heat = graph("Squeeze", results["heat"], [1]) if "heat" in results else None
    return ScoringGraph(
        graph, results["score"], heat, is_finite, logits=results.get("logits"), axes=(BATCH,), in_turn=in_turn
    )


def _token_arrays(graph: Graph, names: Sequence[str]) -> str:
    """Adds a tokenizer's outputs as inputs, and returns what `token_arrays` makes of them, at their own length."""
    given = {name: graph.input(name, np.int64, [BATCH, "tokens"], "As the tokenizer gives it") for name in names}
    ids = graph.cast(given["input_ids"], np.float32)
    zeros = graph("Mul", ids, np.float32(0))
    mask = graph("Add", zeros, np.float32(1))
    if "attention_mask" in given:
        mask = graph.cast(given["attention_mask"], np.float32)
    types = graph.cast(given["token_type_ids"], np.float32) if "token_type_ids" in given else zeros
    _, tokens_first = graph.several(2, "TopK", mask, graph("Shape", mask, start=1))  # equal values keep their order
    rows = []
    for values in (ids, types):
        shifted = graph("Mul", graph("Add", values, np.float32(1)), mask)
        rows.append(graph("Unsqueeze", graph("GatherElements", shifted, tokens_first, axis=1), [1]))
    return graph("Concat", *rows, axis=1)


def _padded(graph: Graph, arrays: str, width: int) -> str:
    missing = graph("Sub", [width], graph("Shape", arrays, start=2))
    return graph("Pad", arrays, graph.joined([0, 0, 0, 0, 0], missing))


def _in_turn(graph: Graph, traced: Traced, inputs: str) -> dict[str, str]:
    """Adds a loop that gives each sample to a graph for one. Returns the results for the whole batch, by name."""
    body = graph.inner()
    number = body.input(body.name("number"), np.int64, [])
    go_on = body.input(body.name("go_on"), bool, [])
    body.output(body.name("go_on"), go_on, bool, [])
    sample = body("Gather", inputs, body("Unsqueeze", number, [0]))
    results = traced.named(body.include(traced.graph, {"inputs": sample}))
    for (name, value), declared in zip(results.items(), traced.graph.output, strict=True):
        shape = [axis.dim_value or body.name("size") for axis in declared.type.tensor_type.shape.dim[1:]]
        body.output(body.name(name), body("Squeeze", value, [0]), np.float64 if name == "score" else np.float32, shape)
    count = graph("Gather", graph("Shape", inputs), 0)
    return traced.named(graph.several(len(results), "Loop", count, True, body=body.proto("sample")))
