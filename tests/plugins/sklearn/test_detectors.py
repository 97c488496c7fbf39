"""The detectors give scikit-learn's scores, and their defaults fit odd data."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

import oodbench

NAMES = ["isolation_forest", "local_outlier_factor", "one_class_svm"]


def fitted(name, train, **params):
    identity = oodbench.ModuleBackbone(module=torch.nn.Identity(), head=False)
    return oodbench.fit(name, identity, torch.from_numpy(train), **params)


def scores(detector, features):
    return np.asarray(detector(torch.from_numpy(features)))


@pytest.mark.parametrize(("count", "width"), [(5, 1), (90, 7), (400, 40)])
def test_they_give_scikit_learn_s_scores(count, width):
    random = np.random.default_rng(count)
    train = (50 + random.normal(size=(count, width))).astype(np.float32)
    new = np.vstack([train[:3], 50 + 2 * random.normal(size=(30, width))]).astype(np.float32)
    neighbours = min(20, count // 2)
    references = [IsolationForest(random_state=0), LocalOutlierFactor(neighbours, novelty=True), OneClassSVM()]
    for name, reference in zip(NAMES, references, strict=True):
        expected = -reference.fit(train.astype(float)).score_samples(new.astype(float))
        assert scores(fitted(name, train), new) == pytest.approx(expected, rel=1e-5), name


@pytest.mark.parametrize("name", NAMES)
def test_many_copies_and_a_far_point(name):
    random = np.random.default_rng(0)
    train = np.vstack([np.zeros((60, 2)), random.normal(size=(100, 2))]).astype(np.float32)
    beside_the_copies, far = scores(fitted(name, train), np.float32([[0.01, 0], [100, 100]]))
    assert np.isfinite(far) and far > beside_the_copies
