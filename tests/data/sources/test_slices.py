"""`slice`: one source in several roles."""

import numpy as np
import pytest

from oodbench.errors import InputError
from tests.conftest import prepared, stripes


@pytest.fixture
def sliced(toy):
    """The test source is sorted by class, and gives a fifth of itself to validation."""
    arrays = stripes(150, [0, 2, 4], 9)
    order = np.argsort(arrays["labels"])
    np.savez("test.npz", images=arrays["images"][order], labels=arrays["labels"][order])
    toy["data"]["validation"] = {"path": "test.npz", "slice": [0, 0.2]}
    toy["data"]["test"]["slice"] = [0.2, 1]
    return toy


def test_slices_share_out_each_class_of_a_sorted_source(sliced):
    data = prepared(sliced)
    holdout = data.folds[0].holdout
    test = data.folds[0].tests["test"].samples
    assert np.bincount(holdout.labels).tolist() == [10, 10, 10]
    assert np.bincount(test.labels).tolist() == [40, 40, 40]
    assert not set(holdout.ids) & set(test.ids)
    assert data.sources["test"]["source"].endswith("test.npz (slice 0.2 to 1)")
    assert (data.sources["test"]["used"], data.sources["test"]["available"]) == (120, 150)


@pytest.mark.parametrize("change", [{"limit": 7}, {"classes": ["2"]}, {"exclude": ["0"]}])
def test_no_other_key_moves_a_sample_to_another_slice(sliced, change):
    whole = set(prepared(sliced).folds[0].holdout.ids)
    sliced["data"]["validation"] |= change
    assert set(prepared(sliced).folds[0].holdout.ids) < whole


def test_identical_samples_stay_in_one_slice(sliced):
    arrays = stripes(75, [0, 2, 4], 9)
    np.savez("test.npz", **{name: np.concatenate([array, array]) for name, array in arrays.items()})
    fold = prepared(sliced).folds[0]
    assert len(fold.holdout) == 30
    assert not set(fold.holdout.hashes) & set(fold.tests["test"].samples.hashes)


@pytest.mark.parametrize("test_slice", [[0.19, 1], None])
def test_overlapping_slices_are_refused_whatever_the_limit(sliced, test_slice):
    sliced["data"]["test"] |= {"slice": test_slice, "limit": 3}
    with pytest.raises(InputError, match=r"data\.validation and data\.test both take"):
        prepared(sliced)


def test_other_classes_may_take_the_same_range(sliced):
    for role in ("train", "validation", "test"):
        sliced["data"][role]["exclude"] = ["4"]
    sliced["data"]["ood"] = {"fours": {"path": "test.npz", "classes": ["4"]}}
    assert len(prepared(sliced).folds[0].tests["fours"].samples) == 50


def test_a_narrow_slice_takes_its_share_of_small_classes_too(toy):
    images = np.random.default_rng(0).integers(0, 256, (200, 8, 8), np.uint8)
    np.savez("pairs.npz", images=images, labels=np.arange(200) // 2)
    source = {"path": "pairs.npz"}
    roles = {"validation": source | {"slice": [0, 0.1]}, "test": source | {"slice": [0.1, 1]}}
    (fold,) = prepared(toy | {"data": roles | {"ood": toy["data"]["ood"]}}).folds
    assert (len(fold.holdout), len(set(fold.holdout.labels))) == (20, 20)
