"""`patch_layout` against scikit-learn's ridge regression, and on logical defects."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch.nn import functional

import oodbench
from oodbench_anomaly import layout
from oodbench_anomaly.layout import PatchLayout
from oodbench_anomaly.relative import PatchRelative
from tests.plugins.anomaly.support import fitted, noise, scored


def cells_of(maps):
    smoothed = functional.avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False)
    return functional.adaptive_avg_pool2d(smoothed, (2, 4)).permute(0, 2, 3, 1).flatten(1).double().numpy()


def errors_by_ridge(references, image, size):
    """A further coordinate, which all images share, draws the sum of the weights to 1."""
    padded = np.column_stack([references, np.full(len(references), size**0.5)])
    weights = Ridge(0.1 * size, fit_intercept=False).fit(padded.T, [*image, size**0.5]).coef_
    return np.linalg.norm((image - weights @ references).reshape(2, 4, -1), axis=2)


@pytest.mark.parametrize("kept", [12, 8])
def test_scores_and_left_out_scores_are_those_of_a_ridge_regression(monkeypatch, kept):
    monkeypatch.setattr(layout, "REPAIRS", 0)
    train = noise(12, 6, 5, 11)
    test = noise(2, 6, 5, 11, seed=1)
    groups = np.arange(12) // 3
    detector, left_out = fitted(PatchLayout, train, torch.tensor(groups), cells=3, images=kept)

    mean = cells_of(train)[:kept].mean(0)
    images = cells_of(train) - mean
    references = images[:kept]
    size = np.square(references).sum(1).mean()
    expected = [errors_by_ridge(references, image, size) for image in cells_of(test) - mean]
    np.testing.assert_allclose(scored(detector, test).maps, expected, rtol=1e-3)
    for image, group, score in zip(images, groups, left_out, strict=True):
        others = references[groups[:kept] != group]
        assert score == pytest.approx(errors_by_ridge(others, image, size).max(), rel=1e-3)


def bottles(juices, labels, seed):
    """Maps whose upper half shows one of three juices, and whose lower half one of three labels."""
    maps = 0.1 * noise(len(juices), 6, 12, 12, seed=seed)
    for image, juice, label in zip(maps, juices, labels, strict=True):
        image[juice, :6] += 1
        image[3 + label, 6:] += 1
    return maps


def test_it_finds_a_label_on_the_wrong_juice_which_no_search_can():
    train = bottles([0, 1, 2] * 10, [0, 1, 2] * 10, seed=0)
    test = bottles([0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0], seed=1)
    by_layout = scored(fitted(PatchLayout, train, cells=4)[0], test).values
    by_search = scored(fitted(PatchRelative, train)[0], test).values
    assert by_layout[3:].min() > 5 * by_layout[:3].max()
    assert by_search[3:].min() < 1.2 * by_search[:3].max()


def test_a_defect_among_the_good_images_is_listed_and_not_learnt(monkeypatch):
    maps = bottles([0, 1, 2] * 10, [0, 1, 2] * 10, seed=0)
    maps[[0, 29], 5, :3, :3] += 3
    detector, left_out = fitted(PatchLayout, maps[:29], cells=4)
    assert left_out.argmax() == 0
    monkeypatch.setattr(layout, "REPAIRS", 0)
    without_repair, _ = fitted(PatchLayout, maps[:29], cells=4)
    assert scored(detector, maps[29:]).values > 3 * scored(without_repair, maps[29:]).values


def test_one_part_is_too_few():
    with pytest.raises(oodbench.Skip, match="has only one"):
        fitted(PatchLayout, noise(3, 2, 4, 4), torch.zeros(3))
