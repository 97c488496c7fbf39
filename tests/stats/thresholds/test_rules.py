"""The rates that a rule holds, for images and for parts."""

import numpy as np
import pytest

from oodbench.stats.thresholds.rules import PartScores, ThresholdRule


@pytest.mark.parametrize(("per", "image_rate"), [("image", 1 - 3 * 190 / 598), ("part", 1 - 0.95 ** (1 / 3))])
def test_the_chosen_rate_is_held_and_both_are_stated(per, image_rate):
    """A part has three independent uniform scores, so each threshold's true rates are known.

    For images, 190 of the 200 votes lie at or below the threshold, and a part's vote is three scores.
    """
    random, none = np.random.default_rng(0), PartScores(np.empty(0), np.empty(0))
    rule = ThresholdRule.of(0.05, None, False, 0.05, per)
    cards = [rule.apply(PartScores(random.random(597), np.arange(597) // 3), none) for _ in range(100)]
    values = np.array([card["value"] for card in cards])
    assert np.mean(1 - values) == pytest.approx(image_rate, rel=0.07)
    stated = np.mean([card["per_part"]["false_alarm"]["value"] for card in cards])
    assert stated == pytest.approx(np.mean(1 - values**3), rel=0.07)


def test_a_robust_threshold_is_not_raised_by_a_bad_part_among_the_good():
    scores = np.append(np.linspace(0, 1, 28), [9, 20])
    good = PartScores(scores, np.arange(30))
    trusting = ThresholdRule("false_alarm", 0.05).apply(good, good[:0])
    robust = ThresholdRule("false_alarm", 0.05, robust=True).apply(good, good[:0])
    assert (trusting["value"], trusting["standing_out"]) == (20, 2)
    assert (robust["value"], robust["standing_out"]) == (1, 2)
    assert robust["false_alarm"]["value"] == pytest.approx(3 / 31)


@pytest.mark.parametrize("count", [19, 30, 100])
def test_a_robust_threshold_costs_clean_data_little(count):
    """The share of new scores above a threshold is known from Gumbel's distribution function."""
    rule = ThresholdRule("false_alarm", 0.05, robust=True)
    draws = [PartScores(scores, np.arange(count)) for scores in np.random.default_rng(0).gumbel(size=(2000, count))]
    thresholds = np.array([rule.threshold(good, good[:0]) for good in draws])
    assert (1 - np.exp(-np.exp(-thresholds))).mean() < 0.055
