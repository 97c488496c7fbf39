"""Reads an image file or an array as it is stored, before any scaling."""

import functools
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from tifffile import TiffFileError

from oodbench.data.images import tiff
from oodbench.data.images.levels import Values
from oodbench.protocol import file_kinds
from oodbench.protocol.schema import Input

MAX_PIXELS = 80_000_000  # over all pages; up to four bands count as one

# Such an image is refused here, with a message of its own. A filter set around each call would not be safe for threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read(item: Any, spec: Input, limit: int = MAX_PIXELS, whole_depth: bool = False) -> Image.Image | Values:
    """Returns an upright 8-bit picture, or else the stored values.

    Pillow keeps only the upper 8 bits of a 16-bit colour PNG. `whole_depth` keeps all of them.
    """
    if isinstance(item, str):
        raise ValueError("it is a sequence; set `input: {kind: sequence}`")
    if isinstance(item, Image.Image):
        return _from_pillow(item, limit)
    if not isinstance(item, Path | bytes):
        return _from_array(np.asarray(item), spec, limit)
    with _opened(item) as file:
        if tiff.is_tiff(file) and not (found := tiff.Tiff(file)).has_colour_model:
            return found.read(spec.page, functools.partial(_check_size, limit=limit))
        image = _at_page(Image.open(file), spec.page)
        if whole_depth and image.format == "PNG" and image.mode != "I;16" and _png_bits(file) == 16:
            return _deep_png(file, image, limit)
        return _from_pillow(image, limit)


def as_values(image: Image.Image | Values) -> Values:
    if isinstance(image, Values):
        return image
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    alpha = np.asarray(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    return Values(np.atleast_3d(np.asarray(image.convert(mode))), 255, alpha)


def upright_size(file: Path) -> tuple[int, int]:
    """Returns the width and height, without decoding the image."""
    with _opened(file) as opened:
        if tiff.is_tiff(opened):
            size = tiff.Tiff(opened).size
        else:
            image = Image.open(opened)
            _check_size(*image.size, 1, MAX_PIXELS)
            size = image.size[::-1] if _orientation(image) in (5, 6, 7, 8) else image.size
    _check_size(*size, 1, MAX_PIXELS)
    return size


@contextmanager
def _opened(item: Path | bytes) -> Iterator[IO[bytes]]:
    # Given a file's name, Pillow maps an uncompressed TIFF into memory, and scrambles it if its tag turns it.
    with io.BytesIO(item) if isinstance(item, bytes) else item.open("rb") as file:
        try:
            yield file
        except Image.DecompressionBombError as error:
            raise ValueError(f"it is above the limit of {MAX_PIXELS:,} pixels") from error
        except (Image.UnidentifiedImageError, TiffFileError) as error:
            file.seek(0)
            if isinstance(error, Image.UnidentifiedImageError) and tiff.is_tiff(file):
                raise ValueError("its colour model is not supported; save it as grey or RGB") from error
            file.seek(0)
            if kind := file_kinds.of_bytes(file.read(file_kinds.HEAD)):
                raise ValueError(f"it is {kind}") from error
            raise ValueError("it is damaged, or not an image") from error


def _check_size(width: int, height: int, pictures: int, limit: int) -> None:
    if width * height * pictures > limit:
        times = f", {pictures} times over in pages and bands," if pictures > 1 else ""
        raise ValueError(f"{width}×{height}{times} is above the limit of {limit:,} pixels")


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _at_page(image: Image.Image, page: int | None) -> Image.Image:
    pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # a camera's JPEG may hold a preview too
    if page is None and pages > 1:
        raise ValueError(f"it has {pages} pages or frames. Choose one with input.page")
    if page and page > pages:
        raise ValueError(f"input.page is {page}, and it has {pages}")
    if page:
        image.seek(page - 1)
    return image


def _from_pillow(image: Image.Image, limit: int) -> Image.Image | Values:
    _check_size(*image.size, 1, limit)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        return Values(np.asarray(image)[..., None], 1 if image.mode == "F" else 65535)
    return image


def _png_bits(file: IO[bytes]) -> int:
    position = file.tell()
    file.seek(24)
    bits = file.read(1)[0]
    file.seek(position)
    return bits


def _deep_png(file: IO[bytes], image: Image.Image, limit: int) -> Values:
    from imagecodecs import png_decode

    _check_size(*image.size, 1, limit)
    orientation = _orientation(image)
    file.seek(0)
    bands = tiff.upright(png_decode(file.read()), orientation)
    if bands.shape[2] == 3:
        return Values(bands, 65535)
    return Values(bands[..., :-1], 65535, (bands[..., -1] >> 8).astype(np.uint8))


def _from_array(pixels: np.ndarray, spec: Input, limit: int) -> Values:
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        bands_first = pixels.shape[0] < pixels.shape[2] if spec.bands else pixels.shape[0] in (1, 3)
        if bands_first:
            pixels = pixels.transpose(1, 2, 0)
    if not pixels.size or pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf":
        raise ValueError(f"an array of shape {pixels.shape} is not an image")
    pixels = np.atleast_3d(pixels)
    _check_size(pixels.shape[1], pixels.shape[0], -(-pixels.shape[2] // 4), limit)
    white = 1 if pixels.dtype.kind in "fb" else 255
    if pixels.dtype == np.uint16:
        white = 65535
    if pixels.shape[2] == 4 and not spec.bands:
        alpha = np.rint(pixels[..., 3] * (255 / white)).clip(0, 255).astype(np.uint8)
        return Values(pixels[..., :3], white, alpha)
    return Values(pixels, white)
