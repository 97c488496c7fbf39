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
