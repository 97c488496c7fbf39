"""Encodes samples, heat maps and masks as the small pictures that report.html lays over each other."""

import io
import math

import numpy as np
from PIL import Image
from scipy import ndimage

HEAT_SIDE = 96
_HEAT_COLOURS = np.array([(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)])
_HEAT_PALETTE = np.stack([np.interp(range(256), np.linspace(0, 255, 5), one) for one in _HEAT_COLOURS.T], axis=1)
_OUTLINE_PALETTE = [0, 0, 0, 0, 255, 255]  # transparent, and cyan


def _longer_side(picture: Image.Image, side: int) -> int:
    """Returns `side`, or more for a strip, as from a line-scan camera: it gets as many pixels as a picture of 2:1."""
    return round(side * math.sqrt(max(1, max(picture.size) / min(picture.size) / 2)))


def image(pixels: np.ndarray, side: int) -> bytes:
    """Returns H×W or H×W×3 pixels as WebP, with at most `side` pixels on the longer side, unless they are a strip."""
    picture = Image.fromarray(pixels)
    longer = _longer_side(picture, side)
    picture.thumbnail((longer, longer))
    return _webp(picture, quality=75 if max(picture.size) > 64 else 90)


def heat(values: np.ndarray) -> bytes:
    """Returns a heat map of 0 to 255 as WebP, from black over red to yellow."""
    picture = Image.fromarray(values.astype(np.uint8))
    longer = _longer_side(picture, HEAT_SIDE)
    picture.thumbnail((longer, longer))
    return _webp(Image.fromarray(_HEAT_PALETTE.astype(np.uint8)[np.asarray(picture)]), quality=60)


def outline(mask: np.ndarray, side: int) -> bytes:
    """Returns a line around a boolean mask, as a transparent PNG; or nothing for an empty mask."""
    if not mask.any():
        return b""
    picture = Image.fromarray(mask.astype(np.float32))
    scale = _longer_side(picture, side) / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    covered = np.asarray(picture.resize(size, Image.Resampling.BOX)) > 0  # so that no small defect is lost
    line = Image.fromarray((ndimage.maximum_filter(covered, size=5) & ~covered).astype(np.uint8))
    line.putpalette(_OUTLINE_PALETTE)
    line.save(buffer := io.BytesIO(), "png", transparency=0, bits=1)
    return buffer.getvalue()


def _webp(picture: Image.Image, quality: int) -> bytes:
    picture.save(buffer := io.BytesIO(), "webp", quality=quality, method=2)
    return buffer.getvalue()
