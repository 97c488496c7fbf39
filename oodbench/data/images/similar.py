"""Near-duplicates: the same part at another exposure, size or compression."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.images.preprocess import open_image
from oodbench.data.samples import Samples
from oodbench.protocol.schema import Input

SIDE = 32
ALIKE = 0.7  # correlation of fine detail
RESAVED_DIFFERENCE = 8  # grey levels: the most that compression and resizing are taken to change
UNSEEN_DIFFERENCE = 4  # grey levels: too little to be a defect
_SMOOTHING = 1.5  # pixels
_NEIGHBOUR = 8  # a copy is at least twice as close to its image as this nearest neighbour is
_BLOCK = 1024
_REFERENCES = 12  # other images, which show how far apart different photographs usually are
_COMPARED_SIDE = 256  # pixels, for that comparison
_MUCH_CLOSER = 0.7  # a copy is at most this share of the usual difference away
_ROUNDING = 0.2  # grey levels


def near_duplicates(*sets: Samples) -> np.ndarray:
    """Pairs of positions, linking each image to the earlier one that is most like it, if that is alike enough.

    Parts of one product all look alike, so what the images have in common is taken away first. Positions count
    on through all the sets.
    """
    first = np.sort(np.unique(np.concatenate([samples.hashes for samples in sets]), return_index=True)[1])
    batches = (samples[start : start + 64] for samples in sets for start in range(0, len(samples), 64))
    small = np.concatenate([_thumbnails(batch.read()) for batch in batches])[first]
    detail = _unit(small - ndimage.gaussian_filter(small, (0, 1, 1)))
    if len(detail) < 10:
        return np.empty((0, 2), np.int64)
    common = _common_look(detail[:: 1 + len(detail) // 1000])
    detail = _unit(detail - detail @ common.T @ common)
    pairs = []
    for start in range(0, len(detail), _BLOCK):
        likeness = np.tril(detail[start : start + _BLOCK] @ detail[: start + _BLOCK].T, start - 1)
        rows = np.flatnonzero(likeness.max(1) > ALIKE)
        pairs.append(np.column_stack([start + rows, likeness[rows].argmax(1)]))
    return first[np.concatenate(pairs)]


def _common_look(detail: np.ndarray) -> np.ndarray:
    """Returns the main directions in which the images vary. Copies count once, or they would be such a direction."""
    centred = _unit(detail - detail.mean(axis=0))
    unlikeness = 1 - centred @ centred.T
    usual = np.sort(unlikeness, axis=1)[:, [_NEIGHBOUR]]
    is_copy = np.tril(unlikeness < usual / 2, -1).any(axis=1)
    return np.linalg.svd(detail[~is_copy], full_matrices=False)[2][: min(30, np.sum(~is_copy) // 10 or 1)]


def difference(one: Path, other: Path, spec: Input) -> float:
    """Returns the most that two images differ anywhere, in levels of 255, once the noise of compression is smoothed.

    They are compared at the smaller one's size.
    """
    first, second = (open_image(file, spec).convert("RGB") for file in (one, other))
    return float(_differences(first, second, min(first.size, second.size)).max())


class CopyFinder:
    """Tells a re-saved copy from another photograph that looks the same, among the files of one product."""

    def __init__(self, files: Sequence[Path], spec: Input) -> None:
        self._files = files
        self._spec = spec

    def copies(self, pairs: np.ndarray) -> np.ndarray:
        """Returns those of these pairs of positions that are one picture, saved twice."""
        return pairs[np.array([self._is_copy(self._files[one], self._files[other]) for one, other in pairs], bool)]

    def _is_copy(self, one: Path, other: Path) -> bool:
        """Two parts with the same defect can be this alike too. But over most of the picture, they are no closer to
        each other than to any third part, since each has its own noise."""
        if difference(one, other, self._spec) > RESAVED_DIFFERENCE:
            return False
        first, second = self._small(one), self._small(other)
        size = min(first.size, second.size)
        thirds = [image for file, image in self._references.items() if file not in (one, other)]
        usual = [np.median(_differences(first, image, size)) for image in thirds]
        limit = _MUCH_CLOSER * np.quantile(usual, 0.25) if usual else np.inf
        return bool(np.median(_differences(first, second, size)) <= max(limit, _ROUNDING))

    @functools.cached_property
    def _references(self) -> dict[Path, Image.Image]:
        return {file: self._small(file) for file in self._files[:: 1 + len(self._files) // _REFERENCES]}

    def _small(self, file: Path) -> Image.Image:
        image = open_image(file, self._spec).convert("RGB")
        image.thumbnail((_COMPARED_SIDE, _COMPARED_SIDE))
        return image


def _differences(one: Image.Image, other: Image.Image, size: tuple[int, int]) -> np.ndarray:
    first, second = (np.asarray(image.resize(size, Image.Resampling.BICUBIC), np.float32) for image in (one, other))
    smoothed = ndimage.gaussian_filter(first - second, (_SMOOTHING, _SMOOTHING, 0))
    return np.abs(smoothed).mean(axis=2)


def _thumbnails(images: np.ndarray) -> np.ndarray:
    greys = (Image.fromarray(image.mean(0, dtype=np.float32)) for image in images)
    return np.array([np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX)) for grey in greys])


def _unit(images: np.ndarray) -> np.ndarray:
    flat = images.reshape(len(images), -1)
    return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)
