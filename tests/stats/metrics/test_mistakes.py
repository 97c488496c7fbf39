"""How well a score finds a classifier's mistakes."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodbench.stats.metrics.mistakes import aurc


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2)), min_size=1, max_size=5))
def test_aurc_is_the_mean_over_the_orders_of_ties(samples):
    orders = [order for order in itertools.permutations(samples) if list(order) == sorted(order, key=lambda s: s[1])]
    areas = [np.mean(np.cumsum([wrong for wrong, _ in order]) / np.arange(1, len(order) + 1)) for order in orders]
    assert aurc(*map(np.array, zip(*samples, strict=True))) == pytest.approx(np.mean(areas))
