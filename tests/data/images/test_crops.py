"""Cropping an upright image to a box, and evening out its exposure."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oodbench.data.images import preprocess
from oodbench.data.images.image_files import upright_size
from oodbench.protocol.schema import Input


def test_a_crop_is_the_padded_box():
    pixels = np.random.default_rng(0).integers(0, 255, (40, 80), dtype=np.uint8)
    region = preprocess.Region(pixels, (20 / 80, 10 / 40, 30 / 80, 20 / 40), 0.2)
    assert (preprocess.prepare(region, Input(size=14, channels=1))[0] == pixels[8:22, 18:32]).all()


def test_even_exposure():
    pixels = np.random.default_rng(0).integers(20, 60, (16, 16), dtype=np.uint8) * 2
    dim, bright = (preprocess.prepare(p, Input(size=16, exposure="even")).astype(int) for p in (pixels // 2, pixels))
    assert np.abs(dim - bright).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_box_pixels_count_in_the_upright_image(suffix):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("L", (30, 10)).save(file := Path(f"turned{suffix}"), exif=exif)
    assert upright_size(file) == preprocess.open_image(file).size == (10, 30)
