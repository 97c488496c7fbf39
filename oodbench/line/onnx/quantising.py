"""Quantises the convolutional backbones in a detector's graph to int8, with ONNX Runtime's static quantiser.

The detector's own arithmetic stays in float32. So do transformers, whose few large activations would leave the others
almost no levels.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from oodbench import progress
from oodbench.data.samples import Samples
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.values import BatchValues
from oodbench.engine.onnx_runtime import import_onnxruntime
from oodbench.errors import InputError
from oodbench.line.onnx.graph import as_model
from oodbench.line.onnx.tracing import Traced, quietly

EXAMPLES = 32  # training images or tiles that give the activations' ranges
SPOTTED = 4  # of those, which are shown again with a black and a white spot
SPOT_SHARE = 8  # an image's side over a spot's

_QUANTISED = ["Conv", "Add", "Relu", "MaxPool"]
_OF_TRANSFORMERS = {"Softmax", "LayerNormalization"}


def convolutional_backbones(traced: Traced) -> dict[str, Set[str]]:
    """Returns those of `traced.backbones` that are quantised. Raises an error if there is none."""
    found = {}
    for name, values in traced.backbones.items():
        operators = {node.op_type for node in traced.graph.node if node.output[0] in values}
        if "Conv" in operators and not operators & _OF_TRANSFORMERS:
            found[name] = values
    if not found:
        raise InputError("--int8 quantises convolutional backbones, and it reads none, so leave that option out")
    return found


def quantised(traced: Traced, builder: BatchBuilder, train: Samples) -> onnx.GraphProto:
    """Returns the graph with its convolutional backbones in int8, calibrated on some of the training samples."""
    import_onnxruntime()
    from onnxruntime import quantization

    in_backbones = set().union(*convolutional_backbones(traced).values())
    model = as_model(traced.graph)
    _fold_into_convolutions(model.graph, in_backbones)
    constants = {constant.name for constant in model.graph.initializer}
    chosen = []
    for node in model.graph.node:
        node.name = node.output[0]
        adds_constant = node.op_type == "Add" and not constants.isdisjoint(node.input)
        if node.name in in_backbones and node.op_type in _QUANTISED and not adds_constant:
            chosen.append(node.name)

    examples = _examples(builder, train)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Mapping[str, np.ndarray] | None:
            return next(examples, None)

    with tempfile.TemporaryDirectory() as folder, quietly():
        source = Path(folder, "float.onnx")
        target = Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=_QUANTISED,
            nodes_to_quantize=chosen,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # to weights of 7 bits. Without VNNI, a CPU adds two products in 16 bits, and saturates
        )
        return onnx.load(target).graph


def _examples(builder: BatchBuilder, train: Samples) -> Iterator[dict[str, np.ndarray]]:
    """Yields inputs of the detector's graph.

    What lies beyond the examples' range is clipped. Without the spots, a defect that is brighter or darker than
    anything on a good part would be clipped to look like one.
    """
    seen = builder.tiles(train)
    rows = np.random.default_rng(0).permutation(len(seen))[:EXAMPLES].tolist()
    with progress.task("calibrating int8", len(rows)) as advance:
        for number, row in enumerate(rows):
            values = BatchValues(builder, seen[row : row + 1])
            images = {"inputs": values.inputs.numpy(), "scenes": values.scenes.numpy()}
            about = {name: getattr(values.meta, name).numpy() for name in ("feature", "template", "box")}
            yield images | about
            if number < SPOTTED:
                yield {name: _with_spots(image) for name, image in images.items()} | about
            advance(1)


def _with_spots(images: np.ndarray) -> np.ndarray:
    """Returns N×C×H×W images with a black square to the left of the middle, and a white one to its right."""
    height, width = images.shape[2:]
    side = max(1, min(height, width) // SPOT_SHARE)
    spotted = images.copy()
    for left, level in ((width // 4, 0), (3 * width // 4, 1)):
        spotted[..., height // 2 : height // 2 + side, left : left + side] = level
    return spotted


def _fold_into_convolutions(graph: onnx.GraphProto, within: Set[str]) -> None:
    """Makes the scale and the shift of each batch norm a part of the convolution before it, as int8 kernels need."""
    constants = {constant.name: constant for constant in graph.initializer}
    readers = Counter(name for node in graph.node for name in node.input)
    convolutions = {node.output[0]: node for node in graph.node if node.op_type == "Conv" and node.output[0] in within}
    for node in list(graph.node):
        if node.op_type not in ("Mul", "Add") or node.input[0] not in convolutions or readers[node.input[0]] > 1:
            continue
        convolution = convolutions[node.input[0]]
        if not all(name in constants for name in (*convolution.input[1:], node.input[1])):
            continue
        weights, *biases = (numpy_helper.to_array(constants[name]) for name in convolution.input[1:])
        bias = biases[0] if biases else np.zeros(len(weights), np.float32)
        operand = numpy_helper.to_array(constants[node.input[1]])
        if operand.shape != (len(weights), 1, 1):
            continue
        if node.op_type == "Mul":
            folded = {"weights": weights * operand[..., None], "bias": bias * operand.ravel()}
        else:
            folded = {"weights": weights, "bias": bias + operand.ravel()}
        del convolution.input[1:]
        for role, array in folded.items():
            constant = numpy_helper.from_array(array, f"{node.output[0]}/{role}")
            constants[constant.name] = constant
            convolution.input.append(constant.name)
        convolution.output[0] = node.output[0]
        convolutions[node.output[0]] = convolution
        graph.node.remove(node)

    read = {name for node in graph.node for name in node.input}
    kept = [constant for name, constant in constants.items() if name in read]
    del graph.initializer[:]
    graph.initializer.extend(kept)
    del graph.value_info[:]
