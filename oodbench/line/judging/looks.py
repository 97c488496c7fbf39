"""Describes what a frame looks like as a whole, in a few numbers that a defect or a shift hardly moves."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the grey levels
GRID = 4  # cells across and down
SCALES = 4  # of texture, each twice as coarse as the last
COLOURS = 6  # the last measures of a look
COLOUR_GRID = 32  # cells across and down, which are coarse enough for noise and JPEG to leave their colour alone
COLOURED_SHARE = 0.02  # of the frame. A colour that covers less is left to the detector
_FAINT = 1  # grey level. Smaller values are mostly rounding


def describe_look(pixels: np.ndarray) -> np.ndarray:
    """Returns the logarithms of a C×H×W image's brightness, colour, grey levels, outline and texture.

    The others are relative to the brightness, so that a change of light moves only the first. After them come its
    strongest colours.
    """
    grey = pixels.mean(0, dtype=np.float32)
    colour = pixels.mean((1, 2))
    levels = np.concatenate([colour, np.quantile(grey, QUANTILES), _cell_means(grey), list(_texture(grey))])
    brightness = np.log(grey.mean() + _FAINT)
    return np.hstack([brightness, np.log(levels + _FAINT) - brightness, _strongest_colours(pixels)]).astype(np.float32)


def _strongest_colours(pixels: np.ndarray) -> np.ndarray:
    """Returns how far the frame reaches from grey towards and away from red, green and blue, relative to its white.

    Unlike the mean colour, these change as much for a small part as for one that fills the frame.
    """
    cells = np.array([_cell_means(channel.astype(np.float32), COLOUR_GRID) for channel in pixels])
    tints = np.broadcast_to(cells - cells.mean(0), (3, COLOUR_GRID**2))
    white = np.quantile(cells.max(0), 1 - COLOURED_SHARE)
    return np.quantile(tints, (COLOURED_SHARE, 1 - COLOURED_SHARE), axis=1).ravel() / (white + _FAINT)


def _texture(grey: np.ndarray) -> Iterator[float]:
    """Yields for each scale and direction how much neighbouring pixels differ, in the typical cell."""
    for _ in range(SCALES):
        padded = np.pad(grey, 1, mode="edge")
        for neighbours in (padded[1:-1, 2:], padded[2:, 1:-1], padded[2:, 2:], padded[2:, :-2]):
            yield float(np.median(_cell_means(np.abs(grey - neighbours))))
        grey = np.asarray(Image.fromarray(grey).reduce(2))


def _cell_means(values: np.ndarray, grid: int = GRID) -> np.ndarray:
    return np.asarray(Image.fromarray(values).resize((grid, grid), Image.Resampling.BOX)).ravel()
