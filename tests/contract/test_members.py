"""A third party's detector that builds on built-in ones by their names."""

from pathlib import Path

import numpy as np
import pytest
import torch

import oodbench
import oodbench.testing
from tests.conftest import scores_of

PLUGIN = """
from dataclasses import dataclass
import oodbench

@dataclass
class LogDistance(oodbench.CompositeDetector):
    members: tuple = ({"use": "knn", "params": {"k": 5}},)

    def score(self, batch):
        return self.members[0].score(batch).log()

@dataclass
class Endless(oodbench.CompositeDetector):
    members: tuple = ("endless",)

class Halving(oodbench.Detector):
    needs = {"features"}

    def score(self, batch):
        return batch.features.div_(2).norm(dim=1)

@oodbench.hookimpl
def oodbench_detectors():
    return {"log_distance": LogDistance, "endless": Endless, "halving": Halving}
"""


@pytest.fixture
def plugins():
    Path("holders.py").write_text(PLUGIN)
    return ["holders.py"]


def test_it_is_run_checked_and_bundled_with_its_member(run, plugins):
    result = run("log_distance", {"use": "knn", "params": {"k": 5}}, plugins=plugins)
    assert scores_of(result, "log_distance") == pytest.approx(np.log(scores_of(result, "knn")), abs=1e-5)
    oodbench.testing.assert_conforms("log_distance", plugins=plugins)
    oodbench.export("out", "log_distance", "b.ood", plugins=plugins, quiet=True, device="cpu")
    verdicts = oodbench.load("b.ood", plugins=plugins).score(np.load("odd.npz")["images"])
    assert verdicts["score"].to_numpy() == pytest.approx(scores_of(result, "log_distance", "odd"), abs=1e-3)


def test_a_detector_that_holds_itself_is_refused(run, plugins):
    with pytest.raises(oodbench.InputError, match="Does one hold itself"):
        run("endless", plugins=plugins)


def test_the_check_finds_a_member_that_changes_its_batch(plugins):
    findings = oodbench.testing.check("log_distance", {"members": ["halving"]}, plugins)
    assert [finding.check for finding in findings if not finding.passed] == ["inputs untouched"]


def test_a_member_that_does_not_apply_is_named(run, toy):
    toy["data"]["holdout"] = 0
    row = run({"use": "combined", "params": {"members": ["energy", "temperature_msp"]}}).record["rows"][0]
    assert row["status"] == "skipped"
    assert "its member temperature_msp is skipped: it fits its temperature" in row["reason"]


def test_a_holder_reads_logits_beside_a_member_whose_backbone_has_none(run):
    class WithLogits(oodbench.CompositeDetector):
        needs = {"logits"}

        def score(self, batch):
            return self.members[0].score(batch) - batch.logits.amax(1)

    member = {"use": "knn", "params": {"k": 1}, "backbone": "pixels"}
    holder = {"use": WithLogits(members=[member]), "backbone": "cnn"}
    pixels = oodbench.ModuleBackbone(module=torch.nn.Flatten(), head=False, mean=(0,), std=(1,))
    result = run(holder, member, {"use": "maxlogit", "backbone": "cnn"}, backbones={"pixels": pixels})
    expected = scores_of(result, "knn") + scores_of(result, "maxlogit")
    assert scores_of(result, "with_logits") == pytest.approx(expected, abs=1e-4)
