"""Each variant's threshold holds its own rate, and the rate of all together is that of their mix."""

import numpy as np
import pytest
from scipy import stats

from oodbench.errors import InputError
from oodbench.stats.thresholds.rules import PartScores, ThresholdRule
from oodbench.stats.thresholds.variants import apply_to_each, of_each_sample, thresholds_together

PARTS = {"a": 39, "b": 19, "few": 9, "trial": 4}
MEANS = {"a": 0, "b": 10, "few": -5, "trial": 3}


def held_out(random):
    names = np.repeat(list(PARTS), list(PARTS.values()))
    scores = random.normal([MEANS[name] for name in names])
    return PartScores(scores, np.arange(len(names)), columns={"variant": names})


def test_the_stated_rates_are_the_true_ones():
    random = np.random.default_rng(0)
    true_rates = []
    for _ in range(300):
        good = held_out(random)
        thresholds = apply_to_each(ThresholdRule("false_alarm", 0.05), good, good[:0])
        true_rates.append([stats.norm.sf(own["value"], MEANS[name]) for name, own in thresholds.items()])
    stated = [own["false_alarm"]["value"] for own in thresholds.values()]
    assert list(thresholds) == ["a", "b", "few"]
    assert stated == pytest.approx([0.05, 0.05, 0.1])
    assert np.mean(true_rates, axis=0) == pytest.approx(stated, abs=0.012)

    together = thresholds_together(thresholds)["false_alarm"]
    of_the_mix = np.average(true_rates, axis=1, weights=[39, 19, 9])
    assert together["value"] == pytest.approx(of_the_mix.mean(), abs=0.005)
    assert np.mean((together["low"] <= of_the_mix) & (of_the_mix <= together["high"])) > 0.93


def test_what_the_variants_cannot_support_is_refused():
    good = held_out(np.random.default_rng(0))
    with pytest.raises(InputError, match="No variant has more than 39"):
        apply_to_each(ThresholdRule("false_alarm", 0.02), good, good[:0])
    with pytest.raises(InputError, match="The variant 'few'"):
        apply_to_each(ThresholdRule("recall", 0.95), good, good)


def test_no_rate_is_promised_for_parts_that_meet_several_thresholds():
    scores = np.random.default_rng(0).normal(size=40)
    two_sides = PartScores(scores, np.arange(40) // 2, columns={"variant": np.tile(["top", "bottom"], 20)})
    assert len(apply_to_each(ThresholdRule("false_alarm", 0.05), two_sides, two_sides[:0])) == 2
    with pytest.raises(InputError, match="--per part"):
        apply_to_each(ThresholdRule("false_alarm", 0.05, per="part"), two_sides, two_sides[:0])


def test_a_variant_without_a_threshold_is_always_flagged():
    assert of_each_sample({"a": 1.0}, np.array(["b", "a"])).tolist() == [-np.inf, 1.0]
