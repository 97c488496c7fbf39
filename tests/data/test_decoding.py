"""`keep_folds` groups samples by their files, so that folds survive a change of `input`."""

from tests.conftest import prepared
from tests.data.images.support import camera as camera


def test_folds_can_be_kept_across_sizes(camera):
    def sides(size, **more):
        folds = prepared(camera, **{"input.size": size, "data.table.join_similar": True, **more}).folds
        return [(set(fold.train.ids), set(fold.holdout.ids)) for fold in folds]

    assert sides(32) != sides(48)
    assert sides(32, **{"data.keep_folds": True}) == sides([40, 64], **{"data.keep_folds": True})


def test_holdouts_of_fixed_roles_can_be_kept_too(toy):
    held = [prepared(toy, **{"input.size": size, "data.keep_folds": True}).folds[0].holdout.ids for size in (8, 12)]
    assert list(held[0]) == list(held[1])
