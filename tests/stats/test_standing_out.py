"""When a good sample is said to stand out."""

import numpy as np
import pytest

from oodbench.stats.standing_out import distances, far_from


@pytest.mark.parametrize("count", [10, 30, 200, 1000])
def test_few_clean_sets_have_one_that_stands_out(count):
    clean_sets = np.random.default_rng(0).gumbel(size=(1000, count))
    highest = np.array([distances(scores, scores).max() for scores in clean_sets])
    assert np.mean(highest > far_from(count)) < 0.06


def test_equal_scores_have_no_distance():
    assert not distances(np.ones(5), np.ones(5)).any()
