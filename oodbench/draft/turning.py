"""Notices parts that lie at any angle. Two of those look alike whenever they happen to lie alike."""

import numpy as np
from scipy import ndimage

from oodbench.data.parts.table_samples import Parts

SIDE = 32  # of the thumbnails that are compared
IMAGES = 24  # that are compared, at most
FEWEST_IMAGES = 10
ANGLES = range(0, 360, 10)
ALIKE = 0.6  # the correlation of two parts, once one is turned onto the other
UNLIKE = 0.3  # their correlation as they lie
FEWEST_MIXED_SETS = 3  # of near-duplicates with good and bad images, to show that those are different parts


def parts_turn(parts: Parts) -> bool:
    """Returns whether two good images are usually unlike, and become alike when one of them is turned."""
    good = parts.whole[~parts.labels.is_bad]
    if len(good) < FEWEST_IMAGES:
        return False
    chosen = np.linspace(0, len(good) - 1, min(IMAGES, len(good))).astype(int)
    thumbnails = np.stack([_centred(image) for image in good[chosen].read()])
    as_they_lie = _unit_vectors(thumbnails)
    correlations = []
    for angle in ANGLES:
        turned = ndimage.rotate(thumbnails, angle, axes=(1, 2), reshape=False, order=1)
        correlations.append(_unit_vectors(turned) @ as_they_lie.T)
    pairs = np.triu_indices(len(thumbnails), 1)
    unturned = np.median(correlations[0][pairs])
    best_turned = np.median(np.max(correlations, axis=0)[pairs])
    return bool(unturned < UNLIKE and best_turned > ALIKE)


def alike_by_pose(joined: Parts) -> bool:
    """Returns whether the sets of near-duplicates are poses, not parts: several hold both good and bad images."""
    groups = joined.whole.groups
    is_bad = joined.labels.is_bad
    return len(np.intersect1d(groups[is_bad], groups[~is_bad])) >= FEWEST_MIXED_SETS


def _centred(image: np.ndarray) -> np.ndarray:
    """Returns a small picture of how far each pixel is from the background, with the part in its middle."""
    block = len(image[0]) // SIDE
    grey = image.mean(axis=0).reshape(SIDE, block, SIDE, block).mean(axis=(1, 3))
    contrast = np.abs(grey - np.median(grey))
    contrast = np.maximum(contrast - 2 * np.median(contrast), 0)  # uneven light is no part
    if not contrast.any():
        return contrast
    return ndimage.shift(contrast, (SIDE - 1) / 2 - np.array(ndimage.center_of_mass(contrast)), order=1)


def _unit_vectors(thumbnails: np.ndarray) -> np.ndarray:
    vectors = thumbnails.reshape(len(thumbnails), -1)
    vectors = vectors - vectors.mean(axis=1, keepdims=True)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
