"""Chooses the size and the tiling from the images, their smallest defect and the time that a run may take."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from oodbench.data.images.image_files import upright_size
from oodbench.data.labels.rows import Labels
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import LONGEST_SIDE, Input

USUAL_PIXELS = 336 * 504  # of the input, unless small defects ask for more or the time allows less
LEAST_PIXELS = 224 * 224  # the time limit shrinks images no further
WHOLE_UP_TO = 672 * 672  # pixels; attention costs the square of these, so larger inputs are tiled
TILE = 448
STEP = 14  # sides are multiples of DINOv2's patch
DEFECT_PIXELS = 7  # that the smallest defect should span in the input: half a patch
MOST_SHRINKING = 3  # of a side, where there are no masks to say how small defects are
MIXED = 1.1  # proportions that differ by this factor get a warning
_GFLOP_A_SECOND = {"gpu": 5000, "AVX512": 85, "other": 45}  # for the GPU, or for each thread


@dataclass(frozen=True)
class Images:
    """What the size is chosen from. Sides are medians, in the originals' pixels."""

    height: int
    width: int
    smallest_defect: float | None
    odd_one: str  # an image of other proportions, with its size; empty if there is none


def measure(labels: Labels) -> Images:
    files = list(dict.fromkeys(labels.files))
    sizes = []
    for file in files:
        try:
            sizes.append(upright_size(file))
        except (OSError, ValueError) as error:
            raise InputError(f"{file} cannot be read: {describe(error)}") from error
    widths, heights = np.array(sizes).T
    height, width = int(np.median(heights)), int(np.median(widths))
    distortion = np.abs(np.log(widths / heights * height / width))
    odd = int(distortion.argmax())
    odd_one = f"{files[odd]} is {widths[odd]}×{heights[odd]}" if distortion[odd] > math.log(MIXED) else ""
    return Images(height, width, min(_defect_sides(labels, height * width), default=None), odd_one)


def _defect_sides(labels: Labels, pixels: int) -> Iterator[float]:
    """Yields the root of the area of each mask's largest defect, which is the one that an image is caught by."""
    for row in np.flatnonzero(labels.is_bad).tolist():
        if (mask := labels.mask(row)) is not None and mask.any():
            areas = np.bincount(ndimage.label(mask, np.ones((3, 3)))[0].ravel())[1:]
            yield math.sqrt(areas.max() / mask.size * pixels)


def speed(on_gpu: bool) -> float:
    """Returns a nominal speed in GFLOP a second, so that one machine always drafts the same protocol."""
    if on_gpu:
        return _GFLOP_A_SECOND["gpu"]
    each = _GFLOP_A_SECOND.get(torch.backends.cpu.get_cpu_capability(), _GFLOP_A_SECOND["other"])
    return each * min(torch.get_num_threads(), 8)


def choose(images: Images, minutes_for: Callable[[Input], float], minutes: float) -> tuple[Input, str]:
    """Returns the input, and the reason for its size. Images keep their proportions, and are never enlarged."""
    pixels = images.height * images.width
    scale, reason = math.sqrt(USUAL_PIXELS / pixels), "the usual number of pixels"
    if images.smallest_defect and DEFECT_PIXELS / images.smallest_defect > scale:
        scale, reason = DEFECT_PIXELS / images.smallest_defect, "so that the smallest defect stays visible"
    elif not images.smallest_defect and scale < 1 / MOST_SHRINKING:
        scale, reason = 1 / MOST_SHRINKING, f"at most {MOST_SHRINKING} times smaller"
    if scale >= 1:
        reason = "the images' own size"
    scale = min(scale, 1, LONGEST_SIDE / max(images.height, images.width))
    while minutes_for(_scaled(images, scale)) > minutes and pixels * scale**2 > LEAST_PIXELS:
        scale = max(0.95 * scale, math.sqrt(LEAST_PIXELS / pixels) - 1e-9)
        reason = f"reduced to save time, for --minutes {minutes:g}"
    return _scaled(images, scale), reason


def _scaled(images: Images, scale: float) -> Input:
    height, width = images.height, images.width
    if scale < 1:
        longest = LONGEST_SIDE // STEP * STEP
        height, width = (min(longest, STEP * max(1, round(scale * side / STEP))) for side in (height, width))
    size = height if height == width else (height, width)
    return Input(size=size, resize="stretch", tile=TILE if height * width > WHOLE_UP_TO else None)


def advice(images: Images, inputs: Input, reason: str) -> Iterator[str]:
    height, width = inputs.sides
    tiles = f", in tiles of {inputs.tile} (input.tile)" if inputs.tile else ""
    yield f"Images of {images.width}×{images.height} are scored at {width}×{height}{tiles}: {reason}."
    scale = math.sqrt(height * width / (images.height * images.width))
    if images.smallest_defect:
        left = images.smallest_defect * scale
        line = f"The smallest defect is about {images.smallest_defect:.0f} px across, and {left:.0f} px at that size."
        too_small = left < DEFECT_PIXELS - 1 and height < images.height
        yield f"Warning: {line} It may be missed: raise input.size, or --minutes." if too_small else line
    elif scale < 1:
        yield (
            f"No masks say how small the defects are. One under {DEFECT_PIXELS / scale:.0f} px across may be lost "
            "at that size: for those, raise input.size."
        )
    if images.odd_one:
        yield (
            f"Warning: the images' proportions differ ({images.odd_one}), and all are stretched to input.size. "
            "If they show different views or products, give each its own protocol."
        )
