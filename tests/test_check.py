"""The conformance check passes what is sound, and catches each kind of fault."""

import threading
from dataclasses import dataclass

import pytest
import torch

import oodbench
from oodbench.registry import Registry
from oodbench.testing import assert_conforms, check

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
        ("raises", "fits", "ZeroDivisionError: oh in fit (test_check.py"),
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
