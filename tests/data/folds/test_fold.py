"""How a `Fold` is made, and how a holdout is cut."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oodbench.data.folds.fold import ROLES, Fold, hold_out
from oodbench.data.samples import Samples


@given(st.lists(st.integers(0, 40), min_size=2, max_size=80), st.floats(0, 0.5), st.integers(0, 3))
def test_a_holdout_never_shares_content(hashes, share, seed):
    hashes = np.array(hashes)
    samples = Samples(None, np.arange(len(hashes)), hashes, hashes, hashes % 3, (), hashes)
    train, held = hold_out(samples, share, seed)
    assert len(train) + len(held) == len(samples)
    assert not set(train.hashes) & set(held.hashes)
    assert set(hold_out(samples[::-1], share, seed)[1].hashes) == set(held.hashes)


def numbers(start, stop):
    hashes = np.arange(start, stop)
    return Samples(None, hashes, hashes, hashes, hashes % 2, (), hashes)


def sizes(fold):
    return [len(getattr(fold, role)) for role in ROLES]


def test_only_a_holdout_that_is_not_given_is_cut():
    train = numbers(0, 100)
    outliers = numbers(100, 120)
    other = numbers(200, 207)
    assert sizes(Fold.of("", train)) == [100, 0, 0, 0]
    assert sizes(Fold.of("", train, outliers=outliers, share=0.29)) == [71, 29, 15, 5]
    assert sizes(Fold.of("", train, outliers=outliers, holdout=other, share=0.5)) == [100, 7, 10, 10]
    assert sizes(Fold.of("", train, outliers=outliers, holdout_outliers=other, share=0.5)) == [50, 50, 20, 7]


def test_a_seed_holds_out_the_samples_that_it_did_in_stored_runs():
    """A stored run is exported by making its folds again."""
    assert hold_out(numbers(0, 20), 0.3, seed=0)[1].ids.tolist() == [2, 3, 4, 6, 13, 19]
