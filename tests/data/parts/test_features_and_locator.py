"""Each row keeps its feature and box, and a locator sees only its fold's training side."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from tests.support.prints import SEEN, Width, write_plugin


def test_meta_follows_its_rows(run, prints):
    result = run(Width())
    widths = ((prints["x2"] - prints["x1"]) / 384).set_axis(prints["file_name"] + "#" + prints["feature"])
    assert result.scores["score"].to_numpy() == pytest.approx(widths[result.scores["sample"]], abs=1e-6)
    folds = [rows for _, rows in result.scores.query("feature == 'e.rought2'").groupby("fold")]
    expected = np.mean([roc_auc_score(rows["is_ood"], rows["score"]) for rows in folds if rows["is_ood"].any()])
    assert result.table().loc["width", "feature:e.rought2"] == pytest.approx(expected)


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
