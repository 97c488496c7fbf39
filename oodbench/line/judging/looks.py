"""Describes what a frame looks like as a whole, in a few numbers that a defect or a shift hardly moves."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the grey levels
GRID = 4  # cells across and down
SCALES = 4  # of texture, each twice as coarse as the last
_FAINT = 1  # grey level. Smaller values are mostly rounding


def describe_look(pixels: np.ndarray) -> np.ndarray:
    """Returns the logarithms of a C×H×W image's brightness, colour, grey levels, outline and texture.

    The others are relative to the brightness, so that a change of light moves only the first.
    """
    grey = pixels.mean(0, dtype=np.float32)
    colour = pixels.mean((1, 2))
    levels = np.concatenate([colour, np.quantile(grey, QUANTILES), _cell_means(grey), list(_texture(grey))])
    brightness = np.log(grey.mean() + _FAINT)
    return np.append(brightness, np.log(levels + _FAINT) - brightness).astype(np.float32)


def _texture(grey: np.ndarray) -> Iterator[float]:
    """Yields for each scale and direction how much neighbouring pixels differ, in the typical cell."""
    for _ in range(SCALES):
        padded = np.pad(grey, 1, mode="edge")
        for neighbours in (padded[1:-1, 2:], padded[2:, 1:-1], padded[2:, 2:], padded[2:, :-2]):
            yield float(np.median(_cell_means(np.abs(grey - neighbours))))
        grey = np.asarray(Image.fromarray(grey).reduce(2))


def _cell_means(values: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(values).resize((GRID, GRID), Image.Resampling.BOX)).ravel()
