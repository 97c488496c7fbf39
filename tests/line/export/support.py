"""Detectors that the tests of bundles export."""

from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.registry import Registry
from tests.conftest import TINY_CDM

SPOT = """
import torch, oodbench

class Spot(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.mean, self.count = data.train.map(lambda batch: batch.images).mean(0), len(data.train)

    def score(self, batch):
        heat = (batch.images - self.mean).abs().mean(1)
        return oodbench.Scores(heat.mean((1, 2)) / (batch.images.amax((1, 2, 3)) > 0), heat)

@oodbench.hookimpl
def oodbench_detectors():
    return {"spot": Spot}
"""


def brief(name):
    cls = Registry().load("detectors", name)
    params = dict(cls.check_params) | (TINY_CDM | {"mode": "calibrated"} if name in ("cdm", "multihead_cdm") else {})
    if hasattr(cls, "training"):  # at its usual rate, so short a diffusion training gives scores that are all rounding
        params["training"] = params.get("training", {}) | {"steps": 3, "batch_size": 8, "validations": 1}
    return {"use": name, "params": params | ({"trials": 2} if name == "feature_cdm" else {})}


def assert_close(scores, expected, name):
    assert scores == pytest.approx(expected, rel=1e-4, abs=1e-4 * np.abs(expected).max()), name


def run_spot(run):
    """Runs the detector `spot` from a plugin file. `run` is the fixture, and the test also needs `rows`."""
    Path("spot.py").write_text(SPOT)
    run("spot", plugins=["spot.py"])


def export_spot(**options):
    return oodbench.export("out", "spot", "b.ood", plugins=["spot.py"], quiet=True, **options)


def score_spot(cli, *arguments):
    return cli("score", "b.ood", *arguments, "--plugin", "spot.py")
