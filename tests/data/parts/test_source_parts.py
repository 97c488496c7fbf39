"""Views and re-saved copies stay on one side of the holdout, also without a table."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.conftest import prepared
from tests.data.parts.support import fixed_roles_of, numbered, photograph, roles


def test_views_stay_together_in_fixed_roles():
    photograph(*numbered("train/p{n}_view{view}.png", 20, "123"), *numbered("{view}/{n}.png", 9, ["test", "bad"]))
    (fold,) = prepared(roles()).folds
    held, trained = ({name.split("_view")[0] for name in side.ids} for side in (fold.holdout, fold.train))
    assert (len(held), len(trained)) == (6, 14)


def test_class_folders_are_no_parts():
    train = [f"train/{n % 10}/{37 * n}.png" for n in range(100)]
    test = [f"test/{n % 10}/{9000 + 37 * n}.png" for n in range(100)]
    (fold,) = prepared(fixed_roles_of(train, test)).folds
    assert np.bincount(fold.holdout.labels).tolist() == [3] * 10


def test_resaved_training_images_stay_on_one_side_of_the_holdout():
    protocol = fixed_roles_of([f"train/{n}.png" for n in range(40)], ["test/a.png", "test/b.png"])
    for n in range(40):
        Image.open(f"train/{n}.png").save(f"train/{1000 + n}.jpg", quality=90)
    (fold,) = prepared(protocol).folds
    originals = [{int(Path(name).stem) % 1000 for name in side.ids} for side in (fold.train, fold.holdout)]
    assert (len(originals[1]), originals[0] & originals[1]) == (12, set())
