"""Regions, ignore masks, and heat maps in the original's coordinates."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oodbench
from tests.conftest import prepared
from tests.data.images.support import camera as camera

OPTIONS = {"plugins": ["bright.py"], "quiet": True}
FRAMINGS = [
    {"ignore": "ignore.png"},
    {"region": [40, 20, 160, 100], "size": [40, 60]},
    {"region": [40, 20, 160, 100], "size": 80, "resize": "crop"},
    {"region": [10, 0, 160, 100], "ignore": "ignore.png", "size": [100, 150], "tile": 48},
]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_fixture_is_kept_out_and_the_heat_lies_on_the_defect(camera, run, cli, framing):
    camera["input"] |= framing
    result = run("bright", plugins=["bright.py"])
    assert result.table().iloc[0, 0] == 1
    assert result.table("pixel_auroc").iloc[0, 0] == 1
    oodbench.export("out", "bright", "b", **OPTIONS)
    Path("ignore.png").unlink()
    (verdict,) = oodbench.load("b", plugins=["bright.py"]).stream("55.png")
    assert (verdict.verdict, verdict.score) == ("bad", pytest.approx(230 / 255))
    assert verdict.heat.shape == verdict.pixels.shape[1:] == tuple(np.broadcast_to(camera["input"]["size"], 2))
    hot = np.argwhere(verdict.original_heat > 0.65)
    assert verdict.original_heat.shape == (100, 160)
    assert np.abs([hot.min(0) - [70, 120], hot.max(0) - [75, 125]]).max() <= 1
    assert cli("score", "b", "55.png", "--overlays", "heat", "--plugin", "bright.py")[0] == 0
    assert Image.open(next(Path("heat/bad").iterdir())).size == (820, 292)  # two of 160×100, enlarged, and a caption


def test_without_them_the_fixture_hides_the_defect(camera, run):
    assert run("bright", plugins=["bright.py"]).table().iloc[0, 0] < 0.8


@pytest.mark.parametrize(
    ("framing", "message"),
    [
        ({"region": [0, 0, 161, 100]}, r"0\.png cannot be read: .*input\.region .* outside its 160×100"),
        ({"region": [50, 0, 40, 100]}, "holds no pixel"),
        ({"ignore": "square.png"}, r"0\.png cannot be read: .*160×100.*input\.ignore \(square\.png\).*50×50"),
        ({"ignore": "white.png"}, "leaves nothing"),
        ({"ignore": "gone.png"}, "input.ignore: there is no file"),
    ],
)
def test_framing_that_cannot_be_meant(camera, framing, message):
    Image.new("L", (50, 50)).save("square.png")
    Image.new("L", (160, 100), 255).save("white.png")
    camera["input"] |= framing
    with pytest.raises(oodbench.InputError, match=message):
        prepared(camera)


def test_an_edited_ignore_mask_is_noticed(camera, run):
    camera["input"]["ignore"] = "ignore.png"
    assert run("bright", plugins=["bright.py"]).table().iloc[0, 0] == 1
    Image.new("L", (80, 50)).save("ignore.png")
    assert run("bright", plugins=["bright.py"]).table().iloc[0, 0] < 0.8
