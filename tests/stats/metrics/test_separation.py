"""The metrics of scores, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oodbench

tied_scores = st.lists(st.integers(0, 12), min_size=1, max_size=60).map(np.array)


def metrics(inside, outside):
    return oodbench.compute_metrics([0] * len(inside) + [1] * len(outside), [*inside, *outside])


def test_the_two_false_positive_rates_differ():
    result = metrics(range(1, 101), [50.5] * 10 + [200] * 90)
    assert (result["fpr95"], result["fpr95_id"]) == pytest.approx((0.5, 0.1))


def test_equal_scores_give_chance():
    result = metrics([3] * 100, [3] * 300)
    assert (result["auroc"], result["aupr_in"], result["aupr_out"]) == pytest.approx((0.5, 0.25, 0.75))


@given(tied_scores, tied_scores)
def test_against_definitions(inside, outside):
    result, cuts = metrics(inside, outside), np.arange(-1, 14) + 0.5
    flagged, caught = ((side[:, None] > cuts).sum(0) for side in (inside, outside))
    pairs = np.sign(outside[:, None] - inside).mean()
    assert result["auroc"] == pytest.approx((pairs + 1) / 2)
    assert result["fpr95"] == pytest.approx(flagged[20 * caught >= 19 * len(outside)].min() / len(inside))
    assert result["fpr95_id"] == pytest.approx(1 - caught[20 * flagged <= len(inside)].max() / len(outside))
    assert result["balanced_accuracy"] == pytest.approx((1 + caught / len(outside) - flagged / len(inside)).max() / 2)


@pytest.mark.parametrize(
    ("is_ood", "score", "message"),
    [([0, 0], [1, 2], "0 OOD"), ([0, 1], [1, np.nan], "not finite"), ([0, 2], [1, 2], "only 0 and 1")],
)
def test_no_number_for_bad_scores(is_ood, score, message):
    with pytest.raises(oodbench.InputError, match=message):
        oodbench.compute_metrics(is_ood, score)
