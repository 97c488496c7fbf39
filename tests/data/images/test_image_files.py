"""Image files as they are stored: bands, pages, orientation and size."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from oodbench.data.images import image_files, preprocess
from oodbench.data.images.image_files import upright_size
from oodbench.data.images.levels import BandOrPageError
from tests.data.images.support import SEEDS, picture, seen, tiff


def pages(values):
    first, *others = (Image.fromarray(band) for band in values.transpose(2, 0, 1))
    first.save(file := io.BytesIO(), "tiff", save_all=True, append_images=others)
    return file.getvalue()


GREY = {"photometric": "minisblack"}


BANDED = {
    "interleaved": lambda values: tiff(values, planarconfig="contig", **GREY),
    "planes": lambda values: tiff(values.transpose(2, 0, 1), planarconfig="separate", **GREY),
    "a stack": lambda values: tiff(values.transpose(2, 0, 1), **GREY),
    "bands last, unsaid": lambda values: tiff(values, **GREY),
    "pages": pages,
    "ImageJ": lambda values: tiff(values.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
    "an array": lambda values: values,
}


@pytest.mark.parametrize("form", BANDED)
@given(seed=SEEDS, count=st.sampled_from([2, 3, 5, 7]))
def test_bands_are_all_used_or_chosen(form, seed, count):
    pixels = picture(seed, count)
    file = BANDED[form](pixels)
    assert (seen(file, bands=[count, 1, 2]) == pixels[..., [count - 1, 0, 1]]).all()
    assert (seen(file, bands=2) == pixels[..., 1:2]).all()
    if count == 3:
        assert (seen(file) == pixels).all()
    else:
        with pytest.raises(BandOrPageError, match=f"{count} bands or pages of 24×20.*input.bands"):
            seen(file)


@pytest.mark.parametrize("kind", ["tiff", "png", "webp"])
def test_a_page_is_chosen(kind):
    first, second = (Image.fromarray(picture(seed)) for seed in range(2))
    first.save(file := Path(f"two.{kind}"), save_all=True, append_images=[second], lossless=True)
    assert (seen(file, page=2) == picture(1)).all()
    for settings, message in (({}, "pages"), ({"page": 3}, "input.page is 3, and it has 2")):
        with pytest.raises(BandOrPageError, match=message):
            seen(file, **settings)


def test_a_thumbnail_is_no_page():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(picture(0), metadata=None)
        file.write(picture(0)[::4, ::4], subfiletype=1, metadata=None)
    assert (seen(Path("a.tif")) == picture(0)).all()


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_ordinary_tiffs_are_what_pillow_reads(mode, orientation):
    Image.fromarray(picture(0, 4)).convert(mode).save("a.tif", tiffinfo={274: orientation}, compression="tiff_lzw")
    expected = preprocess.open_image(ImageOps.exif_transpose(Image.open("a.tif")))
    assert np.array_equal(preprocess.open_image(Path("a.tif")).convert("RGB"), expected.convert("RGB"))
    assert upright_size(Path("a.tif")) == expected.size


def test_pages_and_bands_count_towards_the_limit_before_decoding(monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 1000)
    monkeypatch.setattr(tifffile.TiffPageSeries, "asarray", lambda *_, **__: pytest.fail("it was decoded"))
    for form in ("pages", "interleaved"):
        with pytest.raises(ValueError, match="in pages and bands, is above the limit"):
            seen(BANDED[form](picture(0, 9)), bands=1)


def test_a_damaged_tiff_is_called_so():
    with pytest.raises(ValueError, match="damaged"):
        seen(tiff(picture(0))[:9])
