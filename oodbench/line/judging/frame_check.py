"""Tells a picture of a part from a camera's fault: blank, far too dark or bright, blurred, or of other proportions."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.images import preprocess
from oodbench.line.bundle.record import FrameLimits
from oodbench.protocol.schema import Input

LEAST_SIDE = 8  # pixels of the detector's input; less cannot show blur
RARE = 0.01  # of the training images at either end set no limit, so that a dead frame among them does no harm
LEAST_TO_TRIM = 20  # training images, from which on at least one at either end counts as rare
BLANK_CONTRAST = 0.5  # grey levels. Below that, rounding is all that varies

# How far beyond the training images a frame must lie, as factors.
FLATTER = 4
DARKER = 2.5
BRIGHTER = 2.5
SOFTER = 3
WIDER = 1.05
BRIGHTER_AT_LEAST = 20  # grey levels, for parts on a white ground


@dataclass(frozen=True)
class Resized:
    """A frame that has been decoded with a `FrameMeter`'s inputs already, and need not be read again."""

    size: tuple[int, int]  # the original's width and height
    pixels: np.ndarray


@dataclass(frozen=True)
class Measures:
    """What is measured of one frame, in grey levels at the size that the detector sees."""

    size: tuple[int, int]  # the original's width and height
    brightness: float  # the mean
    contrast: float  # the standard deviation
    detail_across: float  # the root mean square of the second differences from left to right
    detail_down: float  # and from top to bottom


@dataclass(frozen=True)
class FrameMeter:
    """Measures whole images before `input.exposure` evens them out, and only where `input.ignore` lets them count."""

    inputs: Input
    size: tuple[int, int]  # the width and height of a training image

    @classmethod
    def of(cls, inputs: Input, boxed: bool, size: tuple[int, int]) -> Self:
        """Returns the meter for a protocol's input. If that is `boxed`, it measures the scene around the crops."""
        whole = inputs.scene if boxed else inputs
        return cls(whole.once_read.model_copy(update={"exposure": "keep"}), size)

    @functools.cached_property
    def counted(self) -> np.ndarray:
        """H×W truth values: the pixels that are measured. Their neighbours count too, so none lies at an edge."""
        counted = np.ones(self.inputs.sides, bool)
        if self.inputs.ignore:
            counted = preprocess.prepare(Image.new("L", self.size, 255), self.inputs)[0] == 255
        return ndimage.binary_erosion(counted, iterations=2 if self.inputs.ignore else 1)

    def measure(self, image: Image.Image | Resized) -> Measures:
        """Measures an opened image."""
        pixels = image.pixels if isinstance(image, Resized) else preprocess.prepare(image, self.inputs)
        grey = pixels.mean(0, dtype=np.float32)
        across = np.diff(grey, 2, axis=1)[self.counted[:, 1:-1]]
        down = np.diff(grey, 2, axis=0)[self.counted[1:-1]]
        values = grey[self.counted]
        return Measures(image.size, float(values.mean()), float(values.std()), _rms(across), _rms(down))


@dataclass(frozen=True)
class FrameCheck:
    """Refuses frames that lie far outside what the training images span."""

    meter: FrameMeter
    limits: FrameLimits

    @classmethod
    def of(cls, limits: FrameLimits, inputs: Input, boxed: bool) -> Self:
        """Returns the check with the limits that a bundle has stored."""
        return cls(FrameMeter.of(inputs, boxed, (limits.width, limits.height)), limits)

    def fault(self, image: Image.Image | Resized) -> str:
        """Returns why the frame cannot be judged, or nothing if it can."""
        frame = self.meter.measure(image)
        return self._wrong_proportions(*frame.size) or self._wrong_levels(frame)

    def _wrong_proportions(self, width: int, height: int) -> str:
        limits = self.limits
        is_resized_already = (height, width) == self.meter.inputs.sides
        if is_resized_already or limits.narrowest <= width / height <= limits.widest:
            return ""
        usual = f"{limits.width}×{limits.height}"
        return f"the frame has other proportions: it is {width}×{height}, and a training image {usual}"

    def _wrong_levels(self, frame: Measures) -> str:
        limits = self.limits
        if frame.contrast < min(limits.contrast, BLANK_CONTRAST):
            return f"the frame is blank: it has the grey level {frame.brightness:.0f} all over"
        if frame.brightness < limits.darkest:
            return _beyond_limit("far too dark", "brightness", frame.brightness, limits.darkest)
        if frame.brightness > limits.brightest:
            return _beyond_limit("far too bright", "brightness", frame.brightness, limits.brightest)
        if frame.contrast < limits.contrast:
            return _beyond_limit("nearly blank, or very blurred", "contrast", frame.contrast, limits.contrast)
        if frame.detail_across < limits.detail_across:
            return _beyond_limit("blurred", "horizontal detail", frame.detail_across, limits.detail_across)
        if frame.detail_down < limits.detail_down:
            return _beyond_limit("blurred", "vertical detail", frame.detail_down, limits.detail_down)
        return ""


def _beyond_limit(fault: str, measure: str, value: float, limit: float) -> str:
    return f"the frame is {fault}: its {measure} is {value:.3g}, and the limit is {limit:.3g}"


def fit_frame_check(images: Iterable[Any], inputs: Input, boxed: bool) -> FrameCheck | None:
    """Sets the limits from good images, `Resized` or not yet opened. Returns None if there is too little to measure."""
    whole = inputs.scene if boxed else inputs
    if not inputs.sample_kind.is_image or min(whole.sides) < LEAST_SIDE:
        return None
    meter = None
    frames = []
    for item in images:
        image = item if isinstance(item, Resized) else preprocess.open_image(item, inputs)
        meter = meter or FrameMeter.of(inputs, boxed, image.size)
        if not meter.counted.any():
            return None
        frames.append(meter.measure(image))
    return FrameCheck(meter, _limits_around(frames)) if meter else None


def _limits_around(frames: list[Measures]) -> FrameLimits:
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
    """Returns the least and the largest value, without the rarest at either end."""
    ordered = sorted(values)
    rare = max(int(RARE * len(values)), 1) if len(values) >= LEAST_TO_TRIM else 0
    return ordered[rare], ordered[-1 - rare]


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))
