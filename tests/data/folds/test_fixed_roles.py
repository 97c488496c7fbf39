"""The fold of a protocol that gives each role a source."""

import numpy as np

from oodbench.data.folds.fold import ROLES
from tests.conftest import prepared, stripes


def sizes(fold):
    return [len(getattr(fold, role)) for role in ROLES]


def test_validation_and_tuning_take_the_place_of_the_holdouts(toy):
    np.savez("validation.npz", **stripes(30, [0, 2, 4], 8))
    np.savez("tuning.npz", **stripes(20, [1], 9))
    assert sizes(prepared(toy).folds[0]) == [192, 48, 64, 16]
    toy["data"]["validation"] = {"path": "validation.npz"}
    assert sizes(prepared(toy).folds[0]) == [240, 30, 64, 16]
    toy["data"]["tuning"] = {"path": "tuning.npz"}
    assert sizes(prepared(toy).folds[0]) == [240, 30, 80, 20]


def test_labels_are_positions_among_the_training_classes(toy):
    np.savez("fog.npz", **stripes(4, [4, 0], 9))
    toy["data"]["shifted"] = {"fog": {"path": "fog.npz"}}
    (fold,) = prepared(toy).folds
    assert fold.classes == ("0", "2", "4")
    assert fold.tests["shifted:fog"].samples.labels.tolist() == [2, 0, 2, 0]
    assert {name: test.is_ood.mean() for name, test in fold.tests.items()} == {"test": 0, "shifted:fog": 0, "odd": 1}
