"""Deep values become 8-bit levels by one scale."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from oodbench.data.images.levels import Span, Values, eight_bits
from oodbench.protocol.schema import Input
from tests.data.images.support import SEEDS, picture, seen, tiff


def packed_tiff(values):
    """Packs two values of 12 bits into three bytes, which older versions of imagecodecs can read but not write."""
    first, second = values[:, 0::2], values[:, 1::2]
    packed = np.stack([first >> 4, (first & 15) << 4 | second >> 8, second & 255], axis=2)
    file = io.BytesIO(tiff(packed.reshape(len(values), -1).astype(np.uint8), metadata=None))
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags["ImageWidth"].overwrite(values.shape[1])
        opened.pages[0].tags["BitsPerSample"].overwrite(12)
    return file.getvalue()


@given(SEEDS, st.sampled_from([10, 12, 14, 16]), st.sampled_from([1, 3]), st.sampled_from(["png", "tiff", "array"]))
def test_a_cameras_bits(seed, bits, bands, form):
    pixels = picture(seed, bands)
    deep = np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16).squeeze()
    file = {"png": imagecodecs.png_encode(deep), "tiff": tiff(deep, compression="lzw"), "array": deep}[form]
    assert (seen(file, bits=bits) == pixels).all()
    assert (seen(pixels, bits=bits) == pixels).all()


@given(SEEDS, st.sampled_from(["i1", "i2", "i4", "u4", "f2", "f4", "f8"]), st.sampled_from("<>"))
def test_a_range_of_any_type(seed, kind, order):
    pixels, low = picture(seed), 5000 if kind == "u4" else -128
    file = tiff((pixels.astype(int) + low).astype(kind), photometric="rgb", byteorder=order)
    assert (seen(file, range=(low, low + 255)) == pixels).all()
    with pytest.raises(ValueError, match="must lie in .*input.range"):
        seen(tiff((pixels.astype(int) - 128).astype(kind.replace("u", "i")), photometric="rgb"))


def test_no_image_is_scaled_by_its_own_maximum_or_clipped_in_silence():
    dim = np.full((20, 24), 1024, np.uint16)
    assert (seen(tiff(dim), bits=12) == 64).all()
    assert (seen(tiff(dim / 4096)) == 64).all()
    assert (seen(packed_tiff(dim)) == 64).all()
    with pytest.raises(ValueError, match="0 to 1023, not 1024 to 1024; input.bits is 10"):
        seen(tiff(dim), bits=10)
    with pytest.raises(ValueError, match="NaN"):
        seen(tiff(dim * np.nan), range=(0, 1))


@pytest.mark.parametrize("bits", [10, 12])
def test_a_hot_pixel_does_not_hide_the_cameras_depth(bits):
    images = np.random.default_rng(0).integers(0, 2**bits, (3, 40, 40, 1), np.uint16)
    images[1, 5, 5] = 65535
    setting = Span.joined([Span.of(Values(image, 65535), Input()) for image in images]).setting()
    assert setting == {"range": (0, 2**bits - 1)}
    assert len(np.unique(eight_bits(Values(images[1], 65535), Input(**setting)))) > 250


def test_a_bright_area_is_no_hot_pixel():
    image = np.random.default_rng(0).integers(0, 4096, (40, 40, 1), np.uint16)
    image[5:9, 5:9] = 60000
    assert Span.of(Values(image, 65535), Input()).setting() == {}


def test_an_infinite_pixel_does_not_count_towards_the_range():
    image = np.array([[[-4.0], [4.0], [np.inf], [np.nan]]])
    assert Span.of(Values(image, 1), Input()).setting() == {"range": (-6, 6)}
