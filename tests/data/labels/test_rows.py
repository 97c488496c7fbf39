"""Inputs that can be taken for something else."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.data.parts.part_names import placeholder_notes
from tests.conftest import HEADER, prepared


@pytest.mark.parametrize("channels", [1, 3])
def test_three_grey_images_are_three(run, toy, channels):
    toy["detectors"], toy["input"]["channels"] = ["knn"], channels
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, images = oodbench.load("b.ood"), np.load("test.npz")["images"][:3]
    with pytest.warns(UserWarning, match="taken for three grey images"):
        assert bundle.score(images).equals(bundle.score(list(images)))
    assert len(bundle.score([images])) == 1


def test_three_planes_are_one_image_to_a_colour_bundle(run, toy):
    for name in ("train", "outliers", "test", "odd"):
        grey = np.load(f"{name}.npz")
        np.savez(f"{name}.npz", images=grey["images"][..., None] // np.uint8([1, 2, 3]), labels=grey["labels"])
    toy["detectors"], toy["input"]["channels"] = ["knn"], 3
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, image = oodbench.load("b.ood"), np.load("test.npz")["images"][0]
    assert bundle.score(image.transpose(2, 0, 1)).equals(bundle.score(image))


@pytest.mark.parametrize("twin", ["A 12", "A12", "a_12", "A – 12", "A--12"])
def test_a_part_typed_two_ways_is_one(toy, rows, twin):
    rows[:2] = rows[0].replace(",0000,", ",A-12,"), rows[1].replace(",0000,", f",{twin},")
    Path("labels.csv").write_text("\n".join([HEADER, *rows]), "utf-8")
    data = prepared(toy)
    assert len(np.unique(data.parts.whole.groups)) == 41


@pytest.mark.parametrize("name", ["None", "NA", "n/a", "null", "-", "#N/A"])
def test_no_name_is_no_part(name):
    (warning,) = placeholder_notes(["7", name, name, "Nathan", "nathan"])
    assert f"'{name}' looks like a missing part name. Its 2 rows" in warning


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow such names")
def test_a_file_name_that_is_not_utf_8(run, toy, mvtec, cli):
    bottle = mvtec / "bottle"
    (bottle / "test/good/0.png").rename(bottle / "test/good" / os.fsdecode(b"gr\xfcn.png"))
    (bottle / "test/good" / os.fsdecode(b"\xe4.txt")).touch()
    (bottle / "test/crack").rename(bottle / "test" / os.fsdecode(b"ri\xdf"))
    fixed = {"train": {"path": str(bottle / "train/good")}, "test": {"path": str(bottle / "test/good")}}
    fixed["ood"] = {"other": {"path": str(mvtec / "cable/test")}}
    table = {"path": str(bottle), "good": "good", "split": "split", "defect": "defect"}
    toy["backbones"], entry = {}, {"use": "autoencoder", "params": {"widths": [4], "training": {"steps": 2}}}
    for out, data in (("fixed", fixed), ("table", {"table": table})):
        toy["data"] = data
        assert run(entry, out=out).scores["sample"].str.endswith(r"gr\xfcn.png").sum() == 1
    assert cli("init", bottle)[0] == 0


def test_an_array_of_many_bands_is_one_image(run, toy):
    toy["detectors"], toy["input"]["bands"] = ["knn"], [1]
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, image = oodbench.load("b.ood"), np.load("test.npz")["images"][0]
    six_bands = np.dstack([image, *[255 - image] * 5])
    assert bundle.score(six_bands).equals(bundle.score([image]))
