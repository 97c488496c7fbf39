"""The intervals of the two false-positive rates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import oodbench
from oodbench.stats.comparison import Comparison, Side, labelled
from oodbench.stats.intervals import fpr
from tests.stats.support import IS_OOD, estimate_one, noisy


def test_the_bounds_of_fpr95_are_those_of_order_statistics():
    """With very many ID scores on an even grid, only the rank of the OOD quantile is in doubt."""
    ood = np.linspace(0.2, 0.99, 100)
    found = estimate_one(np.arange(10_100) >= 10_000, np.r_[np.linspace(0, 1, 10_000), ood])
    lowest, highest = stats.binom.ppf([0.025, 0.975], 100, 0.05).astype(int)
    assert found.interval("fpr95") == pytest.approx((1 - ood[highest], 1 - ood[lowest - 1]), abs=0.012)


@pytest.mark.parametrize("seed", range(5))
def test_places_keep_the_rates_of_tied_scores(seed):
    is_ood = np.arange(90) >= 50
    score = (np.random.default_rng(seed).normal(size=90) + 2 * is_ood).round()
    fold = Comparison(*(Side.of(score[side], np.flatnonzero(side)) for side in (~is_ood, is_ood)))
    expected = oodbench.compute_metrics(is_ood, score)
    pooled = oodbench.compute_metrics(*labelled(*(side.scores for side in fpr.pool([fold, fold]))))
    assert [pooled["fpr95"], pooled["fpr95_id"]] == pytest.approx([expected["fpr95"], expected["fpr95_id"]])


@given(st.integers(0, 10_000))
def test_weights_equal_repeating_samples(seed):
    random = np.random.default_rng(seed)
    score, weights = noisy(seed).round(1), random.integers(0, 4, (1, len(IS_OOD))).astype(np.uint8)
    sides = (Side.of(score[mask], np.flatnonzero(mask)) for mask in (~IS_OOD, IS_OOD))
    expected = oodbench.compute_metrics(IS_OOD.repeat(weights[0]), score.repeat(weights[0]))
    good, bad = (fpr._Resampled(side, weights.astype(float), np.zeros(1)) for side in sides)
    assert np.ravel(fpr._bounds_of_id_flagged(good, bad)) == pytest.approx(expected["fpr95"])
    assert np.ravel(fpr._bounds_of_ood_accepted(good, bad)) == pytest.approx(expected["fpr95_id"])
