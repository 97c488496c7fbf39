"""The scale of deep images is found once, recorded, and carried by a bundle."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import oodbench
from oodbench.data.images import depth, image_files
from oodbench.protocol.loading import load
from oodbench.protocol.schema import Input
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import sources_of
from tests.data.images.support import BRIGHT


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


def test_the_images_are_read_again_only_once_one_has_changed(toy, monkeypatch):
    Path("deep").mkdir()
    for number in range(6):
        tifffile.imwrite(f"deep/{number}.tif", np.array([[0, 900], [900, 900]], np.uint16))
    toy["data"]["train"] = {"path": "deep"}
    protocol = load(toy, {}).protocol
    sources = sources_of(Registry(), Path(), True)
    assert depth.with_scale(protocol, sources).input.bits == 10

    read_items = []
    read = image_files.read_values
    monkeypatch.setattr(image_files, "read_values", lambda item, spec: read_items.append(str(item)) or read(item, spec))
    assert depth.with_scale(protocol, sources).input.bits == 10
    assert not any(item.endswith("3.tif") for item in read_items)

    tifffile.imwrite("deep/3.tif", np.full((2, 2), 4000, np.uint16))
    assert depth.with_scale(protocol, sources).input.bits == 12
