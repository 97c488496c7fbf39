"""The conformance check passes what is sound, and catches each kind of fault."""

import shutil
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import oodbench
from oodbench.engine.batches.needs import NEEDS, Need
from oodbench.registry import Registry
from oodbench.testing import assert_conforms, check
from tests.conftest import scores_of

BUILT_IN = [name for name, offer in Registry().offers["detectors"].items() if offer.provider == "oodbench"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_pass(name):
    assert_conforms(name)


@dataclass
class Broken(oodbench.Detector):
    fault: str = ""

    needs = {"logits", "head"}

    def setup(self):
        self.layer = torch.nn.Identity()
        self.layer.offset = 0

    def fit(self, data):
        if self.fault == "raises":
            raise ZeroDivisionError("oh")
        if self.fault == "head":
            self.context.head.weight.zero_()
        self.lock = threading.Lock() if self.fault == "lock" else None
        self.layer.offset = 5 * (self.fault == "hidden")

    def score(self, batch):
        energy = -batch.logits.logsumexp(1)
        return {
            "nan": lambda: energy / 0 * 0,
            "shape": lambda: energy[:, None],
            "random": lambda: energy + torch.rand(len(batch)),
            "centred": lambda: energy - energy.mean(),
            "squeezed": lambda: energy.squeeze(),
            "position": lambda: energy + torch.arange(len(batch)) / 10,
            "in place": lambda: -batch.logits.div_(2).logsumexp(1),
            "reversed": lambda: -energy,
        }.get(self.fault, lambda: energy + self.layer.offset)()


@pytest.mark.parametrize(
    ("fault", "name", "advice"),
    [
        ("raises", "fits", "ZeroDivisionError: oh in fit (test_checks.py"),
        ("nan", "finite scores", "NaN"),
        ("shape", "finite scores", "shape (len(batch),)"),
        ("random", "repeats", "batch.normal"),
        ("centred", "batch sizes", "across the batch"),
        ("squeezed", "batch sizes", "give squeeze a dimension"),
        ("position", "order", "not on its position"),
        ("in place", "inputs untouched", "batch.logits"),
        ("head", "model untouched", "head's weight"),
        ("lock", "save and load", "self.lock"),
        ("hidden", "save and load", "parameters and buffers"),
        ("reversed", "direction", "negate"),
    ],
)
def test_each_fault_is_caught(fault, name, advice):
    assert advice in {finding.check: finding.problem for finding in check(Broken(fault))}[name]


def test_the_helper_and_the_command(cli):
    assert_conforms(Broken)
    with pytest.raises(AssertionError, match="direction: Obvious anomalies"):
        assert_conforms(Broken, {"fault": "reversed"})
    assert cli("check", "energy")[0] == 0
    assert cli("check", "knn", "--set", "k=5000")[0] == 1
    assert "Did you mean 'energy'" in cli("check", "enrgy")[2]


@dataclass
class RemembersTheFirstBatch(oodbench.Detector):
    needs = {"images"}

    def score(self, batch):
        noise = batch.images.diff().abs().mean((1, 2, 3))
        if not hasattr(self, "offset"):
            self.offset = noise.mean()
        return noise - self.offset


@dataclass
class FitsWithItsScoringParameter(oodbench.Detector):
    power: float = oodbench.scoring(2.0)
    scale: float = oodbench.scoring(1.0)

    needs = {"images"}

    def fit(self, data):
        self.centre = data.train.map(lambda batch: batch.images**self.power).mean(0)

    def score(self, batch):
        return self.scale * (batch.images**self.power - self.centre).abs().mean((1, 2, 3))


def failed(detector):
    return {finding.check: finding.problem for finding in check(detector) if not finding.passed}


def test_state_between_batches_is_wrong_in_a_run_and_fails_the_check(run):
    whole, small = (run(RemembersTheFirstBatch(), batch_size=size, out=f"out{size}").scores for size in (60, 2))
    assert not np.allclose(whole["score"], small["score"])
    assert "Keep no state between batches" in failed(RemembersTheFirstBatch)["keeps no state"]


def test_a_fit_that_reads_a_scoring_parameter_is_wrong_in_a_run_and_fails_the_check(run):
    swept = run({"use": FitsWithItsScoringParameter(), "name": "a", "sweep": {"power": [1, 2]}})
    shutil.rmtree("cache")
    alone = run({"use": FitsWithItsScoringParameter(), "name": "a"}, out="alone")
    assert not np.allclose(scores_of(swept, "a[power=2]"), scores_of(alone, "a"))
    problems = failed(FitsWithItsScoringParameter)
    assert list(problems) == ["scoring parameters"]
    assert "scoring parameter power, so" in problems["scoring parameters"]


def test_a_new_need_is_one_entry(run, monkeypatch):
    class Brightness(oodbench.Detector):
        needs = {"brightness"}

        def score(self, batch):
            return batch["brightness"]

    need = Need(lambda values, reader: {"brightness": values.inputs.mean((1, 2, 3))}, pixels=True)
    monkeypatch.setitem(NEEDS, "brightness", need)
    expected = np.load("odd.npz")["images"].mean((1, 2)) / 255
    assert scores_of(run(Brightness()), "brightness", "odd") == pytest.approx(expected, abs=1e-6)
    assert_conforms(Brightness)
