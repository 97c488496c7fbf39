"""A table's rows as samples: which stay together, and what each keeps of its row."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from tests.conftest import prepared
from tests.data.parts.support import numbered, photograph, written
from tests.support.line import SPOT, save_plates
from tests.support.prints import Width


def test_resaved_copies_stay_together_without_a_key():
    photograph(*numbered("good/{n}.png", 20), *numbered("bad/{n}.png", 4))
    Image.open("parts/good/3.png").save("parts/good/mailed.jpg", quality=80)
    Image.open("parts/good/4.png").resize((48, 48)).save("parts/good/larger.png")
    assert len(set(prepared(written()).parts.whole.groups)) == 24


def test_parts_with_the_same_defect_are_no_copies():
    save_plates("parts/good", range(60))
    save_plates("parts/bad", range(200, 206), SPOT)
    Image.open("parts/good/3.png").save("parts/good/again.jpg", quality=90)
    protocol = {"version": 1, "input": {"size": [64, 96]}, "data": {"table": {"path": "parts", "good": "good"}}}
    parts = prepared(protocol).parts
    assert [len(set(parts.whole.groups[parts.labels.is_bad == is_bad])) for is_bad in (False, True)] == [60, 6]


def test_a_defect_stays_in_the_test_when_its_part_is_trained_on(cli):
    photograph(*numbered("train/good/p{n}_view{view}.png", 9, "12"), "test/good/q1_view1.png")
    photograph("test/dent/p3_view3.png", "test/dent/q2_view1.png")
    assert cli("init", "parts")[0] == 0
    (fold,) = prepared("parts.yaml").folds
    assert (len(fold.train), fold.tests["test"].is_ood.sum()) == (16, 2)
    assert not any("p3" in name for name in fold.train.ids)


def test_meta_follows_its_rows(run, prints):
    result = run(Width())
    widths = ((prints["x2"] - prints["x1"]) / 384).set_axis(prints["file_name"] + "#" + prints["feature"])
    assert result.scores["score"].to_numpy() == pytest.approx(widths[result.scores["sample"]], abs=1e-6)
    folds = [rows for _, rows in result.scores.query("feature == 'e.rought2'").groupby("fold")]
    expected = np.mean([roc_auc_score(rows["is_ood"], rows["score"]) for rows in folds if rows["is_ood"].any()])
    assert result.table().loc["width", "feature:e.rought2"] == pytest.approx(expected)
