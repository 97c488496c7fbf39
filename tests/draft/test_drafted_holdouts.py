"""The holdout that `init` drafts gives every fold a threshold."""

import shutil

import pytest

from oodbench.protocol.loading import load
from tests.conftest import prepared
from tests.data.parts.support import numbered, photograph


@pytest.mark.parametrize("views", [[""], ["_view1", "_view2", "_view3"]])
@pytest.mark.parametrize("training", ["good", "train/good"])
def test_init_drafts_a_threshold_for_every_fold(cli, training, views):
    outcomes = set()
    for count in (47, 155) if len(views) > 1 else (20, 48, 75, 119, 120, 170):
        shutil.rmtree("parts", ignore_errors=True)
        tested = ["bad"] if training == "good" else ["test/bad", "test/good"]
        photograph(*numbered(training + "/g{n}{view}.png", count, views), *numbered("{view}/b{n}.png", 10, tested))
        assert cli("init", "parts", "--force", "--minutes", 1000)[0] == 0
        leaves_one_out = load("parts.yaml", {}).protocol.data.leave_one_out
        outcomes.add(leaves_one_out)
        for fold in prepared("parts.yaml", **{"input.size": 8}).folds:
            held, trained = (len({name.split("_")[0] for name in side.ids}) for side in (fold.holdout, fold.train))
            assert held == 0 if leaves_one_out else 24 <= held <= trained / 4 + 1
        assert not (leaves_one_out and count >= (120 if "/" in training else 155))
    assert outcomes == {False, True}
