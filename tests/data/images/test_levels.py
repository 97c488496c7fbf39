"""Images as cameras write them: deep values, bands and pages."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import oodbench
from oodbench.data.images import preprocess
from oodbench.data.images.image_files import upright_size
from oodbench.protocol.loading import load
from oodbench.protocol.schema import Input
from tests.data.images.test_framing import BRIGHT

SEEDS = st.integers(0, 1000)


def picture(seed, bands=3):
    return np.random.default_rng(seed).integers(0, 256, (20, 24, bands), dtype=np.uint8)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def packed_tiff(values):
    """Packs two values of 12 bits into three bytes, which older versions of imagecodecs can read but not write."""
    first, second = values[:, 0::2], values[:, 1::2]
    packed = np.stack([first >> 4, (first & 15) << 4 | second >> 8, second & 255], axis=2)
    file = io.BytesIO(tiff(packed.reshape(len(values), -1).astype(np.uint8), metadata=None))
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags["ImageWidth"].overwrite(values.shape[1])
        opened.pages[0].tags["BitsPerSample"].overwrite(12)
    return file.getvalue()


def seen(file, **settings):
    return preprocess.prepare(file, Input(size=(20, 24), **settings)).transpose(1, 2, 0)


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
        with pytest.raises(ValueError, match=f"{count} bands or pages of 24×20.*input.bands"):
            seen(file)


@pytest.mark.parametrize("kind", ["tiff", "png", "webp"])
def test_a_page_is_chosen(kind):
    first, second = (Image.fromarray(picture(seed)) for seed in range(2))
    first.save(file := Path(f"two.{kind}"), save_all=True, append_images=[second], lossless=True)
    assert (seen(file, page=2) == picture(1)).all()
    for settings, message in (({}, "pages"), ({"page": 3}, "input.page is 3, and it has 2")):
        with pytest.raises(ValueError, match=message):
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
    monkeypatch.setattr(preprocess, "MAX_PIXELS", 1000)
    monkeypatch.setattr(tifffile.TiffPageSeries, "asarray", lambda *_, **__: pytest.fail("it was decoded"))
    for form in ("pages", "interleaved"):
        with pytest.raises(ValueError, match="in pages and bands, is above the limit"):
            seen(BANDED[form](picture(0, 9)), bands=1)


def test_a_damaged_tiff_is_called_so():
    with pytest.raises(ValueError, match="damaged"):
        seen(tiff(picture(0))[:9])


@pytest.mark.parametrize(
    ("kind", "low", "high", "setting"),
    [
        ("u2", 300, 3000, {"bits": 12}),
        ("u2", 30000, 30400, {"range": (29900, 30500)}),
        ("f4", -4, 4, {"range": (-6, 6)}),
    ],
)
def test_init_notices_the_scale_and_a_bundle_carries_it(cli, kind, low, high, setting):
    random = np.random.default_rng(0)
    for name, count in (("good", 45), ("bad", 6)):
        Path("parts", name).mkdir(parents=True)
        for number in range(count):
            values = random.uniform(low, (low + high) / 2, (20, 24))
            values[0, :2] = low, high if name == "bad" else low
            tifffile.imwrite(f"parts/{name}/{number}.tif", values.astype(kind))
    code, printed, _ = cli("init", "parts")
    assert (code, f"input.{next(iter(setting))} is" in printed) == (0, True)
    assert load("parts.yaml", {}).protocol.input.model_dump(include={"bits", "range"}, exclude_none=True) == setting
    Path("bright.py").write_text(BRIGHT)
    options = {"plugins": ["bright.py"], "quiet": True}
    result = oodbench.run("parts.yaml", overrides={"detectors": ["bright"]}, **options)
    assert "warnings" not in result.record
    oodbench.export(result.out, "bright", "b", **options)
    black, white = setting.get("range", (0, 4095))
    score = oodbench.load("b", plugins=["bright.py"]).score("parts/bad/0.tif")["score"][0]
    assert score == pytest.approx((high - black) / (white - black), abs=0.5 / 255)
    written = {"version": 1, "data": {"table": {"path": "parts", "good": "good"}}, "detectors": ["bright"]}
    recorded = oodbench.run(written, out="written", **options).record["protocol"]["input"]
    assert Input(**recorded).model_dump(include={"bits", "range"}, exclude_none=True) == setting
