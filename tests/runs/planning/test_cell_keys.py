"""A cell's key changes with whatever decides its scores."""

import pytest
import torch

import oodbench
from oodbench_backbones.small import SmallCnn
from tests.conftest import scores_of
from tests.runs.support import PLUGIN


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_whatever_decides_the_scores_is_in_the_key(run, toy, tmp_path):
    def save(seed):
        torch.manual_seed(seed)
        torch.save(SmallCnn().build((1, 6, 6), 3).state_dict(), "w.pt")

    def scores():
        return scores_of(run("logit_gap", plugins=["gap.py"]), "logit_gap").tobytes()

    toy |= {
        "backbones": {"b": {"use": "small_cnn", "weights": "w.pt", "std": [1]}},
        "input": {"size": 6, "channels": 1},
    }
    (tmp_path / "gap.py").write_text(PLUGIN)
    save(0)
    seen = [scores()]
    save(1)
    seen.append(scores())
    toy["input"]["interpolation"] = "nearest"
    seen.append(scores())
    (tmp_path / "gap.py").write_text(PLUGIN.replace("1] - top", "1] + top"))
    seen.append(scores())
    assert len(set(seen)) == 4


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_a_plain_class_keeps_its_arguments(run):
    class Scaled(oodbench.Detector):
        needs = {"images"}

        def __init__(self, factor=1):
            self.factor = factor

        def score(self, batch):
            return self.factor * batch.images.mean((1, 2, 3))

    assert scores_of(run(Scaled(2)), "scaled") == pytest.approx(2 * scores_of(run(Scaled()), "scaled"))
