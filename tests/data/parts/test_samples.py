"""Cross-validation on a table of labelled parts."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats
from sklearn.metrics import auc, roc_auc_score, roc_curve
from torch import nn

import oodbench
from oodbench.stats.metrics.pixels import pixel_metrics
from oodbench_anomaly.coreset import greedy_coreset
from tests.conftest import HEADER, prepared, scores_of


@dataclass
class Brightest(oodbench.Detector):
    rows: int = oodbench.scoring(32)
    needs = {"images"}

    def score(self, batch):
        return oodbench.Scores(batch.images[:, 0, : self.rows].mean((1, 2)), batch.images[:, 0])


@pytest.mark.parametrize("seed", range(4))
def test_no_part_or_image_is_on_two_sides(toy, rows, seed):
    Path("img/copy.png").write_bytes(Path("img/3.png").read_bytes())
    Path("labels.csv").write_text("\n".join([HEADER, *rows, "img/copy.png,ok,0030,,"]))
    part_of = {line.split(",")[0]: line.split(",")[2].replace("0030", "0001") for line in rows} | {
        "img/copy.png": "0001"
    }
    data, tested = prepared(toy, **{"data.seed": seed}), []
    for fold in data.folds:
        sides = (fold.train, fold.outliers), (fold.holdout, fold.holdout_outliers), (fold.tests["test"].samples,)
        parts = [{part_of[name] for samples in side for name in samples.ids} for side in sides]
        assert sum(map(len, parts)) == len(set.union(*parts)) == 39
        assert fold.tests["test"].is_ood.sum() in (9, 12)
        tested += list(fold.tests["test"].samples.ids)
    assert sorted(tested) == sorted(part_of)
    assert "re-saved images join 1" in data.notes[0]


def test_a_table_as_a_spreadsheet_saves_it(toy, rows):
    clean = prepared(toy)
    messy = [
        line.replace(",", ";").replace("/", "\\").replace(";ok", ";OK " if i % 2 else ";ok")
        for i, line in enumerate(rows)
    ]
    Path("labels.csv").write_text(
        "\r\n".join(["Line 4;;", HEADER.upper().replace(",", ";"), ";;", *messy]), "utf-8-sig"
    )
    for file in Path("img").glob("*-mask.png"):
        Image.fromarray(255 * np.asarray(Image.open(file))).save(file)
    again = prepared(toy)
    assert again.fingerprint() == clean.fingerprint()
    masks = [data.folds[0].tests["test"].masks.read() for data in (clean, again)]
    assert masks[0].any()
    assert (masks[0] == masks[1]).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5.png,ok", "5.png,okk", "row 7: the label 'okk' is neither"),
        ("img/5.png", "img/gone.png", "row 7: there is no file"),
        (",ok,", ",good,", "has the label 'ok'"),
    ],
)
def test_mistakes_in_a_table(toy, rows, old, new, message):
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace(old, new))
    with pytest.raises(oodbench.InputError, match=message):
        prepared(toy)


def test_too_few_bad_parts(toy, rows):
    with pytest.raises(oodbench.InputError, match="10 parts or images have a bad row, which is too few for 11 folds"):
        prepared(toy, **{"data.folds": 11})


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


@given(st.integers(0, 1000))
def test_pixel_metrics_against_curves(seed):
    random = np.random.default_rng(seed)
    masks = random.random((3, 9, 9)) < 0.15
    maps = random.integers(0, 8, masks.shape) + 2 * masks
    weights = np.ones(masks.shape)
    for weight, mask in zip(weights, masks, strict=True):
        regions, count = ndimage.label(mask, np.ones((3, 3)))
        for region in range(1, count + 1):
            weight[regions == region] /= np.sum(regions == region)
    fpr, overlap, _ = roc_curve(masks.ravel(), maps.ravel(), sample_weight=weights.ravel())
    area = auc([*fpr[fpr < 0.3], 0.3], [*overlap[fpr < 0.3], np.interp(0.3 - 1e-12, fpr, overlap)]) / 0.3
    assert pixel_metrics(maps, masks) == pytest.approx(
        {"pixel_auroc": roc_auc_score(masks.ravel(), maps.ravel()), "aupro": area}
    )


@given(st.integers(0, 1000), st.integers(1, 200), st.integers(1, 250))
def test_the_coreset_is_the_plain_greedy_one(seed, count, block):
    points, expected = torch.tensor(np.random.default_rng(seed).normal(size=(200, 5))), [7]
    while len(expected) < count:
        expected.append(int(torch.cdist(points, points[expected]).amin(1).argmax()))
    assert greedy_coreset(points, count, 7, block).tolist() == expected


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


def test_a_missing_extra_is_named(run, rows, monkeypatch):
    monkeypatch.delitem(sys.modules, "oodbench_anomaly.patches", raising=False)
    monkeypatch.setitem(sys.modules, "anomalib", None)
    assert "the extra 'anomaly'" in run("patchcore", Brightest()).failed["patchcore"]


def test_a_fold_with_one_bad_part_has_no_interval(run, rows):
    result = run(Brightest(rows=10), overrides={"data.folds": 10})
    results = result.results.set_index(["set", "metric"])
    for metric in ("auroc", "fpr95"):
        assert results.loc["test", metric][["ci_low", "ci_high"]].tolist() == [0, 1]
