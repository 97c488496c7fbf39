"""The rates that a threshold rule promises, against simulation and reference implementations."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_curve

from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.stats.thresholds.conformal import Rate, p_values, youden_threshold
from oodbench.stats.thresholds.rules import ThresholdRule


@pytest.mark.parametrize("count", [19, 30, 100])
def test_the_false_alarm_rate_over_200_trials(count):
    """With normal scores, each trial's true rate is known exactly."""
    rates, covered, none = [], 0, CalibrationScores(np.empty(0), np.empty(0))
    for seed in range(200):
        good = CalibrationScores(np.random.default_rng(seed).normal(size=count), np.arange(count))
        threshold = ThresholdRule("false_alarm", 0.05).apply(good, none)
        rates.append(stats.norm.sf(threshold["value"]))
        covered += threshold["false_alarm"]["low"] <= rates[-1] <= threshold["false_alarm"]["high"]
    assert threshold["false_alarm"]["value"] <= 0.05
    assert np.mean(rates) == pytest.approx(threshold["false_alarm"]["value"], abs=3 * stats.sem(rates))
    assert covered >= 182


def test_rates_and_rules_against_references():
    assert Rate(0, 20, 20).interval()[1] == pytest.approx(0.139, abs=1e-3)
    assert Rate(3, 40, 40).interval() == pytest.approx(tuple(stats.binomtest(3, 40).proportion_ci()))
    good, bad = np.sort(np.random.default_rng(0).normal([[0], [1]], size=(2, 50)))
    fpr, tpr, _ = roc_curve(np.repeat([0, 1], 50), np.concatenate([good, bad]))
    threshold = youden_threshold(good, bad)
    assert np.mean(bad > threshold) - np.mean(good > threshold) == pytest.approx((tpr - fpr).max())
    chosen = ThresholdRule("false_alarm", 0.1).apply(
        CalibrationScores(good, np.arange(50)), CalibrationScores(bad, np.arange(50))
    )["value"]
    assert ((p_values(good, bad) <= 0.1) == (bad > chosen)).all()
