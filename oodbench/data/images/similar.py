"""Finds near-duplicates: the same part at another exposure, size or compression."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.images.preprocess import open_image
from oodbench.data.samples import Samples
from oodbench.protocol.schema import Input

RESAVED_DIFFERENCE = 8  # grey levels: the most that compression and resizing are taken to change
UNSEEN_DIFFERENCE = 4  # grey levels: too little to be a defect

# Candidates are found among thumbnails.
_SIDE = 32  # pixels
_ALIKE = 0.7  # correlation of fine detail
_FEWEST_IMAGES = 10  # with fewer, what they have in common cannot be told from a copy
_NEIGHBOUR = 8  # a copy is at least twice as close to its image as this nearest neighbour is
_COMMON_LOOK_IMAGES = 1000  # at most so many show what the images have in common
_MOST_DIRECTIONS = 30  # of that common look
_IMAGES_PER_DIRECTION = 10  # at least, or the directions would describe single images
_READ_AT_ONCE = 64  # images
_COMPARED_AT_ONCE = 1024  # thumbnails

# A candidate is then confirmed on its files.
_SMOOTHING = 1.5  # pixels
_REFERENCES = 12  # other images, which show how far apart different photographs usually are
_COMPARED_SIDE = 256  # pixels, for that comparison
_MUCH_CLOSER = 0.7  # a copy is at most this share of the usual difference away
_ROUNDING = 0.2  # grey levels


def near_duplicates(*sets: Samples) -> np.ndarray:
    """Returns pairs of positions, which link each image to the earlier one that is most like it, if that is alike.

    Parts of one product all look alike, so what the images have in common is taken away first. Positions count
    on through all the sets.
    """
    hashes = np.concatenate([samples.hashes for samples in sets])
    _, first_of_each = np.unique(hashes, return_index=True)
    distinct = np.sort(first_of_each)
    if len(distinct) < _FEWEST_IMAGES:
        return np.empty((0, 2), np.int64)
    thumbnails = np.concatenate([_thumbnails(samples) for samples in sets])[distinct]
    detail = _unit_vectors(thumbnails - ndimage.gaussian_filter(thumbnails, (0, 1, 1)))
    common = _common_look(detail[:: 1 + len(detail) // _COMMON_LOOK_IMAGES])
    own_detail = _unit_vectors(detail - detail @ common.T @ common)
    return distinct[_alike_pairs(own_detail)]


def _common_look(detail: np.ndarray) -> np.ndarray:
    """Returns the main directions in which the images vary. Copies count once, or they would be such a direction."""
    centred = _unit_vectors(detail - detail.mean(axis=0))
    unlikeness = 1 - centred @ centred.T
    usual = np.sort(unlikeness, axis=1)[:, [_NEIGHBOUR]]
    is_copy = np.tril(unlikeness < usual / 2, -1).any(axis=1)
    originals = detail[~is_copy]
    count = np.clip(len(originals) // _IMAGES_PER_DIRECTION, 1, _MOST_DIRECTIONS)
    return np.linalg.svd(originals, full_matrices=False).Vh[:count]


def _alike_pairs(vectors: np.ndarray) -> np.ndarray:
    """Pairs each vector with the earlier one that it correlates with most, if that reaches `_ALIKE`."""
    pairs = []
    for start in range(0, len(vectors), _COMPARED_AT_ONCE):
        stop = start + _COMPARED_AT_ONCE
        to_earlier = np.tril(vectors[start:stop] @ vectors[:stop].T, start - 1)
        matched = np.flatnonzero(to_earlier.max(axis=1) > _ALIKE)
        pairs.append(np.column_stack([start + matched, to_earlier[matched].argmax(axis=1)]))
    return np.concatenate(pairs)


def difference(one: Path, other: Path, spec: Input) -> float:
    """Returns the most that two images differ anywhere, in levels of 255, once the noise of compression is smoothed.

    They are compared at the smaller one's size.
    """
    first = open_image(one, spec).convert("RGB")
    second = open_image(other, spec).convert("RGB")
    return float(_differences(first, second, min(first.size, second.size)).max())


class CopyFinder:
    """Tells a re-saved copy from another photograph that looks the same, among the files of one product."""

    def __init__(self, files: Sequence[Path], spec: Input) -> None:
        self._files = files
        self._spec = spec

    def copies(self, pairs: np.ndarray) -> np.ndarray:
        """Returns those of these pairs of positions that are one picture, saved twice."""
        is_copy = [self._is_copy(self._files[one], self._files[other]) for one, other in pairs]
        return pairs[np.array(is_copy, bool)]

    def _is_copy(self, one: Path, other: Path) -> bool:
        """Returns whether two files differ little anywhere, and much less than photographs of two parts do.

        Two parts with the same defect can differ little too. But over most of the picture, they are no closer to
        each other than to any third part, since each has its own noise.
        """
        if difference(one, other, self._spec) > RESAVED_DIFFERENCE:
            return False
        first = self._small(one)
        second = self._small(other)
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
    """Returns the smoothed difference at each pixel, once both images have this size."""
    first = np.asarray(one.resize(size, Image.Resampling.BICUBIC), np.float32)
    second = np.asarray(other.resize(size, Image.Resampling.BICUBIC), np.float32)
    smoothed = ndimage.gaussian_filter(first - second, (_SMOOTHING, _SMOOTHING, 0))
    return np.abs(smoothed).mean(axis=2)


def _thumbnails(samples: Samples) -> np.ndarray:
    thumbnails = np.empty((len(samples), _SIDE, _SIDE), np.float32)
    for start in range(0, len(samples), _READ_AT_ONCE):
        for position, image in enumerate(samples[start : start + _READ_AT_ONCE].read(), start):
            grey = Image.fromarray(image.mean(axis=0, dtype=np.float32))
            thumbnails[position] = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BOX))
    return thumbnails


def _unit_vectors(images: np.ndarray) -> np.ndarray:
    flat = images.reshape(len(images), -1)
    return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)
