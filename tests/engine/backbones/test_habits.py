"""Habits of a user's module that would make a score depend on more than its sample."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import oodbench
from tests.engine.backbones.support import SMALL_IMAGES, SmallNet


class AlwaysTraining(SmallNet):
    def train(self, mode=True):
        return super().train(True)


@pytest.mark.parametrize("detector", ["energy", "knn", "odin"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: SmallNet(torch.squeeze),
        lambda: SmallNet(lambda pooled: functional.dropout(pooled, 0.5).flatten(1)),
        lambda: SmallNet(lambda pooled: functional.dropout2d(pooled, 0.02).squeeze()),
        AlwaysTraining,
    ],
)
def test_habits_that_can_be_made_up_for(make, detector):
    params = {"k": 2} if detector == "knn" else {}
    expected = oodbench.fit(detector, SmallNet(), SMALL_IMAGES, **params)(1 - SMALL_IMAGES)
    scores = oodbench.fit(detector, make(), SMALL_IMAGES, batch_size=4, **params)(1 - SMALL_IMAGES)
    torch.testing.assert_close(scores, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda pooled: (pooled + torch.randn_like(pooled)).flatten(1), "random"),
        (lambda pooled: pooled.flatten(1) * (np.random.random() > 0.3), "random"),
        (lambda pooled: (pooled - pooled.mean(0)).flatten(1), "others in its batch"),
        (lambda pooled: pooled.flatten(1) / len(pooled), "others in its batch"),
        (nn.Sequential(nn.Flatten(), nn.BatchNorm1d(6, track_running_stats=False)), "others in its batch"),
    ],
)
def test_habits_that_are_refused(middle, message):
    with pytest.raises(oodbench.InputError, match=message):
        oodbench.fit("knn", SmallNet(middle), SMALL_IMAGES)


class Viewing(nn.Module):
    """It flattens as LeNet does, which fails on channels-last maps."""

    def __init__(self, channels=3, classes=4, convolves=True):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Conv2d(channels, 3, 3, padding=1), nn.BatchNorm2d(3)) if convolves else nn.ReLU()
        self.fc = nn.Linear(3 * 64, classes)

    def forward(self, images):
        return self.fc(self.body(images).view(images.size(0), -1))


@pytest.mark.parametrize(("channels", "convolves"), [(3, True), (1, True), (3, False)])
@pytest.mark.parametrize("detector", ["energy", "odin"])
def test_a_module_that_flattens_by_view_gives_its_own_logits(detector, channels, convolves):
    module = Viewing(channels, convolves=convolves).eval()
    images = SMALL_IMAGES[:, :channels].contiguous()
    table = oodbench.fit(detector, module, images).score(1 - images)
    np.testing.assert_allclose(np.stack(table["logits"]), module(1 - images).detach(), atol=1e-5)


def test_a_backbone_that_flattens_by_view_is_trained(toy):
    class Own(oodbench.Backbone):
        def build(self, shape, classes):
            return Viewing(shape[0], classes)

    toy |= {"version": 1, "backbones": {}, "detectors": ["energy"]}
    result = oodbench.run(toy, backbones={"net": Own(training=oodbench.Training(steps=2))})
    assert result.failed == {}
    assert result.table().index.tolist() == ["energy"]
    with pytest.raises(oodbench.InputError, match=r"no metric 'AUC'\. It has .*auroc"):
        result.table("AUC")
