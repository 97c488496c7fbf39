"""Turns an image into the array that detectors get. Runs and bundles both do it here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from oodbench.data.images import framing, image_files, levels
from oodbench.protocol.schema import Input

EVEN_MEDIAN = 110  # of 255: the median that `exposure: even` gives each image
_AS_STORED = Input()


@dataclass(frozen=True)
class Region:
    """A box of an image, as left, top, right and bottom in shares of it."""

    item: Any
    box: Sequence[float]
    pad: float  # share of the box's width and height that is added on each side


def prepare(item: Any, spec: Input) -> np.ndarray:
    """Returns an image, or a `Region` of one, as uint8 channels×height×width, framed and resized as `spec` says."""
    is_region = isinstance(item, Region)
    stored = _read(item.item if is_region else item, spec)
    if not is_region and isinstance(stored, levels.Values) and _needs_no_change(stored, spec):
        return stored.bands.transpose(2, 0, 1)
    image = _framed(_eight_bit_picture(stored, spec), spec)
    image = _cut(image, item, spec) if is_region else fit(image, spec)
    pixels = np.asarray(image)
    if spec.exposure == "even":
        gain = EVEN_MEDIAN / max(np.median(pixels), 1)
        pixels = levels.to_uint8(pixels * gain)
    return pixels.reshape(*spec.sides, spec.channels).transpose(2, 0, 1)


def open_image(item: Any, spec: Input | None = None) -> Image.Image:
    """Returns the image as 8-bit grey or RGB, upright by its EXIF tag, with transparency laid over white.

    `spec` says which page, bands and values count, and may choose another `decoder`.
    """
    spec = spec or _AS_STORED
    image = _eight_bit_picture(_read(item, spec), spec)
    return image.copy() if image is item else image


def fit(image: Image.Image, spec: Input) -> Image.Image:
    """Stretches to the input's size; or covers it and keeps the centre, as torchvision's Resize and CenterCrop do."""
    height, width = spec.sides
    if spec.resize == "stretch":
        return image.resize((width, height), _resampling(spec))
    resized = image.resize(_covering_size(image, spec), _resampling(spec))
    left = round((resized.width - width) / 2)
    top = round((resized.height - height) / 2)
    return resized.crop((left, top, left + width, top + height))


def _read(item: Any, spec: Input) -> Image.Image | levels.Values:
    return image_files.read(item, spec, whole_depth=bool(spec.bits or spec.range))


def _needs_no_change(values: levels.Values, spec: Input) -> bool:
    """Returns whether the stored values are the input already, as those of small benchmark sets are."""
    if spec.bits or spec.range or spec.bands or spec.region or spec.ignore or spec.resize_to or spec.exposure != "keep":
        return False
    is_opaque_8_bits = values.alpha is None and values.bands.dtype == np.uint8 and values.white == 255
    return is_opaque_8_bits and values.bands.shape == (*spec.sides, spec.channels)


def _eight_bit_picture(image: Image.Image | levels.Values, spec: Input) -> Image.Image:
    if isinstance(image, levels.Values) or spec.bits or spec.range or spec.bands:
        image = _as_picture(image_files.as_values(image), spec)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return _in_mode(image, "L" if image.mode in ("1", "L") else "RGB")


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    """Pillow's `convert` would copy an image that has the mode."""
    return image if image.mode == mode else image.convert(mode)


def _as_picture(values: levels.Values, spec: Input) -> Image.Image:
    pixels = levels.eight_bits(values, spec)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if values.alpha is not None:
        image = image.convert("RGBA")
        image.putalpha(Image.fromarray(values.alpha))
    return image


def _framed(image: Image.Image, spec: Input) -> Image.Image:
    """Returns the image in the input's channels, with `input.ignore` painted over and cut to `input.region`."""
    image = _in_mode(image, "L" if spec.channels == 1 else "RGB")
    image = framing.painted(image, spec)
    return image.crop(framing.region_in(image.size, spec)) if spec.region else image


def _cut(image: Image.Image, region: Region, spec: Input) -> Image.Image:
    """Returns the padded box, as far as it lies within the image, stretched to the input's size."""
    height, width = spec.sides
    box = framing.padded_box(image.size, region.box, region.pad)
    return image.resize((width, height), _resampling(spec), box)


def _covering_size(image: Image.Image, spec: Input) -> tuple[int, int]:
    """Returns the smallest width and height, in the image's proportions, that cover `resize_to` or else `size`."""
    height, width = (spec.resize_to, spec.resize_to) if spec.resize_to else spec.sides
    if width * image.height >= height * image.width:
        height = int(width * image.height / image.width)
    else:
        width = int(height * image.width / image.height)
    if width * height > image_files.MAX_PIXELS:
        raise ValueError(f"at {image.width}×{image.height} it is too narrow to crop; use `resize: stretch`")
    return width, height


def _resampling(spec: Input) -> Image.Resampling:
    return Image.Resampling[spec.interpolation.upper()]
