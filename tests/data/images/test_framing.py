"""Regions, ignore masks, tiles, and heat maps in the original's coordinates."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import oodbench
from oodbench.data.decoding import in_memory
from oodbench.data.images import tiles
from tests.conftest import prepared, scores_of

BRIGHT = """
from dataclasses import dataclass
import oodbench

@dataclass
class Bright(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.seen = [len(data.train), *self.context.shape]

    def score(self, batch):
        assert list(batch.images.shape[1:]) == self.seen[1:]
        return oodbench.Scores(batch.images.amax((1, 2, 3)), batch.images.mean(1))

@oodbench.hookimpl
def oodbench_detectors():
    return {"bright": Bright}
"""
SPOT = np.s_[70:76, 120:126]
OPTIONS = {"plugins": ["bright.py"], "quiet": True}


@pytest.fixture
def camera(toy):
    """Dark 160×100 photographs with a bright fixture at the left edge. The bad ones have a spot."""
    Path("bright.py").write_text(BRIGHT)
    random, lines = np.random.default_rng(0), ["file,label,mask"]
    for number in range(60):
        pixels, mask = random.integers(0, 100, (100, 160), dtype=np.uint8), np.zeros((100, 160), np.uint8)
        pixels[:, :20] = random.integers(240, 256)
        if is_bad := number >= 50:
            pixels[SPOT] = mask[SPOT] = 230
        Image.fromarray(pixels).save(f"{number}.png")
        Image.fromarray(mask[::2, ::2]).save(f"{number}-mask.png")
        lines.append(f"{number}.png,{'bad' if is_bad else 'good'},{number}-mask.png")
    Path("labels.csv").write_text("\n".join(lines))
    fixture = np.zeros((50, 80), np.uint8)
    fixture[:, :10] = 255
    Image.fromarray(fixture).save("ignore.png")
    toy["data"] = {"table": {"path": "labels.csv", "good": "good", "mask": "mask"}, "folds": 2}
    toy |= {"input": {"size": [100, 160], "resize": "stretch", "interpolation": "nearest"}, "backbones": {}}
    return toy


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
    assert Image.open(next(Path("heat/bad").iterdir())).size == (819, 256)  # two of 160×100, enlarged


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


@given(st.integers(16, 200), st.integers(16, 200), st.integers(16, 70))
def test_tiles_join_to_the_image_they_were_cut_from(height, width, side):
    images = np.random.default_rng(side).integers(0, 256, (2, 1, height, width), dtype=np.uint8)
    tiling = tiles.Tiling((height, width), (min(side, height), min(side, width)))
    cut = tiling.cut(in_memory(images, ["a", "b"]))
    assert len(set(cut.hashes)) == len(cut)
    assert tiling.join(cut[cut.ids == "b"].read()[:, 0]) == pytest.approx(images[1, 0], abs=1e-3)


def test_tiles_that_disagree_leave_no_seam():
    tiling = tiles.Tiling((64, 120), (64, 64))
    joined = tiling.join(np.stack([np.zeros((64, 64)), np.ones((64, 64))]))
    assert (joined[:, 0].max(), joined[:, -1].min()) == (0, 1)
    assert np.abs(np.diff(joined)).max() == pytest.approx(1 / 8)


def test_a_tile_alone_keeps_the_images_size_and_a_large_one_changes_nothing(camera, run):
    whole = scores_of(run("bright", plugins=["bright.py"]), "bright")
    for side in (48, 500):
        camera["input"] = {"tile": side}
        result = run("bright", plugins=["bright.py"])
        assert result.record["protocol"]["input"]["size"] == [100, 160]
        assert (scores_of(result, "bright") == whole).all()
    Image.new("L", (100, 100)).save("7.png")
    with pytest.raises(oodbench.InputError, match=r"input\.size.*7\.png is 100×100"):
        run("bright", plugins=["bright.py"])


def test_large_maps_are_kept_small_without_losing_the_defect(camera, run, stages, monkeypatch):
    monkeypatch.setattr(tiles, "KEPT_PIXELS", 1000)
    camera["input"] |= {"tile": 64, "ignore": "ignore.png"}
    camera["backbones"] = {"net": {"use": "frozen"}}
    gaussian = {"use": "patch_gaussian", "params": {"layers": ["layer1"]}}
    result = run("bright", gaussian, {"use": "knn", "params": {"k": 1}}, "patch_probe", plugins=["bright.py", stages])
    assert not result.failed
    assert result.table("pixel_auroc").loc["bright"].item() == 1
    assert result.table().loc["patch_gaussian", "test"] == 1
    assert "most tiles of a bad image are good" in result.record["rows"][3]["reason"]


def test_folds_can_be_kept_across_sizes(camera):
    def sides(size, **more):
        folds = prepared(camera, **{"input.size": size, "data.table.join_similar": True, **more}).folds
        return [(set(fold.train.ids), set(fold.holdout.ids)) for fold in folds]

    assert sides(32) != sides(48)
    assert sides(32, **{"data.keep_folds": True}) == sides([40, 64], **{"data.keep_folds": True})


def test_holdouts_of_fixed_roles_can_be_kept_too(toy):
    held = [prepared(toy, **{"input.size": size, "data.keep_folds": True}).folds[0].holdout.ids for size in (8, 12)]
    assert list(held[0]) == list(held[1])
