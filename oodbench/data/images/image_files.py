"""Reads an image file or an array as it is stored, before any scaling."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from tifffile import TiffFileError

from oodbench.data.images import tiff, webp
from oodbench.data.images.formats import JPEG
from oodbench.data.images.levels import BandOrPageError, Values, to_uint8
from oodbench.protocol import archives_and_videos
from oodbench.protocol.schema import Input

MAX_PIXELS = 80_000_000  # over all pages; up to four bands count as one
_WHITE_16_BITS = 2**16 - 1
_END_OF_JPEG = b"\xff\xd9"
_PNG_DEPTH_OFFSET = 24  # the byte of a PNG's header that gives the bits of a value

# Such an image is refused here, with a message of its own. A filter set around each call would not be safe for threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read(item: Any, spec: Input, whole_depth: bool = False) -> Image.Image | Values:
    """Returns a path, encoded bytes, a picture or an array as an upright 8-bit picture, or else as its stored values.

    Pillow keeps only the upper 8 bits of a 16-bit colour PNG. `whole_depth` keeps all of them.
    """
    if isinstance(item, str):
        raise ValueError("it is a sequence; set `input: {kind: sequence}`")
    if spec.decoder == "pillow" and isinstance(item, Path | bytes | Image.Image):
        return _as_pillow_converts(item)
    if isinstance(item, Image.Image):
        return _from_pillow(item)
    if not isinstance(item, Path | bytes):
        return _from_array(np.asarray(item), spec)
    with _opened(item) as file:
        webp_size = webp.plain_size(file.read(webp.HEADER_BYTES))
        file.seek(0)
        if webp_size and not spec.page:
            _check_size(*webp_size)
            return Values(webp.decode(file.read()), 255)
        tiff_file = tiff.Tiff(file) if tiff.is_tiff(file) else None
        if tiff_file and not tiff_file.has_colour_model:
            return tiff_file.read(spec.page, _check_size)
        image = _at_page(Image.open(file), spec.page)
        if whole_depth and image.format == "PNG" and image.mode != "I;16" and _png_bits(file) == 16:
            return _deep_png(file, image)
        return _from_pillow(image)


def read_values(item: Any, spec: Input) -> Values:
    """Returns an image's stored values at their whole depth."""
    return as_values(read(item, spec, whole_depth=True))


def as_values(image: Image.Image | Values) -> Values:
    """Returns what `read` gave as values: grey or RGB, with any transparency apart."""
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
            _check_size(*image.size)  # Pillow may decode a PNG to find its orientation
            size = image.size[::-1] if _orientation(image) in tiff.SIDEWAYS else image.size
    _check_size(*size)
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
            kind = archives_and_videos.of_bytes(file.read(archives_and_videos.HEAD))
            raise ValueError(f"it is {kind or 'damaged, or not an image'}") from error


def _check_size(width: int, height: int, pictures: int = 1) -> None:
    if width * height * pictures > MAX_PIXELS:
        times = f", {pictures} times over in pages and bands," if pictures > 1 else ""
        raise ValueError(f"{width}×{height}{times} is above the limit of {MAX_PIXELS:,} pixels")


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _at_page(image: Image.Image, page: int | None) -> Image.Image:
    pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # a camera's JPEG may hold a preview too
    if page is None and pages > 1:
        raise BandOrPageError(f"it has {pages} pages or frames. Choose one with input.page", "page")
    if page and page > pages:
        raise BandOrPageError(f"input.page is {page}, and it has {pages}", "page")
    if page:
        image.seek(page - 1)
    return image


def _from_pillow(image: Image.Image) -> Image.Image | Values:
    _check_size(*image.size)
    image.load()  # Pillow turns a TIFF itself
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        return Values(np.asarray(image)[..., None], 1 if image.mode == "F" else _WHITE_16_BITS)
    return image


def _as_pillow_converts(item: Path | bytes | Image.Image) -> Image.Image:
    """Returns `Image.open(item).convert("RGB")`, with a truncated JPEG read as under `LOAD_TRUNCATED_IMAGES`.

    That switch would hold for all threads. What it does for a JPEG is to add the mark that ends one.
    """
    if isinstance(item, Image.Image):
        _check_size(*item.size)
        image = item.convert("RGB")
        image.info.pop("transparency", None)
        return image
    content = item.read_bytes() if isinstance(item, Path) else item
    with _opened(content + _END_OF_JPEG if content.startswith(JPEG.signatures) else content) as file:
        return _as_pillow_converts(Image.open(file))


def _png_bits(file: IO[bytes]) -> int:
    position = file.tell()
    file.seek(_PNG_DEPTH_OFFSET)
    bits = file.read(1)[0]
    file.seek(position)
    return bits


def _deep_png(file: IO[bytes], image: Image.Image) -> Values:
    from imagecodecs import png_decode

    _check_size(*image.size)
    orientation = _orientation(image)
    file.seek(0)
    bands = tiff.upright(png_decode(file.read()), orientation)
    if bands.shape[2] == 3:
        return Values(bands, _WHITE_16_BITS)
    alpha = (bands[..., -1] >> 8).astype(np.uint8)
    return Values(bands[..., :-1], _WHITE_16_BITS, alpha)


def _from_array(pixels: np.ndarray, spec: Input) -> Values:
    if _has_bands_first(pixels, spec):
        pixels = pixels.transpose(1, 2, 0)
    if not pixels.size or pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf":
        raise ValueError(f"an array of shape {pixels.shape} is not an image")
    pixels = np.atleast_3d(pixels)
    height, width, bands = pixels.shape
    _check_size(width, height, math.ceil(bands / 4))
    white = _white_of(pixels.dtype)
    if bands == 4 and not spec.bands:
        return Values(pixels[..., :3], white, alpha=to_uint8(pixels[..., 3] * (255 / white)))
    return Values(pixels, white)


def _has_bands_first(pixels: np.ndarray, spec: Input) -> bool:
    """Tells bands×H×W from H×W×bands."""
    if pixels.ndim != 3 or pixels.shape[2] <= 4:
        return False
    return pixels.shape[0] < pixels.shape[2] if spec.bands else pixels.shape[0] in (1, 3)


def _white_of(dtype: np.dtype) -> int:
    """Returns the value that is white in an array of this type."""
    if dtype.kind in "fb":
        return 1
    return _WHITE_16_BITS if dtype == np.uint16 else 255
