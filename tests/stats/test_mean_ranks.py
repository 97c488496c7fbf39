"""Friedman's test against SciPy, and Nemenyi's against the tables and the example of Demšar's paper."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oodbench.stats.mean_ranks import MeanRanks, critical_difference


@pytest.mark.parametrize("seed", range(5))
def test_ranks_and_friedmans_test_are_scipys_with_ties(seed):
    merits = np.random.default_rng(seed).integers(0, 4, (9, 3 + seed)) + np.arange(3 + seed) // 2
    found = MeanRanks.of(pd.DataFrame(merits))
    assert found.p == pytest.approx(stats.friedmanchisquare(*merits.T).pvalue)
    assert found.ranks == pytest.approx(dict(enumerate(stats.rankdata(-merits, axis=1).mean(axis=0))))
    assert list(found.ranks.values()) == sorted(found.ranks.values())


def test_the_critical_difference_is_demsars():
    for count, q in {2: 1.960, 3: 2.343, 4: 2.569, 10: 3.164}.items():
        assert critical_difference(count, 14) == pytest.approx(q * math.sqrt(count * (count + 1) / 84), rel=1e-3)


def test_bars_join_what_does_not_differ_and_need_friedmans_test_first():
    ranks = {"a": 1.2, "b": 2.3, "c": 3.0, "d": 3.5}  # the critical difference is 1.25
    assert MeanRanks(ranks, 14, 0.001).cliques() == [["a", "b"], ["b", "c", "d"]]
    assert MeanRanks(ranks, 14, 0.06).cliques() == [["a", "b", "c", "d"]]


@pytest.mark.parametrize(("count", "fewest"), [(2, 6), (3, 3), (10, 3)])
def test_the_same_order_in_too_few_blocks_tells_nothing(count, fewest):
    for blocks in (fewest - 1, fewest):
        found = MeanRanks.of(pd.DataFrame([range(count)] * blocks))
        assert found.fewest_blocks == fewest
        assert found.differ(0, count - 1) == (blocks == fewest)


def test_equal_results_have_equal_ranks():
    found = MeanRanks.of(pd.DataFrame(np.ones((8, 3))))
    assert (set(found.ranks.values()), found.p) == ({2}, 1)
