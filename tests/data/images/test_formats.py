"""The list of image formats agrees with the files that Pillow writes."""

from pathlib import Path

import pytest
from PIL import Image

from oodbench.data.images.formats import IMAGE_SUFFIXES, begins_like_an_image


@pytest.mark.parametrize("suffix", [*IMAGE_SUFFIXES, ".ico", ".eps"])
def test_only_the_listed_formats_are_recognised(suffix):
    file = Path(f"a{suffix}")
    Image.new("L", (16, 16)).save(file)
    assert begins_like_an_image(file.read_bytes()) == (suffix in IMAGE_SUFFIXES)
