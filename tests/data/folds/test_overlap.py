"""No sample or part plays two fixed roles."""

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench.errors import InputError
from tests.conftest import prepared
from tests.data.parts.support import fixed_roles_of, numbered, photograph, roles
from tests.data.vectors.support import loaded, protocol_of


def test_overlap_is_found_by_content(run):
    train, test = dict(np.load("train.npz")), dict(np.load("test.npz"))
    test["images"][0] = train["images"][3]
    np.savez("test.npz", **test)
    assert "share 1 identical sample, such as train.npz/3 and test.npz/0" in run("msp").record["notes"][0]
    test["images"][:30] = train["images"][30:60]
    np.savez("test.npz", **test)
    with pytest.raises(oodbench.InputError, match="data.train and data.test share 30"):
        run("msp")


def tables(train, test):
    for name, rows in {"train": train, "test": test, "odd": test + 1000}.items():
        np.save(f"{name}.npy", rows)
    return loaded(protocol_of("train.npy"))[1]


@pytest.mark.parametrize("levels", [3, 20, 100])
def test_rows_that_recur_may_be_in_two_roles(levels):
    rows = np.random.default_rng(0).integers(levels, size=(2300, 2))
    assert "data.train and data.test share" in tables(rows[:2000], rows[2000:]).notes[0]


@pytest.mark.parametrize(
    ("levels", "repeats", "copied"), [(3, 1, 2000), (100, 1, 100), (10**6, 1, 30), (10**6, 2, 300)]
)
def test_copied_rows_are_refused_though_rows_recur(levels, repeats, copied):
    rows = np.random.default_rng(0).integers(levels, size=(2300, 2))
    test = np.vstack([rows[:copied], rows[2000 + copied :]])
    with pytest.raises(InputError, match="data.train and data.test share"):
        tables(rows[:2000].repeat(repeats, axis=0), test)


def test_one_file_in_two_roles_is_refused_though_its_rows_recur():
    random = np.random.default_rng(0)
    np.savez("all.npz", features=random.integers(3, size=(600, 2)), labels=[0, 1] * 300)
    np.save("odd.npy", random.normal(size=(20, 2)))
    protocol = protocol_of("all.npz", odd="odd.npy")
    protocol["data"]["test"]["classes"] = 0
    with pytest.raises(InputError, match="data.train and data.test share"):
        loaded(protocol)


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
