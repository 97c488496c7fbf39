import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import oodbench
from oodbench.cli import main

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
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("oodbench.report.figures.draw", lambda *_: {})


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
