"""TIFF files, whatever their type of value, their bands and their pages."""

import math
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from oodbench.data.images.levels import Values

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_MOST_LAST_BANDS = 16


def is_tiff(file: IO[bytes]) -> bool:
    start = file.read(4)
    file.seek(0)
    return start in SIGNATURES


class Tiff:
    """An open file. Its pictures are all but the thumbnails, and their pages and samples count as bands, in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self.series = [one for one in tifffile.TiffFile(file).series if not one.keyframe.is_reduced]
        if not self.series:
            raise tifffile.TiffFileError("it has no image")
        self.first = self.series[0].keyframe
        self.orientation = int(self.first.tags.valueof(ExifTags.Base.Orientation.value, 1))

    @property
    def has_colour_model(self) -> bool:
        """Whether its values stand for colours, as with a palette, CMYK or JPEG's YCbCr. Pillow converts those."""
        return self.first.photometric not in _PLAIN

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the upright image."""
        _, height, width, _ = _shape(self.series[0])
        return (height, width) if self.orientation in (5, 6, 7, 8) else (width, height)

    @property
    def pages(self) -> int:
        return sum(_shape(series)[0] for series in self.series)

    def read(self, page: int | None, check_size: Callable[[int, int, int], None]) -> Values:
        """Reads all pages, or the one of this number. `check_size` gets a width, a height and a number of pictures."""
        chosen, index = self._page(page) if page else (self.series, None)
        shapes = [_shape(series) for series in chosen]
        _, height, width, samples = shapes[0]
        if any(shape[1:3] != (height, width) for shape in shapes) or len({series.dtype for series in chosen}) > 1:
            raise ValueError("its pages differ in size or type. Choose one with input.page")
        check_size(width, height, sum(shape[0] * math.ceil(shape[3] / 4) for shape in shapes))
        pages = [one for series in chosen for one in _array(series)]
        pages, first = pages if index is None else [pages[index]], chosen[0].keyframe
        bands, alpha = np.concatenate(pages, axis=2) if len(pages) > 1 else pages[0], None
        white = 1 if bands.dtype.kind in "fb" else 2 ** min(first.bitspersample, 16) - 1
        if len(pages) == 1 and len(first.extrasamples) == 1 and first.extrasamples[0] in _ALPHAS:
            bands, alpha = bands[..., :-1], np.rint(bands[..., -1] * (255 / white)).clip(0, 255).astype(np.uint8)
        if first.photometric == PHOTOMETRIC.MINISWHITE:
            bands = ~bands if bands.dtype == bool else white - bands
        return Values(
            upright(bands, self.orientation), white, None if alpha is None else upright(alpha, self.orientation)
        )

    def _page(self, page: int) -> tuple[list[Any], int]:
        index = page - 1
        for series in self.series:
            if index < _shape(series)[0]:
                return [series], index
            index -= _shape(series)[0]
        raise ValueError(f"input.page is {page}, and it has {self.pages}")


def _axes(series: Any) -> str:
    """Returns a letter for each axis: Y and X, S for the samples of a pixel, and others for pages.

    An H×W×bands array that was saved without saying so lies in the file as H narrow pages.
    """
    shape = series.shape
    if series.axes == "QYX" and shape[2] <= _MOST_LAST_BANDS and shape[2] < min(shape[:2]):
        return "YXS"
    return series.axes


def _shape(series: Any) -> tuple[int, int, int, int]:
    """Returns the number of pages, the height, the width and the samples of a pixel."""
    lengths = dict(zip(_axes(series), series.shape, strict=True))
    height, width, samples = (lengths.get(axis, 1) for axis in "YXS")
    return math.prod(series.shape) // (height * width * samples), height, width, samples


def _array(series: Any) -> np.ndarray:
    """Returns pages×H×W×samples values."""
    axes = _axes(series)
    order = sorted(range(len(axes)), key=lambda position: "YXS".find(axes[position]))
    return series.asarray(maxworkers=1).transpose(order).reshape(_shape(series))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turns and mirrors H×W or H×W×bands values as an EXIF orientation says."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
