"""An ONNX file against the bundle of the same row, and its preprocessing against Pillow's."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import oodbench
from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame
from oodbench.line.onnx import preprocessing
from oodbench.line.onnx.graph import Graph
from oodbench.protocol.schema import Input
from tests.line.export.test_api import brief
from tests.support.line import PLUGIN, PLUGIN_OPTION, SPOT, export, faulty_frames, load, plate, run_plates

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx  # noqa: E402
import onnxruntime  # noqa: E402

OUTPUTS = ["score", "p_value", "bad", "heat", "frame_ok"]


def outputs(file, image, **more):
    session = onnxruntime.InferenceSession(file)
    values = session.run(None, {"image": np.asarray(image), **more})
    return dict(zip([output.name for output in session.get_outputs()], values, strict=True))


def assert_alike(found, verdict, spread):
    assert found["score"] == pytest.approx(verdict.score, abs=0.02 * spread + 1e-5 * abs(verdict.score))
    assert (bool(found["bad"]), bool(found["frame_ok"])) == (verdict.verdict != "good", not verdict.error)
    if verdict.heat is not None:
        assert np.abs(found["heat"] - verdict.original_heat).max() <= 0.05 * np.ptp(verdict.heat)


def compare(name, images):
    export(name, "b.ood"), export(name, "b.onnx")
    verdicts = list(load("b.ood").stream(images))
    for image, verdict in zip(images, verdicts, strict=True):
        assert_alike(outputs("b.onnx", image), verdict, np.ptp([verdict.score for verdict in verdicts]))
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
    assert "Its own scores set the threshold" in metadata["card"]
    assert str(Path.cwd()).encode() not in Path("b.onnx").read_bytes()
    assert json.loads(metadata["oodbench"])["threshold"]["false_alarm"]["samples"] == 24
    code = "import sys, onnxruntime as o, numpy as n; o.InferenceSession('b.onnx').run(None, {'image': n.zeros((1, 1, 3), 'u1')}); assert 'torch' not in sys.modules"  # noqa: E501
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "is for ONNX Runtime" in cli("score", "b.onnx", "plates")[2]
    Path("theirs.onnx").write_bytes(b"precious")
    assert cli("export", "out", "brightest", "--out", "theirs.onnx", *PLUGIN_OPTION)[0] == 2
    assert Path("theirs.onnx").read_bytes() == b"precious"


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
        ["dinomaly", "stfpm"],
    ],
    ids="+".join,
)
def test_detectors_of_good_parts(names):
    run_plates(*({**brief(name), "backbone": "net"} for name in names), size=[32, 64])
    for name in names:
        compare(name, [plate(300), plate(301, SPOT)])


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
        manifest = export(name, "b.onnx", false_alarm=0.2)
        export(name, "b.ood", false_alarm=0.2)
        problem, row = manifest["problem"], prints.query("feature == 'dots'").iloc[0]
        image = Image.open(Path("prints", row["file_name"])).convert("RGB")
        told = {"box": np.array([0.1, 0.2, 0.5, 0.9], "f4"), "feature": np.array(problem["features"].index("dots"))}
        if name == "dual_branch":
            told["template"] = np.array(0)
        verdict = next(load("b.ood").stream([oodbench.Part(image, "dots", problem["templates"][0], told["box"])]))
        assert_alike(outputs("b.onnx", image, **told), verdict, 0.1)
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
    assert "The bundle's scores set the threshold" in onnx.load("b.onnx").metadata_props[0].value
    images[0][0, 0] = 4096
    assert not outputs("b.onnx", images[0])["frame_ok"]


ODD = """
class Moody(Brightest):
    def score(self, batch):
        return batch.images.mean((1, 2, 3)) * (2 if batch.images.mean() > 0.5 else 1)

class Lucky(Brightest):
    def score(self, batch):
        return batch.uniform()

class TwoFaced(Brightest):
    def score(self, batch):
        return batch.images.mean((1, 2, 3)) + (1 if type(batch.images) is torch.Tensor else 2)

@oodbench.hookimpl
def oodbench_detectors():
    return {"moody": Moody, "lucky": Lucky, "two_faced": TwoFaced}
"""


def test_refusals_give_the_reason(monkeypatch, cli):
    monkeypatch.setattr("line.PLUGIN", PLUGIN + ODD)
    reasons = {"moody": "depend on the image's values", "lucky": "random numbers", "two_faced": "scores differ"}
    run_plates(*reasons)
    for name, reason in reasons.items():
        status, _, error = cli("export", "out", name, "--out", "b.onnx", *PLUGIN_OPTION)
        assert (status, reason in error, Path("b.onnx").exists()) == (2, True, False), error


def resize_width_first(image, size, method, box=None, resize=Image.Image.resize):
    """Fixes the order of the axes, which depends on Pillow's version and matters where a filter overshoots."""
    if method in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR):
        return resize(image, size, method, box)
    left, top, right, bottom = box or (0, 0, *image.size)
    narrow = resize(image, (size[0], image.height), method, (left, 0, right, image.height))
    return resize(narrow, size, method, (0, top, size[0], bottom))


sides = st.tuples(st.integers(1, 70), st.integers(1, 70))


@given(
    sides,
    sides,
    st.sampled_from(["nearest", "bilinear", "bicubic", "lanczos"]),
    st.sampled_from(["stretch", "crop", "resize_to", "box"]),
    st.sampled_from([1, 3]),
)
@example((1, 20), (3, 70), "lanczos", "stretch", 3)
@example((1, 20), (3, 70), "bicubic", "stretch", 3)
def test_preprocessing_is_pillows(size, target, interpolation, how, channels):
    keys = {"resize_to": max(target) + 5} if how == "resize_to" else {"resize": how.replace("box", "stretch")}
    spec, graph = Input(size=target, interpolation=interpolation, channels=channels, **keys), Graph()
    pixels = np.random.default_rng(size).integers(0, 256, (*size, 3), dtype=np.uint8)
    picture = preprocessing.picture_of(graph, graph.input("image", np.uint8, ["h", "w", 3]), spec)
    if how == "box":
        item = preprocess.Region(pixels, [0.125, 0.25, 0.625, 1], 0.1)
        box = preprocessing.padded_box(graph, picture, graph("Identity", item.box), graph("Identity", item.pad))
        result = preprocessing.cut(graph, picture, box, spec)
    else:
        item, result = pixels, preprocessing.at_input_size(graph, picture.pixels, spec)
    graph.output("pixels", result, np.uint8, ["a", "b", channels])
    graph.output("box", preprocessing.frame_box(graph, picture, spec), np.float64, [4])
    found = outputs(graph.model("test").SerializeToString(), pixels)
    with mock.patch.object(Image.Image, "resize", resize_width_first):
        expected = preprocess.prepare(item, spec).astype(int)
    assert np.abs(found["pixels"].transpose(2, 0, 1) - expected).max() <= 3
    assert found["box"] == pytest.approx(Frame.of(size[::-1], spec).box)
