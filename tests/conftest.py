import inspect
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from PIL import Image

import oodbench
from oodbench.cli import main
from oodbench.data.assembly import prepare
from oodbench.protocol.loading import load
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import sources_of
from oodbench_datasets.inkjet import INKJET_PRINTS

sys.modules["openvino_telemetry"] = None  # with this package, importing openvino sends a usage report
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
REAL_DATA = Path(os.environ["OODBENCH_DATA"]).resolve() if os.environ.get("OODBENCH_DATA") else None


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, request):
    """Each test has its own folder and cache, and draws figures only if it is marked to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OODBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OODBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("OODBENCH_OFFLINE", "1")
    monkeypatch.setenv("OODBENCH_LATENCY", "0")  # many tests count a detector's calls, or a backbone's passes
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("oodbench.report.figures.charts.draw", lambda *_: {})


@pytest.fixture
def real_data():
    if not (REAL_DATA and (REAL_DATA / "odin_scores").is_dir()):
        pytest.skip("OODBENCH_DATA does not point at the real data")
    return REAL_DATA


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return call


def stripes(count, classes, seed):
    """8×8 grey noise in which the class's row is bright."""
    images = np.random.default_rng(seed).integers(0, 100, (count, 8, 8), dtype=np.uint8)
    labels = np.resize(classes, count)
    images[np.arange(count), labels] += 150
    return {"images": images, "labels": labels}


@pytest.fixture
def toy(tmp_path):
    """A protocol on three classes of stripes, with outliers and one OOD set."""
    parts = {"train": (240, [0, 2, 4]), "outliers": (80, [6, 7]), "test": (60, [0, 2, 4]), "odd": (40, [6, 7])}
    for seed, (name, (count, classes)) in enumerate(parts.items()):
        np.savez(tmp_path / f"{name}.npz", **stripes(count, classes, seed))
    sources = {name: {"path": f"{name}.npz"} for name in ("train", "outliers", "test")}
    return {
        "version": 1,
        "name": "toy",
        "input": {"size": 8, "channels": 1},
        "data": {**sources, "ood": {"odd": {"path": "odd.npz", "tier": "near"}}, "holdout": 0.2},
        "backbones": {
            "cnn": {"use": "small_cnn", "widths": [8, 8, 8], "hidden": 16, "training": {"steps": 40, "lr": 0.01}}
        },
    }


@pytest.fixture
def run(toy):
    def call(*detectors, **options):
        return oodbench.run(toy, detectors=detectors, **{"out": "out", "quiet": True, "device": "cpu", **options})

    return call


def scores_of(result, detector, name=None):
    rows = result.scores[result.scores["detector"] == detector]
    assert len(rows), result.failed
    return (rows if name is None else rows[rows["set"] == name])["score"].to_numpy()


TINY_CDM = {
    "widths": [8],
    "layers": 1,
    "attention": [],
    "groups": 4,
    "patch": 2,
    "trials": 3,
    "validation_draws": 2,
    "candidates": 3,
    "training": {"steps": 6, "batch_size": 8, "lr": 0.01, "validations": 2},
}


STAGES = """
import torch, oodbench
from oodbench.testing.problem import Stages

class Frozen(Stages):
    def trains(self):
        return False

@oodbench.hookimpl
def oodbench_backbones():
    return {"stages": Stages, "frozen": Frozen}
"""


@pytest.fixture
def stages():
    """A plugin file with two small backbones shaped as a ResNet-18: one that trains, and one with random weights."""
    Path("stages.py").write_text(STAGES)
    return "stages.py"


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    INKJET_PRINTS.generate(folder := tmp_path_factory.mktemp("prints"), 36, 0)
    return folder


@pytest.fixture
def prints(toy, generated, stages, request):
    """36 synthetic prints with boxes, as the toy protocol's data."""
    shutil.copytree(generated, "prints")
    table = {
        "path": "prints/metadata.csv",
        "file": "file_name",
        "good": 1,
        "feature": "feature",
        "template": "template",
    }
    toy["data"] = {"table": table | {"box": ["x1", "y1", "x2", "y2"]}, "folds": 2, "holdout": 0.25}
    toy["input"] = {"size": 32, "scene_size": 48, "channels": 1}
    toy["backbones"] = {"net": {"use": "frozen"}} if "stages" in inspect.signature(request.function).parameters else {}
    return pd.read_csv("prints/metadata.csv")


@pytest.fixture
def mvtec():
    random = np.random.default_rng(0)
    for category in ("bottle", "cable"):
        for place, count in (("train/good", 12), ("test/good", 5), ("test/crack", 4), ("ground_truth/crack", 4)):
            (folder := Path("data/mvtec_ad", category, place)).mkdir(parents=True)
            for number in range(count):
                mask = np.zeros((32, 32), np.uint8)
                mask[5:12, 5:12] = 100 * place.endswith("crack")
                is_mask = place.startswith("ground")
                pixels = mask if is_mask else mask + random.integers(110, 140, mask.shape, dtype=np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}{'_mask' * is_mask}.png")
    return Path("data/mvtec_ad")


HEADER = "file,quality,part,kind,mask"


@pytest.fixture
def rows(toy):
    """40 parts of three photographs each. Every fourth part has a bright spot."""
    random, lines = np.random.default_rng(0), []
    Path("img").mkdir()
    for number in range(120):
        part, mask = number // 3, np.zeros((32, 32), np.uint8)
        mask[8 + part % 9 :, 10:][:6, :6] = bad = part % 4 == 0
        Image.fromarray(random.integers(0, 60, (32, 32), dtype=np.uint8) + 190 * mask).save(f"img/{number}.png")
        Image.fromarray(mask).save(f"img/{number}-mask.png")
        lines.append(
            f"img/{number}.png,{'bad' if bad else 'ok'},{part:04},{'ab'[part % 8 == 0] * bad},img/{number}-mask.png"
        )
    Path("labels.csv").write_text("\n".join([HEADER, *lines]))
    table = {"path": "labels.csv", "label": "quality", "good": "ok", "group": "part", "defect": "kind", "mask": "mask"}
    toy |= {"input": {"size": 32, "channels": 1}, "data": {"table": table, "folds": 3, "holdout": 0.4}, "backbones": {}}
    return lines


def prepared(toy, **overrides):
    return prepare(load(toy, {}, None, overrides).protocol, sources_of(Registry(), Path(), True))
