"""A cross-validation on a table of parts, from its images to its report."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import nn

import oodbench
from tests.conftest import scores_of


@dataclass
class Brightest(oodbench.Detector):
    rows: int = oodbench.scoring(32)
    needs = {"images"}

    def score(self, batch):
        return oodbench.Scores(batch.images[:, 0, : self.rows].mean((1, 2)), batch.images[:, 0])


@pytest.mark.figures
def test_the_report(run, rows):
    result = run({"use": Brightest, "sweep": {"rows": [32, 10]}}, overrides={"false_alarm": 0.2})
    folds = result.scores[result.scores["detector"] == "brightest[rows=10]"].groupby("fold")
    aurocs = np.array([roc_auc_score(fold["is_ood"], fold["score"]) for _, fold in folds])
    row = result.results.set_index(["detector", "set", "metric"]).loc["brightest[rows=10]", "test", "auroc"]
    expected = [aurocs.mean(), aurocs.std(ddof=1), stats.ttest_rel(aurocs, np.ones(3)).pvalue]
    assert row[["value", "fold_sd", "p_t"]].tolist() == pytest.approx(expected)
    assert result.table("aupro")["test"].tolist() == result.table("pixel_auroc")["test"].tolist() == [1, 1]
    assert result.table("recall").loc["brightest[rows=32]", "test"] == 1
    board = Path("out/leaderboard.md").read_text("utf-8")
    assert all(text in board for text in ("a (15 †)", "cannot go below 0.25", "figures/gallery.png"))
    assert "The ROC curves and histograms show the first fold only." in board


def test_a_fold_with_one_bad_part_has_no_interval(run, rows):
    result = run(Brightest(rows=10), overrides={"data.folds": 10})
    results = result.results.set_index(["set", "metric"])
    for metric in ("auroc", "fpr95"):
        assert results.loc["test", metric][["ci_low", "ci_high"]].tolist() == [0, 1]


def test_patch_detectors(run, rows, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 6, 4, 4), nn.ReLU(), nn.Conv2d(6, 8, 2, 2), nn.Flatten())
    options = {"backbones": {"net": oodbench.ModuleBackbone(module=network, head=False)}}
    entries = [
        {"use": "patchcore", "params": {"layers": ["1", "2"], "projection": 8, "memory_gb": 1e-4}},
        {"use": "padim", "params": {"layers": ["1", "2"], "channels": 10}},
    ]
    result = run(*entries, **options)
    assert result.table()["test"].tolist() == [1, 1]
    assert result.table("pixel_auroc")["test"].min() > 0.9
    assert "only 13 training images fit" in result.record["rows"][0]["notes"][0]
    from_cached_fits = run(*entries, **options, out="again", batch_size=3)
    for name in ("patchcore", "padim"):
        assert scores_of(from_cached_fits, name) == pytest.approx(scores_of(result, name), rel=1e-3, abs=1e-3)
