"""The one way in which an image becomes an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from oodbench.data.images import framing, image_files, levels
from oodbench.data.images.image_files import MAX_PIXELS
from oodbench.protocol.schema import Input

EVEN_MEDIAN = 110  # of 255
_AS_STORED = Input()


@dataclass(frozen=True)
class Region:
    """A box of an image, as left, top, right and bottom in shares of it."""

    item: Any
    box: Sequence[float]
    pad: float  # share of the box's width and height that is added on each side


def prepare(item: Any, spec: Input) -> np.ndarray:
    """Returns the image as uint8 channels×height×width, framed and resized as `spec` says."""
    image = open_image(item.item if isinstance(item, Region) else item, spec)
    image = framing.painted(image.convert("L" if spec.channels == 1 else "RGB"), spec)
    if spec.region:
        image = image.crop(framing.region_in(image.size, spec))
    pixels = np.asarray(_cut(image, item, spec) if isinstance(item, Region) else fit(image, spec))
    if spec.exposure == "even":
        pixels = np.rint(pixels * (EVEN_MEDIAN / max(np.median(pixels), 1))).clip(0, 255).astype(np.uint8)
    return pixels.reshape(*spec.sides, spec.channels).transpose(2, 0, 1)


def _cut(image: Image.Image, region: Region, spec: Input) -> Image.Image:
    """Returns the padded box, as far as it lies within the image, stretched to the input's size."""
    box = framing.padded_box(image.size, region.box, region.pad)
    return image.resize(spec.sides[::-1], Image.Resampling[spec.interpolation.upper()], box)


def fit(image: Image.Image, spec: Input) -> Image.Image:
    """Stretches to the input's size; or covers it and keeps the centre, as torchvision's Resize and CenterCrop do."""
    (height, width), method = spec.sides, Image.Resampling[spec.interpolation.upper()]
    if spec.resize == "stretch":
        return image.resize((width, height), method)
    least_height, least_width = (spec.resize_to, spec.resize_to) if spec.resize_to else spec.sides
    if least_width * image.height >= least_height * image.width:
        covering = least_width, int(least_width * image.height / image.width)
    else:
        covering = int(least_height * image.width / image.height), least_height
    if covering[0] * covering[1] > MAX_PIXELS:
        raise ValueError(f"at {image.width}×{image.height} it is too narrow to crop; use `resize: stretch`")
    left, top = round((covering[0] - width) / 2), round((covering[1] - height) / 2)
    return image.resize(covering, method).crop((left, top, left + width, top + height))


def open_image(item: Any, spec: Input | None = None) -> Image.Image:
    """Returns the image as 8-bit grey or RGB, upright by its EXIF tag, with transparency laid over white.

    `spec` says which page, bands and values count.
    """
    spec = spec or _AS_STORED
    rescales = bool(spec.bits or spec.range)
    image = image_files.read(item, spec, MAX_PIXELS, whole_depth=rescales)
    if isinstance(image, levels.Values) or rescales or spec.bands:
        values = image_files.as_values(image)
        pixels = levels.eight_bits(values, spec)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if values.alpha is not None:
            image = image.convert("RGBA")
            image.putalpha(Image.fromarray(values.alpha))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
