"""The steps of `preprocess.py` and `framing.py` of `data/images` in ONNX operators. Tests hold the two together."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench.data.images import framing, masks
from oodbench.data.images.preprocess import EVEN_MEDIAN
from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.resizing import resized, resized_box
from oodbench.protocol.schema import Input

_LUMA = np.array([19595, 38470, 7471], np.float32) / 65536  # Pillow's weights of red, green and blue


@dataclass(frozen=True)
class Picture:
    """The graph's image once it is 8-bit, has the input's channels, and is painted and cut to its region."""

    pixels: str  # H×W×C
    sides: str  # the height and width of the original
    ignored: str | None  # H×W truth values over the original
    conditions: list[str]  # all true unless the bundle would refuse the image


def picture_of(graph: Graph, image: str, spec: Input) -> Picture:
    """Takes the steps that come before the resizing."""
    sides = graph("Shape", image, end=2)
    conditions = []
    if spec.bits:
        white = 2.0**spec.bits - 1
        conditions.append(graph("LessOrEqual", graph("ReduceMax", graph.cast(image, np.float64)), white))
        image = _in_eight_bits(graph, image, 0.0, white)
    elif spec.range:
        image = _in_eight_bits(graph, image, *spec.range)

    if spec.channels == 1:
        pixel_rows = graph.cast(graph("Reshape", image, [-1, 3]), np.float32)  # one product, and not one for each row
        grey = graph("Reshape", graph("MatMul", pixel_rows, _LUMA[:, None]), graph.joined(sides, [1]))
        image = graph.cast(graph("Add", grey, np.float32(0.5)), np.uint8)

    ignored = None
    if spec.ignore:
        mask = masks.read_mask(Path(spec.ignore), black_background=True)
        conditions.append(_same_proportions(graph, sides, mask.shape))
        stored_marks = graph("Identity", mask[..., None].astype(np.uint8))
        marks = graph.cast(resized(graph, stored_marks, sides, "nearest"), bool)
        image = graph("Where", marks, np.uint8(framing.IGNORED), image)
        ignored = graph("Squeeze", marks, [2])

    if spec.region:
        left, top, right, bottom = spec.region
        conditions.append(graph("GreaterOrEqual", sides, [bottom, right]))
        starts = graph("Min", [top, left], graph("Sub", sides, 1))  # so that a frame which is too small still runs
        image = graph("Slice", image, starts, [bottom, right], [0, 1])
    return Picture(image, sides, ignored, conditions)


def _in_eight_bits(graph: Graph, image: str, black: float, white: float) -> str:
    above_black = graph("Sub", graph.cast(image, np.float64), float(black))
    return graph.as_bytes(graph("Mul", above_black, 255 / (white - black)))


def at_input_size(graph: Graph, pixels: str, spec: Input, quick: bool = False) -> str:
    """Returns the picture at the input's size: stretched, or covering it and cut to its centre.

    `quick` allows it to round otherwise than Pillow.
    """
    sides = graph("Identity", list(spec.sides))
    if spec.resize == "stretch":
        return resized(graph, pixels, sides, spec.interpolation, quick)
    old = graph("Shape", pixels, end=2)
    least = [spec.resize_to] * 2 if spec.resize_to else list(spec.sides)
    in_proportion = graph("Div", graph("Mul", least[::-1], old), graph("Gather", old, [1, 0]))
    covering = graph("Max", least, in_proportion)
    excess = graph.cast(graph("Sub", covering, sides), np.float64)
    starts = graph.cast(graph("Round", graph("Div", excess, 2.0)), int)
    covering_pixels = resized(graph, pixels, covering, spec.interpolation, quick)
    return graph("Slice", covering_pixels, starts, graph("Add", starts, sides))


def padded_box(graph: Graph, picture: Picture, box: str, pad: str) -> str:
    """Returns in pixels a box that is given in shares, widened by `pad`, as far as it lies within the image."""
    box = graph.cast(box, np.float64)
    low = graph("Gather", box, [0, 1])
    high = graph("Gather", box, [2, 3])
    margin = graph("Mul", graph("Sub", high, low), pad)
    widened = graph.joined(graph("Sub", low, margin), graph("Add", high, margin))
    within_image = graph("Min", graph("Max", widened, 0.0), 1.0)
    return graph("Mul", within_image, graph.cast(graph("Gather", picture.sides, [1, 0, 1, 0]), np.float64))


def cut(graph: Graph, picture: Picture, box: str, spec: Input) -> str:
    """Returns a box from `padded_box`, stretched to the input's size."""
    return resized_box(graph, picture.pixels, box, graph("Identity", list(spec.sides)), spec.interpolation)


def as_inputs(graph: Graph, pixels: str, spec: Input) -> str:
    """Returns H×W×C pixels at the input's size as a batch of one for the detector, evened out if `exposure` says so."""
    if spec.exposure == "even":
        count = int(np.prod(spec.shape))
        values = graph.cast(pixels, np.float64)
        ordered, _ = graph.several(2, "TopK", graph("Reshape", values, [-1]), [count])
        median = graph("ReduceMean", graph("Gather", ordered, [(count - 1) // 2, count // 2]), keepdims=0)
        pixels = graph.as_bytes(graph("Mul", values, graph("Div", float(EVEN_MEDIAN), graph("Max", median, 1.0))))
    planes = graph("Reshape", graph("Transpose", pixels, perm=[2, 0, 1]), [1, *spec.shape])
    return graph("Div", graph.cast(planes, np.float32), np.float32(255))


def frame_box(graph: Graph, picture: Picture, spec: Input) -> str:
    """Returns where in the original a whole image's input comes from, as `framing.Frame.of` does."""
    size = graph.cast(graph("Gather", graph("Shape", picture.pixels), [1, 0]), np.float64)
    corner = [float(value) for value in (spec.region or (0, 0))[:2]]
    margin = graph("Identity", [0.0, 0.0])
    if spec.resize == "crop":
        wanted = [float(side) for side in spec.sides[::-1]]
        scale = graph("ReduceMin", graph("Div", size, float(spec.resize_to) if spec.resize_to else wanted))
        margin = graph("Div", graph("Sub", size, graph("Mul", scale, wanted)), 2.0)
    return graph.joined(graph("Add", corner, margin), graph("Sub", graph("Add", corner, size), margin))


def _same_proportions(graph: Graph, sides: str, other: tuple[int, ...]) -> str:
    """Returns whether the image could be a picture of the `other` sides resized, as `masks.same_proportions` does."""
    crossed = graph("Mul", sides, list(other[::-1]))
    difference = graph("Abs", graph("Sub", graph("Gather", crossed, 0), graph("Gather", crossed, 1)))
    return graph("LessOrEqual", difference, graph("Max", graph("ReduceMax", sides, keepdims=0), max(other)))
