"""Reads masks as labelling tools save them. Whatever is not background counts, but JPEG noise and soft edges do not.

A pixel's *strength* is how far it is from the background: its opacity, or its largest difference in any band.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.images import formats, image_files
from oodbench.data.images.levels import Values
from oodbench.protocol.schema import Input

_JPEG_NOISE = 32  # of 255: the most that compression is taken to add to the background
_JPEG_REACH = 17  # pixels: the noise of an edge stays within its block

_ALL_ROUND = 0.9  # share of the border: a colour that has it surrounds the rest, though a defect may touch the edge
_MAJORITY = 0.5  # of the image, or of its border

# A soft edge is a ramp of levels from a class down to the background, as blurring or resizing leaves it.
_RAMP_SHARE = 0.8  # of a level's pixels: if so many lie between a lower and a higher neighbour, it is part of a ramp
_PLATEAU_SHARE = 0.25  # of a level's pixels: if more have only equal neighbours, it is a class
_FAINTEST_PLATEAU = 1 / 16  # of the highest level: a fainter one is the flat foot of a ramp, and no class
_EDGE_REACH = 11  # pixels: the window in which a soft edge finds the class that it belongs to

_EVEN_SHARE = 0.7  # of pixels that equal their neighbour: a sensor's noise keeps a photograph below it


def read_mask(file: Path, black_background: bool = False) -> np.ndarray:
    """Returns H×W truth values. The background is transparent, black, or else the colour all round the border."""
    strength = _strength(_stored(file), black_background)
    if file.suffix.lower() in formats.JPEG.suffixes:
        return _without_jpeg_noise(strength)
    return _without_soft_edges(strength)


def looks_like_a_mask(file: Path) -> bool:
    """Returns whether most pixels equal their neighbours, as those of no photograph do."""
    try:
        bands = _stored(file).bands
    except (OSError, ValueError):
        return False
    is_even = (bands[1:, 1:] == bands[:-1, :-1]).all(axis=2)
    return bool(is_even.size and is_even.mean() > _EVEN_SHARE)


def same_proportions(one: Sequence[int], other: Sequence[int]) -> bool:
    """Returns whether one width and height could be the other resized, given that sides are rounded to pixels."""
    small_width, small_height = min(tuple(one), tuple(other))
    width, height = max(tuple(one), tuple(other))
    return abs(small_width * height - small_height * width) <= max(width, height)


def _stored(file: Path) -> Values:
    """Returns the mask's colours, or the indices of a palette whose colours do not tell its classes apart."""
    image = image_files.read(file, Input(), whole_depth=True)
    if isinstance(image, Image.Image) and _palette_repeats_a_colour(image):
        return Values(np.asarray(image)[..., None], 255)
    return image_files.as_values(image)


def _palette_repeats_a_colour(image: Image.Image) -> bool:
    if image.mode != "P":
        return False
    indices = image.getcolors() or ()
    colours = image.convert("RGBA").getcolors() or ()
    return len(colours) < len(indices)


def _strength(values: Values, black_background: bool) -> np.ndarray:
    if values.alpha is not None and values.alpha.min() == 0:
        opacity = values.alpha.astype(np.float32)
        if black_background and values.bands[values.alpha > 0].any():  # black that is painted on a clear layer
            opacity *= values.bands.any(axis=2)
        return opacity
    bands = values.bands.astype(np.float32)
    background = 0 if black_background else _background(bands)
    return np.abs(bands - background).max(axis=2)


def _background(bands: np.ndarray) -> np.ndarray:
    """Returns the colour of the background: the border's usual colour if that surrounds the rest, or else black."""
    border = np.concatenate([bands[0], bands[-1], bands[:, 0], bands[:, -1]])
    colour = np.median(border, axis=0)
    black = np.zeros_like(colour)
    if not colour.any():
        return black
    border_share = (border == colour).all(axis=1).mean()
    image_share = (bands == colour).all(axis=2).mean()
    is_grey = (colour == colour[0]).all()
    if is_grey and image_share == 1:  # all of the image is defective
        return black
    surrounds_the_rest = border_share > _ALL_ROUND and image_share > _MAJORITY
    is_a_colour_maps_zero = border_share > _MAJORITY and not is_grey and bands.any(axis=2).all()  # nothing is black
    return colour if surrounds_the_rest or is_a_colour_maps_zero else black


def _without_jpeg_noise(strength: np.ndarray) -> np.ndarray:
    """Marks the pixels that are above the noise, and above half of the strongest one near them."""
    noise = min(_JPEG_NOISE, strength.max() / 2)
    strongest_near = ndimage.maximum_filter(strength, _JPEG_REACH)
    return strength > np.maximum(strongest_near / 2, noise)


def _without_soft_edges(strength: np.ndarray) -> np.ndarray:
    """Marks all that is not background. If the mask has soft edges, they are cut at half of each class's height."""
    is_marked = strength > 0
    own = strength[is_marked]
    levels, level_of = np.unique(own, return_inverse=True)
    if len(levels) < 2:
        return is_marked
    lowest_near = ndimage.minimum_filter(strength, size=3)[is_marked]
    highest_near = ndimage.maximum_filter(strength, size=3)[is_marked]

    def share_of_each_level(holds: np.ndarray) -> np.ndarray:
        return np.bincount(level_of, weights=holds) / np.bincount(level_of)

    lies_between = (lowest_near < own) & (own < highest_near)
    if share_of_each_level(lies_between).max() < _RAMP_SHARE:
        return is_marked
    highest_level = levels[-1]
    is_flat = share_of_each_level(lowest_near == highest_near) > _PLATEAU_SHARE
    class_levels = levels[is_flat & (levels > _FAINTEST_PLATEAU * highest_level)]
    nearest_class = ndimage.maximum_filter(strength * np.isin(strength, class_levels), _EDGE_REACH)
    height = np.where(nearest_class > 0, nearest_class, highest_level)
    return strength > height / 2
