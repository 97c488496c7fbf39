"""What the words in labels and folders' names mean."""

import pytest

from oodbench.data.labels import words


def test_a_users_own_words_come_first():
    assert [words.meaning(name) for name in ("ok", "nok", "scratch")] == ["good", "bad", None]
    assert words.meaning("ok", good=["1"], bad=["ok"]) == "bad"
    assert words.meaning("fail", good=["fail"]) == "good"
    assert words.meaning("nok", good=["1"], bad=["0"]) == "bad"


def test_the_labels_of_scores():
    assert [words.is_ood(label) for label in ("1", "ood", "0", "id", "2")] == [True, True, False, False, None]


@pytest.mark.parametrize("name", ["nok", "deep_scratch", "dents2"])
def test_a_defect_means_bad(name):
    assert words.means_bad(name)


@pytest.mark.parametrize("name", ["no_scratch", "scratch_ok", "cracks_to_review", "cutter", "tuesday"])
def test_a_denied_or_unknown_defect_does_not(name):
    assert not words.means_bad(name)


def test_names_that_may_mean_good():
    names = ["godd", "good_old", "not_good", "goods_in", "thread"]
    assert [name for name in names if words.may_mean_good(name)] == ["godd", "good_old"]
