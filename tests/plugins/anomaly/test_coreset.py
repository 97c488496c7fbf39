"""The coreset of PatchCore."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from oodbench_anomaly.coreset import greedy_coreset


@given(st.integers(0, 1000), st.integers(1, 200), st.integers(1, 250))
def test_the_coreset_is_the_plain_greedy_one(seed, count, block):
    points, expected = torch.tensor(np.random.default_rng(seed).normal(size=(200, 5))), [7]
    while len(expected) < count:
        expected.append(int(torch.cdist(points, points[expected]).amin(1).argmax()))
    assert greedy_coreset(points, count, 7, block).tolist() == expected
