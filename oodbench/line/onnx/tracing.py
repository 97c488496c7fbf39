"""Turns a fitted detector's `score`, with its backbones, into an ONNX graph for one input or for a batch."""

import io
import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import optimizer
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from oodbench.contract.batch import Batch, Meta, Scores
from oodbench.contract.members import all_needs, with_descendants
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.needs import needs_outputs
from oodbench.engine.batches.values import BatchValues
from oodbench.engine.fitted import Fitted
from oodbench.engine.state import modules_of
from oodbench.errors import InputError, describe
from oodbench.line.onnx.graph import OPSET

_LARGEST_HEAT_MAP = 128  # positions a side, up to which matrix products enlarge it
_LARGEST_BATCH = 10_000  # up to which a graph for any batch must hold


@dataclass(frozen=True)
class Traced:
    """A detector's graph, with the inputs of `_DetectorModule`. It gives the score, any heat map and any logits."""

    graph: onnx.GraphProto
    backbones: Mapping[str, Set[str]]  # the values that each backbone computes, by its name, if they were asked for
    predicts: bool = False

    def named(self, results: Sequence[str]) -> dict[str, str]:
        """Returns values that stand for its outputs by their names: `score`, and perhaps `heat` and `logits`."""
        names = ["score", "heat", "logits"] if len(results) > 1 + self.predicts else ["score", "logits"]
        return dict(zip(names, results, strict=False))


class _BatchWithoutRandomness(Batch):
    """Refuses the random numbers that a batch draws from its samples' hashes, which a graph does not have."""

    def uniform(self, shape: Sequence[int] = (), draw: int = 0) -> Tensor:
        raise InputError("it draws random numbers from a hash of each image")

    normal = uniform


class _ForOnnx(TorchFunctionMode):
    """Spells out what ONNX has no operator for, and refuses what cannot be spelt out."""

    def __init__(self) -> None:
        super().__init__()
        self._batch_norms: dict[tuple[int, ...], tuple[Any, Tensor, Tensor]] = {}  # by the ids of their tensors

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.autograd.grad, torch.Tensor.backward):
            raise InputError("it takes gradients")
        if function is torch.cdist and args[2:] == () and kwargs.get("p", 2) == 2:
            return _euclidean_distances(*args)
        if function is nn.functional.batch_norm and not kwargs.get("training"):
            return self._batch_norm(*args, **kwargs)
        if function is nn.functional.gelu and kwargs.get("approximate", "none") == "none":
            return _gelu(*args)
        if function is nn.functional.interpolate:
            return _interpolated(*args, **kwargs)
        if function in (torch.split, Tensor.split) and _splits_a_varying_axis(*args, **kwargs):
            return (args[0],)  # it only saves memory, and a graph cannot have a varying number of pieces
        return function(*args, **kwargs)

    def _batch_norm(
        self, values: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float, **_: Any
    ) -> Tensor:
        """Batch norm as a scale and a shift, since torch 2.6 fails to export the operator itself.

        They are kept from the pass before the export, which spares that most of a convolutional network's steps.
        """
        tensors = (mean, variance, weight, bias)
        key = (*map(id, tensors), values.ndim)
        if key not in self._batch_norms:
            scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
            shift = (0 if bias is None else bias) - mean * scale
            per_channel = (-1, *[1] * (values.ndim - 2))
            self._batch_norms[key] = (tensors, scale.reshape(per_channel), shift.reshape(per_channel))
        _kept_alive, scale, shift = self._batch_norms[key]
        return values * scale + shift


def _splits_a_varying_axis(tensor: Tensor, size: Any = None, dim: int = 0, **_: Any) -> bool:
    return isinstance(size, int) and size > 1 and isinstance(tensor.shape[dim], torch.SymInt)


def _euclidean_distances(points: Tensor, others: Tensor) -> Tensor:
    squares = points.square().sum(-1)[..., None] + others.square().sum(-1)[..., None, :]
    return (squares - 2 * points @ others.mT).clamp(min=0).sqrt()


def _gelu(values: Tensor) -> Tensor:
    """ONNX Runtime fuses the steps into one in this order, and not in the exporter's."""
    return values * (torch.erf(values / math.sqrt(2)) + 1) * 0.5


def _interpolated(images: Tensor, **options: Any) -> Tensor:
    """Resizes by two matrix products where ONNX's Resize falls short.

    Not every runtime antialiases in it, and they enlarge a heat map several times more slowly.
    """
    resized = nn.functional.interpolate(images, **options)
    if not (options["antialias"] or _enlarges_a_heat_map(images.shape, resized.shape, options)):
        return resized
    height, width = images.shape[2:]
    new_height, new_width = resized.shape[2:]
    mode = options["mode"]
    return _resizing(height, new_height, mode).T @ images @ _resizing(width, new_width, mode)


def _enlarges_a_heat_map(old: Sequence[int], new: Sequence[int], options: Mapping[str, Any]) -> bool:
    """Returns whether one small channel is enlarged bilinearly, which torch and Pillow do alike."""
    is_plain = options["mode"] == "bilinear" and not (options["align_corners"] or options["scale_factor"])
    if not is_plain or not all(isinstance(side, int) for side in (*old[1:], *new[1:])):
        return False
    sides = zip(old[2:], new[2:], strict=True)
    return old[1] == 1 and all(before <= min(after, _LARGEST_HEAT_MAP) for before, after in sides)


