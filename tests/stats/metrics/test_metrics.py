import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oodbench
from oodbench.stats.thresholds.conformal import conformal_threshold
from oodbench_metrics import trapezoid

tied_scores = st.lists(st.integers(0, 12), min_size=1, max_size=60).map(np.array)


def metrics(inside, outside):
    return oodbench.compute_metrics([0] * len(inside) + [1] * len(outside), [*inside, *outside])


def test_the_two_false_positive_rates_differ():
    result = metrics(range(1, 101), [50.5] * 10 + [200] * 90)
    assert (result["fpr95"], result["fpr95_id"]) == pytest.approx((0.5, 0.1))


def test_equal_scores_give_chance():
    result = metrics([3] * 100, [3] * 300)
    assert (result["auroc"], result["aupr_in"], result["aupr_out"]) == pytest.approx((0.5, 0.25, 0.75))


def test_the_trapezoid_is_another_metric():
    is_ood = np.repeat([False, True], [100, 300])
    assert trapezoid.aupr_in(is_ood, np.zeros(400)) == pytest.approx(0.625)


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


def test_a_threshold_needs_enough_samples():
    with pytest.raises(oodbench.InputError, match="19 is the least"):
        conformal_threshold(np.arange(4.0), 0.05)
    assert conformal_threshold(np.arange(19.0), 0.05) == 18
    assert conformal_threshold(np.arange(99.0), 0.05) == 94


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("msp", [0.94435, 0.17056, 0.35244, 0.93039, 0.95016, 0.10833]),
        ("odin", [0.95831, 0.15056, 0.22100, 0.95442, 0.95794, 0.09783]),
    ],
)
def test_the_odin_authors_scores(real_data, cli, name, expected):
    options = "--json", "--label-column", "set", "--score-column", "confidence", "--higher-is-id"
    status, out, _ = cli("metrics", real_data / "odin_scores" / f"{name}.csv", *options)
    assert status == 0
    assert list(json.loads(out).values())[:6] == pytest.approx(expected, abs=6e-6)


CLEAN = "is_ood,score\n0,0.5\n0,1.25\n1,1.0\n1,2.5\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Prüfung 3\n\nIs OOD; Score ;\nFALSE;0,5;\n;;\nfalse;1,25\nTRUE;1\nTrue ;2,5\n\n".encode("cp1252"),
    ],
)
def test_score_files_as_saved(tmp_path, cli, content):
    (tmp_path / "s.csv").write_bytes(content)
    assert json.loads(cli("metrics", "s.csv", "--json")[1])["auroc"] == 0.75


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("score", "scores"), "no column 'score'. Did you mean 'scores'"),
        (CLEAN.replace("1.25", "n/a"), "row 3: 'n/a'"),
        (CLEAN.replace("1.25", "1,25"), "row 3: it has more cells"),
        (CLEAN.replace("1.25", '"1,250"'), "decimals or thousands"),
        (CLEAN.replace("1,1.0", "maybe,1.0"), "row 4: 'maybe'"),
        ("is_ood,score\n1,2\n1,3\n", "0 ID"),
        ("", "is empty"),
    ],
)
def test_bad_score_files(tmp_path, cli, text, message):
    (tmp_path / "s.csv").write_text(text)
    status, _, error = cli("metrics", "s.csv")
    assert status == 2
    assert message in error
