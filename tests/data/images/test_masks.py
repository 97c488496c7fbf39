"""Masks as labelling tools save them."""

import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from scipy import ndimage

import oodbench
from oodbench.data.images.masks import read_mask
from tests.conftest import prepared
from tests.data.images.support import camera as camera

COLOURS = np.array([(0, 0, 0), (40, 110, 60), (250, 60, 80), (0, 0, 128)], np.uint8)


def classes(seed):
    """Returns three kinds of defect: two blocks that touch, and a scratch one pixel wide."""
    top, left = np.random.default_rng(seed).integers(4, 20, 2)
    kinds = np.zeros((64, 96), np.uint8)
    kinds[top : top + 20, left : left + 20] = 1
    kinds[top : top + 12, left + 20 : left + 32] = 2
    kinds[55, 5:90] = 3
    return kinds


def palette(kinds, colours, **options):
    image = Image.fromarray(kinds).convert("P")
    image.putpalette(np.ravel(colours).tolist())
    return lambda file: image.save(file, "png", **options)


def png(values):
    return lambda file: file.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))


def with_alpha(colours, alpha):
    return png(np.dstack([colours, alpha]).astype(np.uint8))


FORMS = {
    "0 and 1": lambda kinds: png((kinds > 0).astype(np.uint8)),
    "one bit": lambda kinds: lambda file: Image.fromarray(kinds > 0).save(file, "png"),
    "numbers": png,
    "spread numbers": lambda kinds: png(np.array([0, 1, 255, 128], np.uint8)[kinds]),
    "16-bit numbers": lambda kinds: png(np.array([0, 7, 26001, 300], np.uint16)[kinds]),
    "16-bit colours": lambda kinds: png(np.dstack([kinds] * 3).astype(np.uint16)),
    "colours": lambda kinds: png(COLOURS[kinds]),
    "a palette": lambda kinds: palette(kinds, COLOURS),
    "a palette that starts with a defect": lambda kinds: palette(3 - kinds, COLOURS[::-1]),
    "a black palette": lambda kinds: palette(kinds, 0 * COLOURS),
    "a clear palette entry": lambda kinds: palette(kinds, 255 - COLOURS, transparency=0),
    "opaque colours": lambda kinds: with_alpha(COLOURS[kinds], 0 * kinds + 255),
    "black on a clear layer": lambda kinds: with_alpha(0 * COLOURS[kinds], 128 * (kinds > 0)),
    "black on white": lambda kinds: png(np.where(kinds, 0, 255).astype(np.uint8)),
    "a colour map": lambda kinds: png(np.array([(68, 1, 84), *COLOURS[1:]], np.uint8)[kinds]),
    "floats": lambda kinds: lambda file: tifffile.imwrite(file, kinds / 3),
    "a page for each class": lambda kinds: (
        lambda file: tifffile.imwrite(file, np.uint8([kinds == n for n in (1, 2, 3, 4)]), photometric="minisblack")
    ),
}


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 7))
def test_whatever_is_not_background_counts(form, seed):
    with tempfile.TemporaryDirectory() as folder:
        FORMS[form](classes(seed))(file := Path(folder, "mask.png"))
        assert (read_mask(file) == (classes(seed) > 0)).all()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("levels", [(255, 255), (90, 255), [COLOURS[1], COLOURS[2]]])
@pytest.mark.parametrize("spoiling", ["jpeg", "blur", "enlarged"])
def test_noise_and_soft_edges_do_not(seed, levels, spoiling):
    random = np.random.default_rng(seed)
    rows, columns = np.indices((96, 160))
    discs = [np.hypot(rows - random.uniform(30, 60), columns - centre) < random.uniform(14, 22) for centre in (40, 120)]
    pixels = sum(np.multiply.outer(disc, level) for disc, level in zip(discs, levels, strict=True))
    image, file = Image.fromarray(pixels.astype(np.uint8)), Path("mask.jpg" if spoiling == "jpeg" else "mask.png")
    if spoiling == "blur":
        image = image.filter(ImageFilter.GaussianBlur(1.5))
    elif spoiling == "enlarged":
        image = image.resize((80, 48), Image.Resampling.BOX).resize(image.size, Image.Resampling.BILINEAR)
    image.save(file, quality=70)
    found, truth = read_mask(file), discs[0] | discs[1]
    assert not (found & ~ndimage.binary_dilation(truth, np.ones((3, 3)))).any()
    assert found[ndimage.binary_erosion(truth, np.ones((3, 3)), 2)].all()


def test_a_mask_that_is_all_or_nearly_all_defect():
    for rows in (64, 60):
        Image.fromarray(np.pad(np.full((rows, 96), 255, np.uint8), ((0, 64 - rows), (0, 0)))).save("mask.png")
        assert read_mask(Path("mask.png")).sum() == rows * 96


def test_other_proportions_are_an_error_that_names_both(camera):
    Image.new("L", (80, 80)).save("52-mask.png")
    with pytest.raises(oodbench.InputError, match=r"52-mask\.png is 80×80, and its image 52\.png .* 160×100"):
        prepared(camera)


@pytest.mark.parametrize("cell", ["52-mask.png|more.png", "52-mask.png; more.png", "both"])
def test_several_masks_are_joined(camera, cell):
    more = Image.new("L", (160, 100))
    more.paste(1, (0, 0, 5, 4))
    Path("both").mkdir()
    for place in (".", "both"):
        more.save(f"{place}/more.png")
        Image.open("52-mask.png").save(f"{place}/52-mask.png")
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace("52-mask.png", cell))
    assert prepared(camera).parts.labels.mask(52).sum() == 36 + 20


@pytest.mark.parametrize("cell", ["", "gone.png"])
def test_a_missing_mask_costs_only_its_own_pixels(camera, run, cell):
    camera["input"]["ignore"] = "ignore.png"
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace("52-mask.png", cell))
    result = run("bright", plugins=["bright.py"])
    assert (result.table("pixel_auroc").iloc[0, 0], len(result.scores)) == (1, 60)
    assert "no mask is found for 1 of the bad rows, such as 52.png" in result.record["notes"][0]