def _resizing(old: int, new: int, mode: str) -> Tensor:
    """Returns the old×new matrix by which Pillow resizes a row."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return torch.tensor(np.array(identity.resize((new, old), Image.Resampling[mode.upper()])))


class _DetectorModule(nn.Module):
    """Gives the scores of a batch, any N×1×H×W heat maps at the size of the inputs, and a classifier's logits.

    After those comes a sum of all that the detector reads from each of the `marked` backbones.
    """

    def __init__(self, fitted: Fitted, marked: Sequence[FeatureExtractor]) -> None:
        super().__init__()
        self.fitted = fitted
        self.marked = marked
        self.for_onnx = _ForOnnx()

    def forward(self, inputs: Tensor, scenes: Tensor, feature: Tensor, template: Tensor, box: Tensor) -> Any:
        batch_builder = self.fitted.batch_builder
        given = BatchValues(batch_builder, None)  # type: ignore[arg-type]
        given.inputs = inputs
        given.scenes = scenes
        given.meta = Meta(feature, template, box)
        with self.for_onnx:
            batch = _BatchWithoutRandomness(feature, batch_builder.content(given))
            logits = [batch.logits.clone()] if batch_builder.predicts else []
            scores = self.fitted.detector.score(batch)
            marks = [self._sum_of_results(given, extractor) for extractor in self.marked]
            if not isinstance(scores, Scores):
                return scores.double().reshape(-1), *logits, *marks
            heat = scores.maps[:, None].float()
            if heat.shape[2:] != inputs.shape[2:]:
                heat = nn.functional.interpolate(heat, inputs.shape[2:], mode="bilinear")
            return scores.values.double().reshape(-1), heat, *logits, *marks

    def _sum_of_results(self, given: BatchValues, extractor: FeatureExtractor) -> Tensor:
        results = [given.inputs, *given.maps(extractor).values()]
        if self.fitted.batch_builder.predicts or needs_outputs(all_needs(self.fitted.detector)):
            results.append(given.features([extractor]))
        return torch.stack([result.sum() for result in results]).sum()


class _BatchModule(_DetectorModule):
    """Takes only the inputs."""

    def forward(self, inputs: Tensor) -> Any:  # type: ignore[override]
        index = inputs.new_zeros(inputs.shape[0], dtype=torch.long)
        whole = torch.tensor([[0.0, 0.0, 1.0, 1.0]]).expand(inputs.shape[0], 4)
        return super().forward(inputs, inputs, index, index, whole)


def trace_batch(fitted: Fitted, example: Tensor, varying_axes: Sequence[int]) -> Traced:
    """Returns the graph for `inputs` like the example, of any length along these axes. The fit is as for `trace`."""
    shapes = [dict.fromkeys(varying_axes, torch.export.Dim.DYNAMIC)] if varying_axes else None
    return _export(_BatchModule(fitted, ()), {"inputs": example}, shapes)


def trace(fitted: Fitted, scene_shape: Sequence[int], find_backbones: bool = False) -> Traced:
    """Returns the detector's graph. The fit must be on the CPU, in float32."""
    marked = list(dict.fromkeys(fitted.batch_builder.extractors)) if find_backbones else []
    index = torch.zeros(1, dtype=torch.long)
    examples: Mapping[str, Tensor] = {
        "inputs": torch.rand(1, *fitted.batch_builder.shape),
        "scenes": torch.rand(1, *scene_shape),
        "feature": index,
        "template": index.clone(),
        "box": torch.tensor([[0.0, 0.0, 1.0, 1.0]]),
    }
    return _export(_DetectorModule(fitted, marked), examples)


def _export(module: _DetectorModule, examples: Mapping[str, Tensor], dynamic_shapes: Any = None) -> Traced:
    fitted = module.eval().fitted
    arguments = tuple(examples.values())
    for detector in with_descendants(fitted.detector):
        for own in modules_of(detector):
            own.requires_grad_(False)
    try:
        with torch.no_grad(), quietly():
            module(*arguments)  # whatever is worked out on first use must not be part of the graph
            program = torch.export.export(module, arguments, dynamic_shapes=dynamic_shapes, strict=False)
            if dynamic_shapes and _limits_the_batch(program):
                raise InputError("its code holds only for small batches")
            written = torch.onnx.export(
                program, input_names=list(examples), opset_version=OPSET, dynamo=True, optimize=False, verbose=False
            )
    except Exception as error:
        raise InputError(_reason(error)) from error
    assert written is not None
    written.optimize()
    backbones: dict[str, set[str]] = {}
    for extractor in reversed(module.marked):
        mark = written.model.graph.outputs.pop()
        backbones.setdefault(extractor.name, set()).update(_computed_for(mark))
    optimizer.remove_unused_nodes(written.model)
    graph = written.model_proto.graph
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return Traced(graph, backbones, fitted.batch_builder.predicts)


def _limits_the_batch(program: torch.export.ExportedProgram) -> bool:
    """Returns whether tracing took a branch that only holds up to some size of batch, which ONNX would not check."""
    [name] = program.graph_signature.user_inputs
    inputs = next(node for node in program.graph.nodes if node.name == name).meta["val"]
    return bool(program.range_constraints[inputs.shape[0].node.expr].upper < _LARGEST_BATCH)


def _computed_for(result: Any) -> set[str]:
    """Returns the names of all the values that this one of the exporter's graph depends on."""
    names = set()
    waiting = [result]
    while waiting:
        value = waiting.pop()
        if value is not None and value.name not in names and value.producer() is not None:
            names.add(value.name)
            waiting += value.producer().inputs
    return names


def _reason(error: BaseException) -> str:
    """Returns the first cause of a failed export in a line."""
    while error.__cause__ and not isinstance(error, InputError):
        error = error.__cause__
    if isinstance(error, InputError):
        return str(error)
    if "DataDependent" in type(error).__name__:
        return "its steps depend on the image's values, and a graph's are fixed"
    return f"its code has a step that ONNX lacks ({describe(error)[:200]})"


@contextmanager
def quietly() -> Iterator[None]:
    """Silences the exporter's remarks on its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
