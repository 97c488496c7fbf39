"""Tells a picture of a part from a camera's fault: blank, far too dark or bright, blurred, or of other proportions."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.images import preprocess
from oodbench.line.bundle.record import FrameLimits
from oodbench.protocol.schema import Input

LEAST_SIDE = 8  # pixels of the detector's input; less cannot show blur
RARE = 0.01  # of the training images at either end set no limit, so that a dead frame among them does no harm

# How far beyond the training images a frame must lie, as factors.
FLATTER = 4
DARKER = 2.5
BRIGHTER = 2.5
SOFTER = 3
WIDER = 1.05
BRIGHTER_AT_LEAST = 20  # grey levels, for parts on a white ground


@dataclass(frozen=True)
class Measures:
    """What is measured of one frame, in grey levels at the size that the detector sees."""

    size: tuple[int, int]  # the original's width and height
    brightness: float  # the mean
    contrast: float  # the standard deviation
    detail_across: float  # the root mean square of the second differences along the rows
    detail_down: float  # and along the columns


@dataclass(frozen=True)
class FrameMeter:
    """Measures whole images before `input.exposure` evens them out, and only where `input.ignore` lets them count."""

    inputs: Input
    size: tuple[int, int]  # the width and height of a training image

    @classmethod
    def of(cls, inputs: Input, boxed: bool, size: tuple[int, int]) -> "FrameMeter":
        whole = inputs.scene if boxed else inputs
        return cls(whole.once_read.model_copy(update={"exposure": "keep"}), size)

    @functools.cached_property
    def counted(self) -> np.ndarray:
        """H×W truth values: the pixels that are measured. Their neighbours count too, so none lies at an edge."""
        counted = np.ones(self.inputs.sides, bool)
        if self.inputs.ignore:
            counted = preprocess.prepare(Image.new("L", self.size, 255), self.inputs)[0] == 255
        return ndimage.binary_erosion(counted, iterations=2 if self.inputs.ignore else 1)

    def measure(self, image: Image.Image, pixels: np.ndarray | None = None) -> Measures:
        """`pixels` are the image at `inputs`, if the caller has them already."""
        if pixels is None:
            pixels = preprocess.prepare(image, self.inputs)
        grey = pixels.mean(0, dtype=np.float32)
        across = np.diff(grey, 2, axis=1)[self.counted[:, 1:-1]]
        down = np.diff(grey, 2, axis=0)[self.counted[1:-1]]
        values = grey[self.counted]
        return Measures(image.size, float(values.mean()), float(values.std()), _rms(across), _rms(down))


@dataclass(frozen=True)
class FrameCheck:
    meter: FrameMeter
    limits: FrameLimits

    @classmethod
    def of(cls, limits: FrameLimits, inputs: Input, boxed: bool) -> "FrameCheck":
        return cls(FrameMeter.of(inputs, boxed, (limits.width, limits.height)), limits)

    def fault(self, image: Image.Image, pixels: np.ndarray | None = None) -> str:
        """Returns why the frame cannot be judged, or nothing if it can. The arguments are those of `measure`."""
        frame, limits = self.meter.measure(image, pixels), self.limits
        width, height = frame.size
        resized_already = (height, width) == self.meter.inputs.sides
        if not (resized_already or limits.narrowest <= width / height <= limits.widest):
            usual = f"{limits.width}×{limits.height}"
            return f"the frame has other proportions: it is {width}×{height}, and a training image {usual}"
        if frame.brightness < limits.darkest:
            cause, name, value, limit = "far too dark", "brightness", frame.brightness, limits.darkest
        elif frame.brightness > limits.brightest:
            cause, name, value, limit = "far too bright", "brightness", frame.brightness, limits.brightest
        elif frame.contrast < limits.contrast:
            cause, name, value, limit = "nearly blank, or very blurred", "contrast", frame.contrast, limits.contrast
        elif frame.detail_across < limits.detail_across:
            cause, name, value, limit = "blurred", "horizontal detail", frame.detail_across, limits.detail_across
        elif frame.detail_down < limits.detail_down:
            cause, name, value, limit = "blurred", "vertical detail", frame.detail_down, limits.detail_down
        else:
            return ""
        if frame.contrast < min(limits.contrast, 0.5):
            return f"the frame is blank: it has the grey level {frame.brightness:.0f} all over"
        return f"the frame is {cause}: its {name} is {value:.3g}, and the limit is {limit:.3g}"


def fit_frame_check(images: Iterable[Any], inputs: Input, boxed: bool) -> FrameCheck | None:
    """Sets the limits from good images, not yet opened. Returns None if there is too little to measure."""
    if inputs.kind != "image" or min((inputs.scene if boxed else inputs).sides) < LEAST_SIDE:
        return None
    meter, frames = None, []
    for item in images:
        image = preprocess.open_image(item, inputs)
        meter = meter or FrameMeter.of(inputs, boxed, image.size)
        if not meter.counted.any():
            return None
        frames.append(meter.measure(image))
    return FrameCheck(meter, limits_of(frames)) if meter else None


def limits_of(frames: list[Measures]) -> FrameLimits:
    """Returns limits well outside what these good frames span. The first is taken for the usual size."""
    darkest, brightest = _span([frame.brightness for frame in frames])
    narrowest, widest = _span([frame.size[0] / frame.size[1] for frame in frames])
    room = WIDER * widest / narrowest  # images that vary in shape may vary more
    halfway_to_white = (brightest + 255) / 2
    return FrameLimits(
        width=frames[0].size[0],
        height=frames[0].size[1],
        narrowest=narrowest / room,
        widest=widest * room,
        darkest=darkest / DARKER,
        brightest=max(min(brightest * BRIGHTER, halfway_to_white), brightest + BRIGHTER_AT_LEAST),
        contrast=_span([frame.contrast for frame in frames])[0] / FLATTER,
        detail_across=_span([frame.detail_across for frame in frames])[0] / SOFTER,
        detail_down=_span([frame.detail_down for frame in frames])[0] / SOFTER,
    )


def _span(values: list[float]) -> tuple[float, float]:
    """Returns the least and the largest value, without the rarest: from 20 values on, at least one at either end."""
    ordered = sorted(values)
    rare = max(int(RARE * len(values)), 1) if len(values) >= 20 else 0
    return ordered[rare], ordered[-1 - rare]


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))
