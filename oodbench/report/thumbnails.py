"""Encodes samples, heat maps and masks as the small pictures that report.html lays over each other."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

HEAT_SIDE = 96
_HEAT_COLOURS = np.array([(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)])
_HEAT_PALETTE = np.stack([np.interp(range(256), np.linspace(0, 255, 5), one) for one in _HEAT_COLOURS.T], axis=1)
_OUTLINE_PALETTE = [0, 0, 0, 0, 255, 255]  # transparent, and cyan


def image(pixels: np.ndarray, side: int) -> bytes:
    """Returns H×W or H×W×3 pixels as WebP, with at most `side` pixels on the longer side."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((side, side))
    return _webp(picture, quality=75 if max(picture.size) > 64 else 90)


def heat(values: np.ndarray) -> bytes:
    """Returns a heat map of 0 to 255 as WebP, from black over red to yellow."""
    picture = Image.fromarray(values.astype(np.uint8))
    picture.thumbnail((HEAT_SIDE, HEAT_SIDE))
    return _webp(Image.fromarray(_HEAT_PALETTE.astype(np.uint8)[np.asarray(picture)]), quality=60)


def outline(mask: np.ndarray, side: int) -> bytes:
    """Returns a line around a boolean mask, as a transparent PNG; or nothing for an empty mask."""
    if not mask.any():
        return b""
    picture = Image.fromarray(mask.astype(np.float32))
    scale = side / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    covered = np.asarray(picture.resize(size, Image.Resampling.BOX)) > 0  # so that no small defect is lost
    line = Image.fromarray((ndimage.maximum_filter(covered, size=5) & ~covered).astype(np.uint8))
    line.putpalette(_OUTLINE_PALETTE)
    line.save(buffer := io.BytesIO(), "png", transparency=0, bits=1)
    return buffer.getvalue()


def _webp(picture: Image.Image, quality: int) -> bytes:
    picture.save(buffer := io.BytesIO(), "webp", quality=quality, method=2)
    return buffer.getvalue()
