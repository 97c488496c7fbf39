"""An ONNX file against the bundle of the same row."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image

import oodbench
from oodbench.data.images.kind import Images
from oodbench.line.onnx.file import check_convertible
from tests.line.export.support import brief
from tests.line.onnx.support import RUNTIMES, assert_alike, outputs
from tests.support.line import PLUGIN, PLUGIN_OPTION, SPOT, export, faulty_frames, load, plate, run_plates

OUTPUTS = ["score", "p_value", "bad", "heat", "frame_ok"]


def card_of(file):
    return {entry.key: entry.value for entry in onnx.load(file).metadata_props}["card"]


def compare(name, images):
    export(name, "b.ood", onnx="b.onnx")
    attributes = [attribute for node in onnx.load("b.onnx").graph.node for attribute in node.attribute]
    assert not any(attribute.name == "antialias" and attribute.i for attribute in attributes)
    verdicts = list(load("b.ood").stream(images))
    for image, verdict in zip(images, verdicts, strict=True):
        for runtime in RUNTIMES:
            assert_alike(outputs("b.onnx", image, runtime), verdict, np.ptp([verdict.score for verdict in verdicts]))
    for ours, verdict in zip(load("b.onnx").stream(images), verdicts, strict=True):
        assert (ours.verdict, ours.error) == (verdict.verdict, verdict.error)
    return verdicts


def test_the_file_is_the_bundle(cli):
    run_plates("brightest")
    images = [plate(300), plate(301, SPOT), plate(302, SPOT).resize((300, 200)), *faulty_frames().values()]
    verdicts = compare("brightest", images)
    assert [verdict.verdict for verdict in verdicts] == ["good", "bad", "bad"] + ["error"] * 7
    assert list(found := outputs("b.onnx", images[0])) == OUTPUTS
    assert found["p_value"] == verdicts[0].p_value
    onnx.checker.check_model(model := onnx.load("b.onnx"), full_check=True)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert metadata["model"] == json.loads(metadata["oodbench"])["model"] != load("b.ood").model
    assert metadata["model"] in metadata["card"]
    assert "Its own scores set the threshold" in metadata["card"]
    assert str(Path.cwd()).encode() not in Path("b.onnx").read_bytes()
    assert json.loads(metadata["oodbench"])["threshold"]["false_alarm"]["samples"] == 24
    code = "import sys, onnxruntime as o, numpy as n; o.InferenceSession('b.onnx').run(None, {'image': n.zeros((1, 1, 3), 'u1')}); assert 'torch' not in sys.modules"  # noqa: E501
    subprocess.run([sys.executable, "-c", code], check=True)
    Path("theirs.onnx").write_bytes(b"precious")
    assert cli("export", "out", "brightest", "--out", "theirs.onnx", *PLUGIN_OPTION)[0] == 2
    refusals = {
        "is not an ONNX file from oodbench": ["c.ood", "--onnx", "theirs.onnx"],
        "ends in .onnx": ["c.ood", "--onnx", "c.ood"],
        "--out is the bundle": ["c.onnx", "--onnx", "d.onnx"],
        "--int8 is for an ONNX file": ["c.ood", "--int8"],
        "it reads none": ["c.ood", "--onnx", "c.onnx", "--int8"],
    }
    for message, options in refusals.items():
        status, _, error = cli("export", "out", "brightest", "--out", *options, *PLUGIN_OPTION)
        assert (status, message in error) == (2, True), error
    assert Path("theirs.onnx").read_bytes() == b"precious"
    assert not [*Path().glob("c.*"), *Path().glob(".partial*")]


def test_the_threshold_holds_for_the_files_own_scores():
    run_plates("brightest", size=[29, 41], interpolation="bicubic")
    threshold = export("brightest", "b.onnx", false_alarm=0.2, review=0.2)["threshold"]
    held = pd.read_parquet("out/calibration.parquet")["sample"]
    found = [outputs("b.onnx", Image.open(Path("plates", name))) for name in held]
    assert threshold["value"] in [float(one["score"]) for one in found]
    assert (sum(one["bad"] for one in found), sum(one["review"] for one in found)) == (4, 5)


@pytest.mark.parametrize(
    "names",
    [
        ["patch_gaussian", "patch_neighbours", "anomaly_dino"],
        ["patchcore", "padim"],
        pytest.param(["dinomaly", "stfpm"], marks=pytest.mark.slow),
    ],
    ids="+".join,
)
def test_detectors_of_good_parts(names):
    run_plates(*({**brief(name), "backbone": "net"} for name in names), size=[32, 64])
    for name in names:
        compare(name, [plate(300), plate(301, SPOT)])


def test_a_kind_that_prepares_images_its_own_way_is_refused():
    class Renamed(Images):
        pass

    class Dimmed(Images):
        def decode(self, item, spec):
            return super().decode(item, spec) // 2

    check_convertible("row", SimpleNamespace(kind="renamed", sample_kind=Renamed()), needs_locator=False)
    with pytest.raises(oodbench.InputError, match="'dimmed' prepares images by its own code"):
        check_convertible("row", SimpleNamespace(kind="dimmed", sample_kind=Dimmed()), needs_locator=False)


def test_detectors_of_a_classifier(run):
    Path("plates.py").write_text(PLUGIN)
    run(*(names := ["knn", "msp", "energy", "mahalanobis"]), "odin")
    with pytest.raises(oodbench.InputError, match="takes gradients"):
        export("odin", "b.onnx")
    for name in names:
        compare(name, [np.dstack([image] * 3) for image in np.load("odd.npz")["images"][:3]])


def test_detectors_that_learn_from_bad_parts(run, prints, stages):
    Path("plates.py").write_text(PLUGIN)
    names = ["linear_probe", "patch_probe", "dual_branch"]
    overrides = {"data.table.feature_pad": {"dots": 0.3}}
    run(*map(brief, names), plugins=["plates.py"], overrides=overrides)
    for name in names:
        manifest = export(name, "b.ood", onnx="b.onnx", false_alarm=0.2)
        problem, row = manifest["problem"], prints.query("feature == 'dots'").iloc[0]
        image = Image.open(Path("prints", row["file_name"])).convert("RGB")
        told = {"box": np.array([0.1, 0.2, 0.5, 0.9], "f4"), "feature": np.array(problem["features"].index("dots"))}
        if name == "dual_branch":
            told["template"] = np.array(0)
        verdict = next(load("b.ood").stream([oodbench.Part(image, "dots", problem["templates"][0], told["box"])]))
        for runtime in RUNTIMES:
            assert_alike(outputs("b.onnx", image, runtime, **told), verdict, 0.1)
        part = oodbench.Part(image, "dots", problem["templates"][0], told["box"])
        assert load("b.onnx").score([part])["score"][0] == pytest.approx(outputs("b.onnx", image, **told)["score"])
    assert not outputs("b.onnx", image, **told | {"feature": np.array(99)})["frame_ok"]
    assert not outputs("b.onnx", image, **told | {"box": np.array([0.1, 0.2, 5, 9], "f4")})["frame_ok"]


def test_tiles_region_and_ignore():
    marks = np.zeros((32, 48), np.uint8)
    marks[20:, :10] = 255
    Image.fromarray(marks).save("ignore.png")
    run_plates("brightest", size=[40, 72], tile=32, region=[8, 0, 88, 60], ignore="ignore.png", exposure="even")
    hidden = plate(302, (0, 44, 16, 64))
    verdicts = compare("brightest", [plate(301, SPOT), hidden, np.zeros((64, 96, 3), np.uint8)])
    assert [verdict.verdict for verdict in verdicts] == ["bad", "good", "error"]
    assert not outputs("b.onnx", plate(1, size=(6, 4)))["frame_ok"]


def test_twelve_bits_and_few_images():
    def deep(image):
        return np.asarray(image.convert("L")).astype(np.uint16) * 16

    run_plates("brightest", good=10)
    for file in Path("plates").rglob("*.png"):
        Image.fromarray(deep(Image.open(file))).save(file)
    run_plates("brightest", bits=12, channels=1)
    images = [np.dstack([deep(image)] * 3) for image in (plate(300), plate(301, SPOT))]
    compare("brightest", images)
    assert "The bundle's scores set the threshold" in card_of("b.onnx")
    with pytest.raises(oodbench.InputError, match="good parts is too small.*Without --int8"):
        export("brightest", "c.onnx", int8=True)
    images[0][0, 0] = 4096
    assert not outputs("b.onnx", images[0])["frame_ok"]
