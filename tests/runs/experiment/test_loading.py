"""An experiment makes its protocol's folds, or says why the data gives none."""

import numpy as np
import pytest

import oodbench
from tests.runs.support import Stripe


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data.train.limit": 1}, "1 training sample is too few"),
        ({"data.train.classes": [0, 5]}, "no class '5'"),
        ({"data.train.classes": [0, 2]}, "class '4' has no training samples"),
        ({"data.train.classes": [0], "data.test.classes": [0]}, "single class"),
        ({"data.ood.odd.exclude": [6, 7]}, "nothing is left"),
        ({"data.ood.odd.path": "gone"}, "data.ood.odd: gone does not exist"),
        ({"data.ood.odd.path": "gone", "data.ood.odd.optional": True}, "nothing to detect"),
        ({"data.ood.c": {"dataset": "cifar1000", "split": "test", "optional": True}}, "Did you mean 'cifar100'"),
    ],
)
def test_a_message_instead_of_a_number(run, overrides, message):
    with pytest.raises(oodbench.InputError, match=message):
        run("msp", overrides=overrides)


def test_each_class_in_turn(run, toy):
    toy["data"] |= {"for_each": [0, 2], "outliers": None, "ood": {"rest": {"path": "test.npz", "exclude": ["$each"]}}}
    toy["data"]["train"]["classes"] = toy["data"]["test"]["classes"] = ["$each"]
    result = run(Stripe(row=2))
    folds = [oodbench.compute_metrics(f["is_ood"], f["score"])["auroc"] for _, f in result.scores.groupby("fold")]
    assert folds[1] == 0 < folds[0]
    assert result.table().loc["stripe", "rest"] == pytest.approx(np.mean(folds))
