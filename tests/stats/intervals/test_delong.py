"""DeLong's error of an AUROC, and Holm's correction."""

import numpy as np
import pytest
from scipy import stats

from oodbench.stats.intervals import delong
from tests.stats.support import IS_OOD, estimate_one, noisy


def test_variance_is_delongs():
    one, other = noisy(0).round(1), (noisy(0) + noisy(1)).round(1)
    wins = [(np.sign(s[IS_OOD, None] - s[~IS_OOD]) + 1) / 2 for s in (one, other)]
    covariance = np.cov([w.mean(1) for w in wins]) / 60 + np.cov([w.mean(0) for w in wins]) / 80
    a, b = estimate_one(IS_OOD, one), estimate_one(IS_OOD, other)
    assert a.influence @ a.influence == pytest.approx(covariance[0, 0])
    t = (a.auroc - b.auroc) / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert a.minus(b)[3] == pytest.approx(2 * stats.t.sf(abs(t), 59))


def test_tied_scores_are_not_certain():
    low, high = estimate_one(np.arange(125) >= 100, np.zeros(125)).interval("auroc")
    assert low < 0.45 < 0.55 < high


def test_holm():
    assert delong.holm([0.371, 0.143, 0.967]) == pytest.approx([0.742, 0.429, 0.967])
