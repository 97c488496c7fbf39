"""The bundles that these tests judge with."""

import pytest

from tests.support.line import PLUGIN, export, load, run_plates

NEAREST = """
class Nearest(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.bank = data.train.map(lambda batch: batch.images)

    def extend_fit(self, data):
        self.bank = torch.cat([self.bank, data.train.map(lambda batch: batch.images)])

    def extension_only_lowers_scores(self):
        return True

    def score(self, batch):
        maps = (batch.images[:, None] - self.bank).abs().mean(2)
        scores, nearest = maps.amax((2, 3)).min(1)
        return oodbench.Scores(scores, maps[torch.arange(len(maps)), nearest])

@oodbench.hookimpl
def oodbench_detectors():
    return {"brightest": Brightest, "nearest": Nearest}
"""


@pytest.fixture
def bundle():
    """The bundle b.ood, which flags the brightest spot on a plate."""
    run_plates("brightest")
    export("brightest", "b.ood")
    return load("b.ood")


@pytest.fixture
def learner(monkeypatch):
    """The bundle b.ood, with pictures. It scores the largest difference from the nearest plate that it knows."""
    monkeypatch.setattr("tests.support.line.PLUGIN", PLUGIN + NEAREST)
    run_plates("nearest")
    export("nearest", "b.ood", images=True)
    return load("b.ood")
