"""The direct decoder gives Pillow's pixels, and leaves to Pillow whatever is not one plain picture."""

import io

import numpy as np
import pytest
from PIL import Image

from oodbench.data.images import image_files, webp
from oodbench.data.images.preprocess import prepare
from oodbench.protocol.schema import Input

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 34, 4), dtype=np.uint8)
PICTURE = Image.fromarray(PIXELS[..., :3])
TURNED = Image.Exif()
TURNED[274] = 6


def encoded(image, **options):
    image.save(file := io.BytesIO(), "WEBP", **options)
    return file.getvalue()


@pytest.mark.parametrize("lossless", [True, False])
@pytest.mark.parametrize(
    "settings",
    [{}, {"channels": 1}, {"size": 16}, {"resize_to": 40}, {"exposure": "even"}, {"bands": [3, 2, 1]}, {"page": 1}],
)
def test_the_pixels_are_pillows(lossless, settings):
    content = encoded(PICTURE, lossless=lossless)
    spec = Input(**{"size": (21, 34)} | settings)
    assert webp.plain_size(content) == (34, 21)
    assert (prepare(content, spec) == prepare(Image.open(io.BytesIO(content)), spec)).all()


@pytest.mark.parametrize("lossless", [True, False])
def test_transparency_tags_and_animations_are_not_plain(lossless):
    others = [
        encoded(Image.fromarray(PIXELS), lossless=lossless),
        encoded(PICTURE, lossless=lossless, exif=TURNED),
        encoded(PICTURE, lossless=lossless, save_all=True, append_images=[PICTURE.rotate(180)]),
    ]
    assert [webp.plain_size(content) for content in others] == [None] * 3


@pytest.mark.parametrize("lossless", [True, False])
def test_a_cut_or_huge_file_is_refused(lossless, monkeypatch):
    content = encoded(PICTURE, lossless=lossless)
    with pytest.raises(ValueError, match="damaged"):
        prepare(content[:-40], Input())
    monkeypatch.setattr(image_files, "MAX_PIXELS", 700)
    with pytest.raises(ValueError, match="34×21 is above the limit"):
        prepare(content, Input())
