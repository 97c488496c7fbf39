"""Images are cut into tiles, and the tiles' heat maps are joined."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import oodbench
from oodbench.data.decoding import in_memory
from oodbench.data.images import tiles
from tests.conftest import scores_of
from tests.data.images.support import camera as camera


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
