"""The interval that a plugin's metric of scores gets."""

import numpy as np
import pandas as pd
import pytest

import oodbench
from oodbench.stats.estimates import estimate, mean_over_sets
from oodbench.stats.metrics.registry import BUILT_IN
from tests.stats.support import IS_OOD, estimate_one, noisy, odd_set


def gap(is_ood, score):
    return score[is_ood].mean() - score[~is_ood].mean()


def caught_above_two(is_ood, score):
    return np.mean(score[is_ood] > 2)


METRICS = BUILT_IN | {"gap": oodbench.Metric(gap, percent=False), "caught": oodbench.Metric(caught_above_two)}


def test_the_interval_covers_the_truth_and_is_not_much_wider_than_students():
    table = pd.concat(odd_set(noisy(trial), str(trial)) for trial in range(100))
    estimates = estimate(table, BUILT_IN | {"gap": METRICS["gap"]}).values()
    low, high = np.array([one.interval("gap") for one in estimates]).T
    assert np.mean((low <= 1) & (high >= 1)) >= 0.92
    assert np.mean(high - low) < 1.3 * 2 * 2.0 * np.sqrt(1 / 80 + 1 / 60)


def test_a_large_set_is_thinned_and_keeps_its_width():
    is_ood = np.arange(50_000) >= 40_000
    sizes = []

    def counted_gap(is_ood, score):
        sizes.append(len(score))
        return gap(is_ood, score)

    score = np.random.default_rng(0).normal(size=50_000) + is_ood
    found = estimate_one(is_ood, score, BUILT_IN | {"gap": oodbench.Metric(counted_gap, percent=False)})
    low, high = found.interval("gap")
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(1 / 40_000 + 1 / 10_000), rel=0.25)
    assert np.median(sizes) < 6_000


def test_copies_of_a_group_and_equal_seeds_add_no_certainty():
    once = odd_set(noisy(0))
    expected = estimate(once, METRICS)["a", "odd"].interval("gap")
    for table in (pd.concat([once] * 4), pd.concat([once, once.assign(seed=1)])):
        assert estimate(table, METRICS)["a", "odd"].interval("gap") == pytest.approx(expected, abs=0.01)


def test_a_mean_of_sets_allows_for_the_samples_that_they_share():
    once = odd_set(noisy(0))
    estimates = estimate(pd.concat([once, once[IS_OOD].assign(set="twin")]), METRICS)
    mean = mean_over_sets(list(estimates.values()))
    assert mean.interval("gap") == pytest.approx(estimates["a", "odd"].interval("gap"), abs=0.01)


def test_a_perfect_result_is_not_certain():
    low, high = estimate_one(IS_OOD, noisy(0, 9), METRICS).interval("caught")
    assert 0.9 < low < 0.97
    assert high == 1


def test_a_single_bad_group_gives_no_interval():
    assert np.isnan(estimate_one(np.arange(20) > 18, np.arange(20.0), METRICS).interval("gap")).all()
