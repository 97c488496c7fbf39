"""Measures the user's images: their size, their smallest defect, and the values that they use."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from oodbench.data.images import depth
from oodbench.data.images.image_files import upright_size
from oodbench.data.images.levels import BandOrPageError, Span
from oodbench.data.labels.rows import Labels
from oodbench.draft.labelled_data import validated
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import Input

MOST_DISTORTION = 1.1  # proportions that differ from the usual ones by a larger factor get a warning


@dataclass(frozen=True)
class Originals:
    """What the input's size is chosen from, in the pixels of the images as they are stored."""

    height: int  # the median
    width: int  # the median
    largest: Path  # the image with the most pixels
    odd_one: str  # an image of other proportions, with its size; empty if there is none
    smallest_defect: float | None = None  # the side of a square of its area, if it is known

    @property
    def pixels(self) -> int:
        return self.height * self.width


def measure(labels: Labels) -> Originals:
    """Reads the size of every image."""
    files = list(dict.fromkeys(labels.files))
    widths, heights = np.array([_size(file) for file in files]).T
    height = int(np.median(heights))
    width = int(np.median(widths))
    distortions = np.abs(np.log(widths / heights * height / width))
    worst = int(distortions.argmax())
    odd_one = ""
    if distortions[worst] > math.log(MOST_DISTORTION):
        odd_one = f"{files[worst]} is {widths[worst]}×{heights[worst]}"
    return Originals(height, width, files[int((widths * heights).argmax())], odd_one)


def smallest_defect(labels: Labels, untested: np.ndarray, pixels: int) -> float | None:
    """Measures only the masks of the `untested` rows: an input sized to the tested defects flatters results."""
    return min(_defect_sides(labels, untested, pixels), default=None)


def value_span(labels: Labels, reading: Mapping[str, Any]) -> Span | None:
    """Returns the values that the images use, or None for 8-bit images. `reading` has `bands` and `page`."""
    files = list(dict.fromkeys(labels.files))
    try:
        return depth.span_of(files, validated(Input, reading))
    except InputError as error:
        if isinstance(error.__cause__, BandOrPageError):
            raise InputError(f"{error}. With init, give it as --{error.__cause__.key}.") from error
        raise


def _size(file: Path) -> tuple[int, int]:
    try:
        return upright_size(file)
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read: {describe(error)}") from error


def _defect_sides(labels: Labels, rows: np.ndarray, pixels: int) -> Iterator[float]:
    """Yields the side of each bad row's largest defect, which is the one that it is caught by."""
    for row in rows[labels.is_bad[rows]].tolist():
        mask = labels.mask(row)
        if mask is None or not mask.any():
            continue
        defects, _ = ndimage.label(mask, structure=np.ones((3, 3)))
        areas = np.bincount(defects[mask])
        yield math.sqrt(areas.max() / mask.size * pixels)
