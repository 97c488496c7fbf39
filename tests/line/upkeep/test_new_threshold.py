"""Which images set the threshold of an updated bundle."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.line.onnx.file import is_int8
from tests.line.onnx.support import assert_alike, outputs
from tests.line.upkeep.support import on_the_backbone, update
from tests.support.line import PLUGIN, PLUGIN_OPTION, PLUGINS, SPOT, export, load, plate, run_plates, save_plates


def test_where_the_threshold_comes_from(cli):
    run_plates(on_the_backbone("patch_gaussian"))
    export("patch_gaussian", "b.ood", review=0.1)
    assert "held-out.safetensors" not in zipfile.ZipFile("b.ood").namelist()
    save_plates("more", range(700, 725))
    with pytest.raises(oodbench.InputError, match="Add --calibrate-on with at least 19"):
        update(good=["more"])
    save_plates("fresh", range(800, 830))
    given = ["--good", "more/700.png", "more/701.png", "plates/train/good/0.png", "--calibrate-on", "fresh"]
    status, out, error = cli("update", "b.ood", *given, "--out", "c.ood", "--onnx", "c.onnx", *PLUGIN_OPTION)
    assert (status, "added 2 good" in out, "1 are left out" in error, "sent to review" in out) == (0, True, True, True)
    assert load("c.ood").threshold == pytest.approx(load("c.ood").score("fresh")["score"].max())
    verdict = next(load("c.ood").stream([plate(1, SPOT)]))
    assert not is_int8(Path("c.onnx"))
    assert_alike(outputs("c.onnx", plate(1, SPOT)), verdict, verdict.score - verdict.threshold)


def test_a_batch_that_an_earlier_update_has_learnt_from_sets_no_threshold():
    run_plates(on_the_backbone("knn"))
    export("knn", "b.ood")
    save_plates("week", range(700, 730))
    save_plates("newer", range(800, 830))
    update(good=["week/700.png"], confirm=True)
    with pytest.raises(oodbench.InputError, match=r"knows week/700\.png.*another batch"):
        update("new.ood", "c.ood", calibrate_on=["week"])
    assert update("new.ood", "c.ood", calibrate_on=["newer"])["threshold"]["false_alarm"]["parts"] == 30


def test_update_keeps_the_rule_or_refuses(monkeypatch):
    run_plates(on_the_backbone("patch_gaussian"))
    save_plates("fresh", range(800, 830))
    export("patch_gaussian", "b.ood", per="part", images=True)
    assert update(good=["fresh/800.png"])["threshold"]["per"] == "part"
    with pytest.raises(oodbench.InputError, match="set with --per part"):
        update(calibrate_on=["fresh"])
    monkeypatch.setattr("oodbench.line.bundle.held_out.KEPT_IMAGES", 18)
    export("patch_gaussian", "b.ood", images=True)
    with pytest.raises(oodbench.InputError, match="Add --calibrate-on with at least 19"):
        update(good=["fresh"])


@pytest.mark.parametrize(
    ("held_out", "advice"),
    [
        ({"holdout": 0.4}, "Export again with --images"),
        ({"holdout": 0, "leave_one_out": True, "leave_out_fits": 2}, "Add the images to the data"),
    ],
)
def test_images_are_advised_only_where_a_bundle_can_keep_them(held_out, advice):
    Path("plates.py").write_text(PLUGIN)
    save_plates("parts/good", range(60))
    save_plates("parts/bad", range(60, 80), SPOT)
    data = {"table": {"path": "parts", "good": "good"}, "folds": 2} | held_out
    protocol = {"version": 1, "input": {"size": 32}, "data": data, "backbones": {"net": {"use": "frozen"}}}
    oodbench.run(protocol | {"detectors": ["knn"]}, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    export("knn", "b.ood", recall=0.5)
    if "leave_one_out" in held_out:
        with pytest.warns(UserWarning, match="With --recall, this bundle therefore cannot be updated"):
            export("knn", "b.ood", recall=0.5, images=True)
        with pytest.warns(UserWarning, match="With --per part, it therefore takes no update that needs"):
            export("knn", "parts.ood", per="part", images=True)
        with pytest.raises(oodbench.InputError, match=f"set with --per part.*{advice}"):
            update("parts.ood", calibrate_on=[plate(800)])
    with pytest.raises(oodbench.InputError, match=f"set with --recall.*{advice}"):
        update(good=[plate(800)])


COUNTS = """
import numpy as np, oodbench

class Counts(oodbench.SampleKind):
    dtype = "uint8"  # as images have, which are batched on another scale

    def input_shape(self, spec):
        return (spec.size,)

    def decode(self, item, spec):
        return np.asarray(item)

class Distance(oodbench.Detector):
    needs = {"inputs"}

    def fit(self, data):
        self.mean = data.train.map(lambda batch: batch.inputs).mean(0)

    def extend_fit(self, data):
        pass

    def score(self, batch):
        return (batch.inputs - self.mean).norm(dim=1)

@oodbench.hookimpl
def oodbench_kinds():
    return {"counts": Counts}

@oodbench.hookimpl
def oodbench_formats():
    return {".counts": lambda path: oodbench.Records(np.loadtxt(path), files=[path])}

@oodbench.hookimpl
def oodbench_detectors():
    return {"distance": Distance}
"""


def test_kept_samples_are_batched_as_their_own_kind(run, toy):
    Path("plates.py").write_text(COUNTS)
    random = np.random.default_rng(0)
    for name in ("train", "validation", "test", "odd"):
        np.savetxt(f"{name}.counts", random.integers(100, 120, (40, 12)))
    sources = {name: {"path": f"{name}.counts"} for name in ("train", "validation", "test")}
    toy["data"] = sources | {"ood": {"odd": {"path": "odd.counts"}}}
    toy |= {"input": {"kind": "counts", "size": 12}, "backbones": {}}
    run("distance", plugins=PLUGINS)
    before = export("distance", "b.ood", images=True)
    after = update(good=[np.full(12, 110)])
    assert [(one["good"], one["bad"], one["threshold_from"]) for one in after["updates"]] == [(1, 0, "kept")]
    assert after["threshold"]["value"] == pytest.approx(before["threshold"]["value"])  # the detector has not moved
