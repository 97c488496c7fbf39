"""Chooses the input's size and tiles from the images and their smallest defect."""

import math
from collections.abc import Iterator

from oodbench.draft.originals import Originals
from oodbench.draft.starters import nearest_multiple
from oodbench.protocol.schema import LONGEST_SIDE, Input

USUAL_PIXELS = 336 * 504  # of the input, unless small defects ask for more or the time allows less
LEAST_PIXELS = 224 * 224  # the time limit shrinks images no further
LEAST_FOR_A_CYCLE = 128 * 128  # pixels; a cycle time shrinks them no further
WHOLE_UP_TO = 672 * 672  # pixels. A detector's time may grow with their square, so larger inputs are tiled
TILE = 448
DEFECT_PIXELS = 7  # that the smallest defect should span in the input
MOST_SHRINKING = 3  # of a side, where there are no masks to say how small defects are
SHRINKING_STEP = 0.95  # of a side, until the run fits into the time

# A box is scored as a square, whose side is a multiple of the least.
LEAST_BOX_SIDE = 32
BOX_SIDE_ON_CPU = 64
BOX_SIDE_ON_GPU = 224


def for_boxes(images: Originals, gpu: bool) -> Input:
    """Returns the input for crops, which is no larger than the images."""
    longest = max(images.height, images.width, LEAST_BOX_SIDE)
    usual = BOX_SIDE_ON_GPU if gpu else BOX_SIDE_ON_CPU
    return Input(size=min(usual, longest - longest % LEAST_BOX_SIDE), resize="stretch")


def for_whole_images(images: Originals, multiple: int, least_pixels: int = LEAST_PIXELS) -> tuple[list[Input], str]:
    """Returns the best input and then ever smaller ones, with the reason for the first one's size.

    Images keep their proportions, and are never enlarged. Sides that are chosen here are multiples of `multiple`.
    """
    scale, reason = _scale_for_detail(images)
    scale = min(scale, LONGEST_SIDE / max(images.height, images.width))
    least_scale = math.sqrt(least_pixels / images.pixels)
    sizes = [_scaled(images, scale, multiple)]
    while scale > least_scale:
        scale = max(SHRINKING_STEP * scale, least_scale)
        sizes.append(_scaled(images, scale, multiple))
    return sizes, reason


def _scale_for_detail(images: Originals) -> tuple[float, str]:
    """Returns the factor by which the sides would shrink if time did not matter, and the reason."""
    if images.smallest_defect:
        least = DEFECT_PIXELS / images.smallest_defect
        reason = "so that the smallest defect stays visible"
    else:
        least = 1 / MOST_SHRINKING
        reason = f"at most {MOST_SHRINKING} times smaller"
    usual = math.sqrt(USUAL_PIXELS / images.pixels)
    if max(usual, least) >= 1:
        return 1, "the images' own size"
    if usual >= least:
        return usual, "the usual number of pixels"
    return least, reason


def _scaled(images: Originals, scale: float, multiple: int) -> Input:
    """Returns the input at a scale. Tiles, and images that must be resized anyway, get sides that are multiples."""
    height = images.height
    width = images.width
    if scale < 1:
        longest = LONGEST_SIDE - LONGEST_SIDE % multiple
        height = min(longest, nearest_multiple(scale * height, multiple))
        width = min(longest, nearest_multiple(scale * width, multiple))
    size = height if height == width else (height, width)
    tile = nearest_multiple(TILE, multiple) if height * width > WHOLE_UP_TO else None
    return Input(size=size, resize="stretch", tile=tile)


def advice(images: Originals, inputs: Input, reason: str, limit: str) -> Iterator[str]:
    """Yields the size that was chosen for whole images, and what may be lost at it. `limit` is the option to raise."""
    height, width = inputs.sides
    tiles = f", in tiles of {inputs.tile} (input.tile)" if inputs.tile else ""
    yield f"Images of {images.width}×{images.height} are scored at {width}×{height}{tiles}: {reason}."
    scale = math.sqrt(height * width / images.pixels)
    if images.smallest_defect:
        shrunk = images.smallest_defect * scale
        line = f"The smallest defect is about {images.smallest_defect:.0f} px across, and {shrunk:.0f} px at that size."
        is_too_small = shrunk < DEFECT_PIXELS - 1  # rounding the sides may cost a pixel
        if is_too_small and height < images.height:
            line = f"Warning: {line} It may be missed: raise {limit}, or input.size."
        yield line
    elif scale < 1:
        yield (
            f"No masks outside the test set say how small the defects are. One under {DEFECT_PIXELS / scale:.0f} px "
            "across may be lost at that size: for those, give --smallest-defect."
        )
    if images.odd_one:
        yield (
            f"Warning: the images' proportions differ ({images.odd_one}), and all are stretched to input.size. "
            "If they show different views or products, give each its own protocol."
        )
