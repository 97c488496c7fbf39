"""Which area of an original image counts: `input.region`, `input.ignore` and the centre crop."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.data.images import masks
from oodbench.errors import InputError, describe
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Input

IGNORED = 128  # the grey that ignored pixels are painted, for detectors and in decoded masks alike


def located_input(spec: Input, data: Path) -> Input:
    """Returns the input with the whole path of its `ignore` file."""
    if not spec.ignore:
        return spec
    file = locate(spec.ignore, data)
    if not file.is_file():
        raise InputError(f"input.ignore: there is no file {file}.")
    return spec.model_copy(update={"ignore": str(file.resolve())})


def painted(image: Image.Image, spec: Input) -> Image.Image:
    """Returns the image with what `input.ignore` marks painted over, so that no detector can react to it."""
    if not spec.ignore:
        return image
    grey = Image.new("L", image.size, IGNORED).convert(image.mode)
    return Image.composite(grey, image, ignored(image.size, spec))


def ignored(size: tuple[int, int], spec: Input) -> Image.Image:
    """Returns `input.ignore` as a one-bit picture of this width and height."""
    file = Path(str(spec.ignore))
    return _ignored(file, file.stat().st_mtime_ns, size)


@functools.lru_cache(maxsize=2)
def _ignored(file: Path, _changed: int, size: tuple[int, int]) -> Image.Image:
    """The time at which the file was changed is an argument, so that an edited file is read again."""
    try:
        mask = masks.read_mask(file, black_background=True)
    except (OSError, ValueError) as error:
        raise ValueError(f"input.ignore ({file.name}) cannot be read: {describe(error)}") from error
    if not masks.same_proportions(mask.shape[::-1], size):
        raise ValueError(
            f"it is {size[0]}×{size[1]}, and input.ignore ({file.name}) has other proportions: "
            f"{mask.shape[1]}×{mask.shape[0]}"
        )
    if mask.all():
        raise ValueError(f"input.ignore ({file.name}) leaves nothing of it: the part that counts must be black")
    return Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)


def region_in(size: tuple[int, int], spec: Input) -> tuple[int, int, int, int]:
    """Returns `input.region`, or the whole of an image of this width and height."""
    left, top, right, bottom = spec.region or (0, 0, *size)
    if right > size[0] or bottom > size[1]:
        raise ValueError(f"input.region {[left, top, right, bottom]} reaches outside its {size[0]}×{size[1]} pixels")
    return left, top, right, bottom


def padded_box(size: tuple[int, int], box: Sequence[float], pad: float) -> tuple[float, float, float, float]:
    """Returns in pixels a box that is given in shares, widened by `pad`, as far as it lies within the image."""
    low, high = np.reshape(box, (2, 2))
    margin = pad * (high - low)
    corners = np.array([low - margin, high + margin]).clip(0, 1)
    left, top, right, bottom = (corners * size).flat
    return left, top, right, bottom


@dataclass(frozen=True)
class Frame:
    """Where in an original image the detector's input was taken from."""

    size: tuple[int, int]  # the original's width and height
    box: Sequence[float]  # left, top, right and bottom, in its pixels

    @classmethod
    def of(cls, size: tuple[int, int], spec: Input) -> "Frame":
        """Returns the frame of a whole image: its region, less what a centre crop cuts off."""
        left, top, right, bottom = region_in(size, spec)
        if spec.resize != "crop":
            return cls(size, (float(left), float(top), float(right), float(bottom)))
        height, width = spec.sides
        if spec.resize_to:
            scale = min(right - left, bottom - top) / spec.resize_to
        else:
            scale = min((right - left) / width, (bottom - top) / height)
        across = (right - left - scale * width) / 2
        down = (bottom - top - scale * height) / 2
        return cls(size, (left + across, top + down, right - across, bottom - down))

    def place(self, heat: np.ndarray, spec: Input) -> np.ndarray:
        """Returns a heat map at the original's size. What was not looked at gets the map's lowest value."""
        left, top, right, bottom = (round(value) for value in self.box)
        placed = np.full(self.size[::-1], heat.min(), np.float32)
        if right > left and bottom > top:
            resized = Image.fromarray(heat).resize((right - left, bottom - top), Image.Resampling.BILINEAR)
            placed[top:bottom, left:right] = resized
        if spec.ignore:
            placed[np.asarray(ignored(self.size, spec))] = heat.min()
        return placed
