"""Cuts images that are larger than a detector's input into overlapping tiles, and joins the tiles' heat maps."""

import dataclasses
import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from oodbench.data.sample_store import content_hash
from oodbench.data.samples import KnownDefects, Samples

OVERLAP = 1 / 8  # of a tile's side, at least
KEPT_PIXELS = 512 * 512  # a run keeps a tiled image's heat map at about this size, or less


@dataclass(frozen=True)
class Tiling:
    """Tiles of one height and width, spread evenly over an image."""

    image: tuple[int, ...]
    tile: tuple[int, ...]

    @functools.cached_property
    def windows(self) -> list[tuple[slice, slice]]:
        """The vertical and horizontal extent of each tile, in reading order."""
        height, width = self.tile
        corners = itertools.product(_starts(self.image[0], height), _starts(self.image[1], width))
        return [(slice(top, top + height), slice(left, left + width)) for top, left in corners]

    def cut(self, samples: Samples) -> Samples:
        """Returns the tiles of one image after another. Each keeps its image's name, label and group."""
        count = len(self.windows)
        tiles = samples[np.repeat(np.arange(len(samples)), count)]
        names = (f"{image} {self} {number}" for image, number in itertools.product(samples.hashes, range(count)))
        hashes = np.array([content_hash(name.encode()) for name in names], np.int64)
        known = samples.defects or KnownDefects.blank(len(samples))
        masks = None if known.masks is None else self.cut(known.masks)
        defects = KnownDefects(np.repeat(known.kinds, count), masks, tile_of=tiles.hashes)
        return dataclasses.replace(
            tiles, store=_TileStore(samples, self), positions=np.arange(len(tiles)), hashes=hashes, defects=defects
        )

    def join(self, maps: np.ndarray) -> np.ndarray:
        """Blends one image's maps. A tile's weight falls to nothing at its edges, so that no seam shows."""
        weight = weight_of(self.tile)
        total = np.zeros(self.image, np.float32)
        weights = np.zeros(self.image, np.float32)
        for window, heat in zip(self.windows, maps, strict=True):
            total[window] += weight * heat
            weights[window] += weight
        return np.divide(total, weights, out=total)


class _TileStore:
    """Reads like a uint8 array of all the tiles. It holds one whole image at a time."""

    def __init__(self, images: Samples, tiling: Tiling) -> None:
        self.shape = (images.shape[0], *tiling.tile)
        self._images = images
        self._windows = tiling.windows
        self._held_image = -1
        self._held_pixels = np.empty(0, np.uint8)

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        tiles = np.empty((len(positions), *self.shape), np.uint8)
        for index in np.argsort(positions):
            image, number = divmod(int(positions[index]), len(self._windows))
            if image != self._held_image:
                self._held_pixels = self._images[image : image + 1].read()[0]
                self._held_image = image
            tiles[index] = self._held_pixels[:, *self._windows[number]]
        return tiles


def shrink(maps: np.ndarray) -> np.ndarray:
    """Returns N×H×W heat maps or masks at about `KEPT_PIXELS`, by the maximum of each block, so no defect is lost."""
    height, width = maps.shape[1:]
    block = math.ceil(math.sqrt(height * width / KEPT_PIXELS))
    strips = np.maximum.reduceat(maps, np.arange(0, height, block), axis=1)
    return np.maximum.reduceat(strips, np.arange(0, width, block), axis=2)


def _starts(length: int, side: int) -> list[int]:
    """Returns where the tiles begin along one side of the image."""
    longest_step = max(1, int(side * (1 - OVERLAP)))
    count = 1 + math.ceil((length - side) / longest_step)
    return np.linspace(0, length - side, count).round().astype(int).tolist()


def weight_of(tile: tuple[int, ...]) -> np.ndarray:
    """Returns how much each pixel of a tile's heat map counts where tiles overlap."""
    height, width = tile
    return np.outer(_ramp(height), _ramp(width))


def _ramp(side: int) -> np.ndarray:
    from_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    return np.minimum(from_edge / (side * OVERLAP), 1).astype(np.float32)


def is_tiled(samples: Samples, shape: tuple[int, ...]) -> bool:
    """Returns whether a network with inputs of this shape sees the samples in tiles."""
    return samples.kind.is_image and len(samples) > 0 and samples.shape != shape
