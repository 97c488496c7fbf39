"""Cuts images that are larger than a detector's input into overlapping tiles, and joins the tiles' heat maps."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from oodbench.data.pixels import content_hash
from oodbench.data.samples import Samples

OVERLAP = 1 / 8  # of a tile's side, at least
KEPT_PIXELS = 512 * 512  # a run keeps a tiled image's heat map at about this size, or less


@dataclass(frozen=True)
class Tiling:
    """Tiles of one height and width, spread evenly over an image."""

    image: tuple[int, ...]
    tile: tuple[int, ...]

    @functools.cached_property
    def windows(self) -> list[tuple[slice, slice]]:
        """The rows and columns of each tile."""
        tops, lefts = (_starts(length, side) for length, side in zip(self.image, self.tile, strict=True))
        height, width = self.tile
        return [(slice(top, top + height), slice(left, left + width)) for top in tops for left in lefts]

    def cut(self, samples: Samples) -> Samples:
        """Returns the tiles of one image after another. Each keeps its image's name, label and group."""
        count = len(self.windows)
        tiles = samples[np.repeat(np.arange(len(samples)), count)]
        names = (f"{image} {self} {number}" for image in samples.hashes for number in range(count))
        hashes = np.array([content_hash(name.encode()) for name in names], np.int64)
        return dataclasses.replace(tiles, file=TilePixels(samples, self), rows=np.arange(len(tiles)), hashes=hashes)

    def join(self, maps: np.ndarray) -> np.ndarray:
        """Blends one image's maps. A tile's weight falls to nothing at its edges, so that no seam shows."""
        weight = weight_of(self.tile)
        total, weights = np.zeros(self.image, np.float32), np.zeros(self.image, np.float32)
        for window, heat in zip(self.windows, maps, strict=True):
            total[window] += weight * heat
            weights[window] += weight
        return np.divide(total, weights, out=total)


class TilePixels:
    """Reads like a uint8 array with a row for each tile. It holds one whole image at a time."""

    def __init__(self, images: Samples, tiling: Tiling) -> None:
        self.images, self.windows = images, tiling.windows
        self.shape = (images.shape[0], *tiling.tile)
        self._held, self._pixels = -1, np.empty(0, np.uint8)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        tiles = np.empty((len(rows), *self.shape), np.uint8)
        for position in np.argsort(rows):
            image, number = divmod(int(rows[position]), len(self.windows))
            if image != self._held:
                self._held, self._pixels = image, self.images[image : image + 1].read()[0]
            tiles[position] = self._pixels[:, *self.windows[number]]
        return tiles


def shrink(maps: np.ndarray) -> np.ndarray:
    """Returns N×H×W heat maps or masks at about `KEPT_PIXELS`, by the maximum of each block, so no defect is lost."""
    height, width = maps.shape[1:]
    block = math.ceil(math.sqrt(height * width / KEPT_PIXELS))
    rows = np.maximum.reduceat(maps, np.arange(0, height, block), axis=1)
    return np.maximum.reduceat(rows, np.arange(0, width, block), axis=2)


def _starts(length: int, side: int) -> list[int]:
    count = 1 + math.ceil((length - side) / max(1, int(side * (1 - OVERLAP))))
    return np.linspace(0, length - side, count).round().astype(int).tolist()


def weight_of(tile: tuple[int, ...]) -> np.ndarray:
    """Returns how much each pixel of a tile's heat map counts where tiles overlap."""
    return np.outer(*map(_ramp, tile))


def _ramp(side: int) -> np.ndarray:
    from_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    return np.minimum(from_edge / (side * OVERLAP), 1).astype(np.float32)
