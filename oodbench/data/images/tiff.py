"""Reads TIFF files, whatever their type of value, their bands and their pages."""

import math
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from oodbench.data.images import formats
from oodbench.data.images.levels import BandOrPageError, Values, to_uint8

SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_MIRRORED = (2, 3, 6, 7)  # those that then swap left and right
_UPSIDE_DOWN = (3, 4, 7, 8)  # and top and bottom
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_MOST_LAST_BANDS = 16  # an unnamed last axis that is longer is taken for the width


class _Shape(NamedTuple):
    """The extent of a series: pages of one size and type."""

    pages: int
    height: int
    width: int
    bands: int  # of each page


def is_tiff(file: IO[bytes]) -> bool:
    """Returns whether a file that stands at its start is a TIFF, and leaves it there."""
    start = file.read(4)
    file.seek(0)
    return start in formats.TIFF.signatures


class Tiff:
    """An open TIFF file. The bands of all its pages, in order, are the image's bands. Thumbnails do not count."""

    def __init__(self, file: IO[bytes]) -> None:
        self._series = [series for series in tifffile.TiffFile(file).series if not series.keyframe.is_reduced]
        if not self._series:
            raise tifffile.TiffFileError("it has no image")
        self._first_page = self._series[0].keyframe
        self._orientation = int(self._first_page.tags.valueof(ExifTags.Base.Orientation.value, 1))

    @property
    def has_colour_model(self) -> bool:
        """Whether its values stand for colours, as with a palette, CMYK or JPEG's YCbCr. Pillow converts those."""
        return self._first_page.photometric not in _PLAIN

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the upright image."""
        shape = _shape(self._series[0])
        return (shape.height, shape.width) if self._orientation in SIDEWAYS else (shape.width, shape.height)

    def read(self, page: int | None, check_size: Callable[[int, int, int], None]) -> Values:
        """Reads all pages, or the one of this number. `check_size` gets a width, a height and a number of pictures."""
        if page:
            series, index = self._find_page(page)
            pages = [_decode([series], check_size)[index]]
            return self._as_values(pages, series.keyframe)
        return self._as_values(_decode(self._series, check_size), self._first_page)

    def _find_page(self, page: int) -> tuple[Any, int]:
        """Returns the series that holds a page, and the page's index in it."""
        pages_before = 0
        for series in self._series:
            count = _shape(series).pages
            if page <= pages_before + count:
                return series, page - 1 - pages_before
            pages_before += count
        raise BandOrPageError(f"input.page is {page}, and it has {pages_before}", "page")

    def _as_values(self, pages: list[np.ndarray], tags: Any) -> Values:
        bands = np.concatenate(pages, axis=2) if len(pages) > 1 else pages[0]
        bands = upright(bands, self._orientation)
        white = 1 if bands.dtype.kind in "fb" else 2 ** min(tags.bitspersample, 16) - 1
        alpha = None
        if len(pages) == 1 and len(tags.extrasamples) == 1 and tags.extrasamples[0] in _ALPHAS:
            alpha = to_uint8(bands[..., -1] * (255 / white))
            bands = bands[..., :-1]
        if tags.photometric == PHOTOMETRIC.MINISWHITE:
            bands = ~bands if bands.dtype == bool else white - bands
        return Values(bands, white, alpha)


def _decode(chosen: list[Any], check_size: Callable[[int, int, int], None]) -> list[np.ndarray]:
    """Returns each page of these series as H×W×bands values, once their size has been checked."""
    shapes = [_shape(series) for series in chosen]
    sizes = {(shape.width, shape.height) for shape in shapes}
    types = {series.dtype for series in chosen}
    if len(sizes) > 1 or len(types) > 1:
        raise BandOrPageError("its pages differ in size or type. Choose one with input.page", "page")
    pictures = sum(shape.pages * math.ceil(shape.bands / 4) for shape in shapes)
    check_size(shapes[0].width, shapes[0].height, pictures)
    pages: list[np.ndarray] = []
    for series in chosen:
        pages.extend(_array(series))
    return pages


def _axes(series: Any) -> str:
    """Returns a letter for each axis: Y and X, S for the bands of a pixel, and others for pages.

    An H×W×bands array that was saved without saying so lies in the file as H narrow pages.
    """
    shape = series.shape
    if series.axes == "QYX" and shape[2] <= _MOST_LAST_BANDS and shape[2] < min(shape[:2]):
        return "YXS"
    return series.axes


def _shape(series: Any) -> _Shape:
    lengths = dict(zip(_axes(series), series.shape, strict=True))
    height, width, bands = (lengths.get(axis, 1) for axis in "YXS")
    pages = math.prod(series.shape) // (height * width * bands)
    return _Shape(pages, height, width, bands)


def _array(series: Any) -> np.ndarray:
    """Returns pages×H×W×bands values."""
    axes = _axes(series)
    order = sorted(range(len(axes)), key=lambda position: "YXS".find(axes[position]))  # pages, at -1, come first
    return series.asarray(maxworkers=1).transpose(order).reshape(_shape(series))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turns and mirrors H×W or H×W×bands values as an EXIF orientation says."""
    if orientation in SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _MIRRORED:
        pixels = pixels[:, ::-1]
    if orientation in _UPSIDE_DOWN:
        pixels = pixels[::-1]
    return pixels
