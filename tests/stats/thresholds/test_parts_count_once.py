"""A threshold holds its rate for new parts, however many images each part has."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oodbench
from oodbench.stats.thresholds.conformal import conformal_threshold


@given(st.lists(st.integers(1, 6), min_size=10, max_size=25), st.integers(0, 99))
def test_each_part_in_turn_as_the_new_one_is_flagged_at_most_at_the_rate(sizes, seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(range(len(sizes)), sizes)
    scores = random.normal(size=len(sizes))[groups] + random.normal(0, 0.3, len(groups))
    flagged = []
    for part in range(len(sizes)):
        threshold = conformal_threshold(scores[groups != part], 0.2, groups[groups != part])
        flagged.append(np.mean(scores[groups == part] > threshold))
    assert np.mean(flagged) <= 0.2 + 1e-9


def test_copies_of_a_score_do_not_move_the_threshold():
    scores = np.arange(39.0)
    groups = np.repeat(np.arange(39), np.arange(39) % 7 + 1)
    assert conformal_threshold(scores[groups], 0.05, groups) == conformal_threshold(scores, 0.05) == 37
    with pytest.raises(oodbench.InputError, match="2 held-out good parts, whose 20 images count once"):
        conformal_threshold(np.arange(20.0), 0.05, np.arange(20) // 10)
