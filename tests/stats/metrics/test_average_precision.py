"""The mean average precision of a locator's boxes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_curve

from oodbench.stats.metrics.boxes import mean_average_precision


@given(st.integers(0, 1000))
def test_average_precision_against_a_curve(seed):
    random = np.random.default_rng(seed)
    hit, confidence = np.append(random.random(11) < 0.6, True), random.random(12)
    labelled = [np.array([[0, 0.1, 0.1, 0.5, 0.5]])] * 12
    found = [np.array([[0, 0.1, 0.1, 0.5, 0.4 if h else 0.25, c]]) for h, c in zip(hit, confidence, strict=True)]
    precision, recall, _ = precision_recall_curve(hit, confidence)
    area = -np.diff(recall) @ np.maximum.accumulate(precision)[:-1] * hit.mean()
    assert mean_average_precision(found, labelled) == pytest.approx(area)


def test_a_second_detection_of_one_box_is_false():
    truth, twice = np.array([[0, 0, 0, 1, 1]]), np.array([[0, 0, 0, 1, 1, 0.9], [0, 0, 0, 1, 1, 0.8]])
    assert mean_average_precision([twice, twice[:1] - [0, 0, 0, 0, 0, 0.5]], [truth] * 2) == pytest.approx(
        (1 + 2 / 3) / 2
    )
