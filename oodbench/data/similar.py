"""Near-duplicates: the same part at another exposure, size or compression."""

import numpy as np
from PIL import Image
from scipy import ndimage

from oodbench.data.samples import Samples

SIDE = 32
ALIKE = 0.7  # correlation of fine detail
_BLOCK = 1024


def near_duplicates(samples: Samples) -> np.ndarray:
    """Pairs of positions, linking each image to the earlier one that is most like it, if that is alike enough.

    Parts of one product all look alike, so what the images have in common is taken away first.
    """
    first = np.sort(np.unique(samples.hashes, return_index=True)[1])
    small = np.concatenate([_thumbnails(samples[first[i : i + 64]].read()) for i in range(0, len(first), 64)])
    detail = _unit(small - ndimage.gaussian_filter(small, (0, 1, 1)))
    if len(detail) < 10:
        return np.empty((0, 2), np.int64)
    common = np.linalg.svd(detail[:: 1 + len(detail) // 1000], full_matrices=False)[2][: min(30, len(detail) // 10)]
    detail = _unit(detail - detail @ common.T @ common)
    pairs = []
    for start in range(0, len(detail), _BLOCK):
        likeness = np.tril(detail[start : start + _BLOCK] @ detail[: start + _BLOCK].T, start - 1)
        rows = np.flatnonzero(likeness.max(1) > ALIKE)
        pairs.append(np.column_stack([start + rows, likeness[rows].argmax(1)]))
    return first[np.concatenate(pairs)]


def _thumbnails(images: np.ndarray) -> np.ndarray:
    greys = (Image.fromarray(image.mean(0, dtype=np.float32)) for image in images)
    return np.array([np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX)) for grey in greys])


def _unit(images: np.ndarray) -> np.ndarray:
    flat = images.reshape(len(images), -1)
    return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)
