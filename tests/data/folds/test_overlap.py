"""No sample or part plays two fixed roles."""

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench.errors import InputError
from tests.conftest import prepared
from tests.data.parts.support import fixed_roles_of, numbered, photograph, roles


def test_overlap_is_found_by_content(run):
    train, test = dict(np.load("train.npz")), dict(np.load("test.npz"))
    test["images"][0] = train["images"][3]
    np.savez("test.npz", **test)
    assert "share 1 identical sample, such as train.npz/3 and test.npz/0" in run("msp").record["notes"][0]
    test["images"][:30] = train["images"][30:60]
    np.savez("test.npz", **test)
    with pytest.raises(oodbench.InputError, match="data.train and data.test share 30"):
        run("msp")


@pytest.mark.parametrize("copies", [False, True])
def test_a_test_folder_of_trained_parts_is_refused(copies):
    photograph(*numbered("train/p{n}_view1.png", 20), *numbered("bad/{n}.png", 4), *numbered("test/q{n}.png", 9))
    for number in range(3):
        if copies:
            Image.open(f"parts/train/p{number}_view1.png").save(f"parts/test/{number}.jpg", quality=80)
        else:
            photograph(f"test/p{number}_view2.png")
    with pytest.raises(InputError, match=r"3 of data\.test are other views or re-saved copies"):
        prepared(roles())


def test_a_source_can_say_that_its_names_show_no_views():
    files = [[f"{start}_{n:04}.png" for n in range(20)] for start in ("train/exp1", "test/exp2")]
    with pytest.raises(InputError, match=r"add `view_marks: \[\]` to data\.train"):
        prepared(fixed_roles_of(*files))
    assert len(prepared(fixed_roles_of(*files, view_marks=[])).folds[0].holdout) == 6
