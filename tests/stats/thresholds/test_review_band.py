"""The band below a threshold holds the share of good parts that was asked for."""

import numpy as np
import pytest
from scipy import stats

from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.stats.thresholds.rules import ThresholdRule


def test_the_band_holds_its_share_of_new_parts():
    shares, none = [], CalibrationScores(np.empty(0), np.empty(0))
    for seed in range(300):
        good = CalibrationScores(np.random.default_rng(seed).normal(size=39), np.arange(39))
        threshold = ThresholdRule("false_alarm", 0.05, review=0.2).apply(good, none)
        shares.append(stats.norm.cdf(threshold["value"]) - stats.norm.cdf(threshold["review"]["value"]))
    assert np.mean(shares) == pytest.approx(0.2, abs=3 * stats.sem(shares))
