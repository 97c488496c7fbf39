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
