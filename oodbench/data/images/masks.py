"""Reads masks as labelling tools save them. Whatever is not background counts, but JPEG noise and soft edges do not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.images import image_files
from oodbench.data.images.levels import Values
from oodbench.protocol.schema import Input

JPEG_SUFFIXES = (".jpg", ".jpeg")
JPEG_NOISE = 32  # of 255, at most
JPEG_REACH = 17  # pixels: the noise of an edge stays within its block
EDGE_REACH = 11  # pixels: the window in which a soft edge finds the class that it belongs to


def read_mask(file: Path, black_background: bool = False) -> np.ndarray:
    """Returns H×W truth values. The background is transparent, black, or else the colour all round the border."""
    values = _stored(file)
    if values.alpha is not None and values.alpha.min() == 0:
        strength = values.alpha.astype(np.float32)
        if black_background and values.bands[values.alpha > 0].any():  # black that is painted on a clear layer
            strength *= values.bands.any(2)
    else:
        bands = values.bands.astype(np.float32)
        strength = np.abs(bands if black_background else bands - _background(bands)).max(2)
    if file.suffix.lower() in JPEG_SUFFIXES:
        floor = min(JPEG_NOISE, strength.max() / 2)
        return strength > np.maximum(ndimage.maximum_filter(strength, JPEG_REACH) / 2, floor)
    return _without_soft_edges(strength)


def _stored(file: Path) -> Values:
    image = image_files.read(file, Input(), whole_depth=True)
    if isinstance(image, Image.Image) and image.mode == "P":
        colours, numbers = (len(one.getcolors(256) or ()) for one in (image.convert("RGBA"), image))
        if colours < numbers:  # the palette does not tell its classes apart
            return Values(np.asarray(image)[..., None], 255)
    return image_files.as_values(image)


def _background(bands: np.ndarray) -> np.ndarray:
    """Returns black, unless one other colour surrounds the rest, or most of it where nothing is black."""
    border = np.concatenate([bands[0], bands[-1], bands[:, 0], bands[:, -1]])
    colour = np.median(border, axis=0)
    if not colour.any():
        return colour
    share, is_uniform = (border == colour).all(1).mean(), (bands == colour).all()
    is_white = (colour == colour[0]).all()
    if is_uniform and is_white:  # all of the image is defective
        return 0 * colour
    if share > 0.9 and (bands == colour).all(2).mean() > 0.5:
        return colour
    return colour if share > 0.5 and not is_white and bands.any(2).all() else 0 * colour


def _without_soft_edges(strength: np.ndarray) -> np.ndarray:
    """A level is a soft edge if it lies on slopes. A mask that has one is cut at half of each class's height."""
    is_marked = strength > 0
    levels, level_of = np.unique(strength[is_marked], return_inverse=True)
    if len(levels) < 2:
        return is_marked
    lowest, highest = (near(strength, size=3)[is_marked] for near in (ndimage.minimum_filter, ndimage.maximum_filter))
    own, counts = strength[is_marked], np.bincount(level_of)
    on_slope = np.bincount(level_of, (lowest < own) & (own < highest)) / counts
    if on_slope.max() < 0.8:
        return is_marked
    is_flat = np.bincount(level_of, lowest == highest) / counts > 0.25
    plateaus = strength * np.isin(strength, levels[is_flat & (levels > levels[-1] / 16)])
    height = ndimage.maximum_filter(plateaus, EDGE_REACH)
    return strength > np.where(height > 0, height, levels[-1]) / 2


def looks_like_a_mask(file: Path) -> bool:
    """Returns whether nearly all pixels equal their neighbours, as those of no photograph do."""
    try:
        bands = _stored(file).bands
    except (OSError, ValueError):
        return False
    is_even = (bands[1:, 1:] == bands[:-1, :-1]).all(2)
    return bool(is_even.size and is_even.mean() > 0.7)


def same_proportions(one: Sequence[int], other: Sequence[int]) -> bool:
    """Returns whether one width and height could be the other resized, given that sides are rounded to pixels."""
    (small_width, small_height), (width, height) = sorted([tuple(one), tuple(other)])
    return abs(small_width * height - small_height * width) <= max(width, height)
