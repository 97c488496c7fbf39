"""What a detector says about its own training samples."""

import numpy as np
import pytest
import torch

import oodbench
from oodbench.contract.members import Member
from oodbench.data.decoding import in_memory
from oodbench.data.folds.fold import Fold
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.fitted import FitTask, Fitted


class Brightest(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        data.suspect(data.train.map(self.score))

    def score(self, batch):
        return batch.images.flatten(1).amax(1)


def blank(detector, fold):
    return Fitted.set_up(detector, [], fold.problem((1, 8, 8)), 0, Accelerator("cpu"))


def spotted(side=8):
    """Returns a fold of three dark images, each with one brighter pixel in another place."""
    images = np.zeros((3, 1, side, side), np.uint8)
    images[0, 0, 0, 0], images[1, 0, -1, -1], images[2, 0, 0, -1] = 51, 255, 102
    return Fold.of("", in_memory(images, ["a", "b", "c"]))


@pytest.mark.parametrize("side", [8, 20])
def test_an_image_gets_the_score_of_its_highest_tile(tmp_path, side):
    fold = spotted(side)
    task = FitTask(fold, tmp_path / "checkpoints", "")
    fitted = blank(Brightest(), fold).fit(task).variant(Brightest(), task)
    assert fitted.train_scores == pytest.approx([0.2, 1, 0.4])


def test_the_scores_are_saved_only_on_request(tmp_path):
    fold = spotted()
    fitted = blank(Brightest(), fold).fit(FitTask(fold, tmp_path / "checkpoints", ""))
    fitted.save(tmp_path / "for a bundle")
    fitted.save(tmp_path / "for the cache", with_train_scores=True)
    assert blank(Brightest(), fold).load(tmp_path / "for a bundle").train_scores is None
    cached = blank(Brightest(), fold).load(tmp_path / "for the cache")
    assert cached.train_scores == pytest.approx([0.2, 1, 0.4])
    assert cached.capture() == ({}, {})


def test_a_members_scores_are_not_its_holders(tmp_path):
    class Holder(oodbench.CompositeDetector):
        def score(self, batch):
            return -self.members[0].score(batch)

    fold = spotted()
    holder = blank(Holder(members=[Member("brightest", Brightest(), 0)]), fold)
    assert holder.fit(FitTask(fold, tmp_path / "checkpoints", "")).train_scores is None


@pytest.mark.parametrize(
    ("scores", "message"), [([1, 2], r"shape \(2,\) for 3 training samples"), ([1, 2, torch.nan], "NaN")]
)
def test_scores_that_cannot_be_those_of_the_samples_are_refused(tmp_path, scores, message):
    class Careless(Brightest):
        def fit(self, data):
            data.suspect(torch.tensor(scores))

    fold = spotted()
    with pytest.raises(ValueError, match=message):
        blank(Careless(), fold).fit(FitTask(fold, tmp_path / "checkpoints", ""))
