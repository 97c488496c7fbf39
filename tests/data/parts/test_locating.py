"""A locator sees only its fold's training side, and a row gets its best box."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from oodbench.data.parts.locating import best_box
from tests.support.prints import SEEN, Width, write_plugin


def test_the_locator_stays_inside_its_fold(run, prints):
    write_plugin()
    SEEN.clear()
    options = {"plugins": ["cheat.py"], "overrides": {"locator.use": "cheat", "data.table.boxes": "detected"}}
    result = run(Width(), **options)
    calibration = pd.read_parquet("out/calibration.parquet")
    for fold, rows in pd.concat([result.scores, calibration]).groupby("fold"):
        unseen = {np.asarray(Image.open("prints/" + name.split("#")[0])).tobytes() for name in rows["sample"]}
        assert not unseen & SEEN[fold]
        assert len(unseen | SEEN[fold]) > 30
    assert [facts["map50"] for facts in result.record["locator"]] == [1, 1]
    assert sum(facts["missed_good"] + facts["missed_bad"] for facts in result.record["locator"]) == 12
    scores = result.scores
    is_dots = scores["feature"] == "dots"
    assert (len(scores), scores["missed"].tolist()) == (len(prints), is_dots.tolist())
    assert scores["score"][is_dots].min() > max(scores["score"][~is_dots].max(), calibration["score"].max())
    aurocs = [roc_auc_score(rows["is_ood"], rows["score"]) for _, rows in scores.groupby("fold")]
    assert result.table()["test"].item() == pytest.approx(np.mean(aurocs))
    assert "The locator missed" in Path("out/leaderboard.md").read_text("utf-8")


def test_the_best_box_is_of_the_feature_confident_and_not_empty():
    detections = np.array(
        [
            [0, 0.1, 0.1, 0.2, 0.2, 0.99],
            [1, 0.3, 0.3, 0.3, 0.4, 0.95],
            [1, 0.5, 0.5, 0.6, 0.6, 0.7],
            [1, 0.7, 0.7, 0.8, 0.8, 0.9],
        ]
    )
    assert best_box(detections, feature=1, confidence=0.5).tolist() == [0.7, 0.7, 0.8, 0.8]
    assert best_box(detections, feature=1, confidence=0.9) is None
