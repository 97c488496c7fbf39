"""`patch_relative` against SciPy's distances, and on a background that varies."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from oodbench_anomaly.neighbours import PatchNeighbours
from oodbench_anomaly.relative import PatchRelative
from tests.plugins.anomaly.support import fitted, noise, scored


def rows_of(maps):
    return maps.permute(0, 2, 3, 1).flatten(0, 2).double().numpy()


def test_scores_and_left_out_scores_against_scipy():
    train = noise(8, 5, 3, 4) * torch.arange(1, 6).view(5, 1, 1)
    test = noise(2, 5, 3, 4, seed=1)
    detector, left_out = fitted(PatchRelative, train, torch.arange(8) // 2)

    good = rows_of(train)
    covariance = np.cov(good.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.1 * np.trace(covariance) / 5 * np.eye(5))
    parts = np.arange(len(good)) // 24
    between = cdist(good, good, "mahalanobis", VI=inverse)
    to_others = np.where(parts[:, None] == parts, np.inf, between).min(1)
    slope = inverse @ (good - good.mean(0)).T @ to_others / len(good)

    def usual(patches):
        return to_others.mean() + (patches - good.mean(0)) @ slope

    limits = np.quantile(usual(good), [0.2, 0.999])
    distances = cdist(rows_of(test), good, "mahalanobis", VI=inverse).min(1)
    expected = distances / usual(rows_of(test)).clip(*limits) ** 0.5
    np.testing.assert_allclose(scored(detector, test).maps.flatten(), expected, rtol=1e-3)
    expected = (to_others / usual(good).clip(*limits) ** 0.5).reshape(8, -1).max(1)
    np.testing.assert_allclose(left_out, expected, rtol=1e-3)


def test_a_background_that_varies_counts_less_against_a_defect():
    maps = 0.2 * noise(21, 16, 6, 6)
    maps[:, :, :, :2] *= 5
    maps[:, 0, :, :2] += 10
    maps[20, 1:5, 3, 4] += 2

    def defect_over_background(cls):
        detector, _ = fitted(cls, maps[:20])
        heat = scored(detector, maps[20:]).maps[0]
        return heat[3, 4] / heat[:, :2].max()

    assert defect_over_background(PatchRelative) > 1.5 * defect_over_background(PatchNeighbours)
