"""Intervals on small data, seeds, and rates of images and parts. benchmarks/coverage.py measures them at length."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oodbench
from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.registry import Registry
from oodbench.report.api import write_report
from oodbench.report.content.run_results import RunResults
from oodbench.stats.comparison import labelled
from oodbench.stats.estimates import estimate, estimate_one
from oodbench.stats.intervals import fpr as bootstrap
from oodbench.stats.intervals import seeds
from oodbench.stats.intervals.delong import Comparison, Side
from oodbench.stats.results import tabulate
from oodbench.stats.thresholds.rules import Rule

STORED = Path(__file__).parents[1] / "stored"


def frame(score, is_ood, detector="a", seed=0, fold=0):
    columns = {"detector": detector, "seed": seed, "fold": fold, "set": "test", "is_ood": is_ood, "score": score}
    return pd.DataFrame({**columns, "group": np.arange(len(score))})


def test_a_small_set_allows_for_defects_that_it_lacks():
    """If 6% of defects are invisible, a fifth of such sets hold none. The true AUROC is then 0.97 and fpr95 is 0.83."""
    is_ood = np.arange(125) >= 100
    score = np.random.default_rng(0).normal(size=125) + 9 * is_ood
    perfect = estimate_one(is_ood, score)
    score[100] = np.sort(score)[98:100].mean()
    nearly = estimate_one(is_ood, score)
    assert nearly.interval("auroc")[0] < 0.97
    assert nearly.interval("fpr95")[1] == 1
    assert perfect.minus(nearly).high > 0.03


def test_tied_scores_are_not_certain():
    low, high = estimate_one(np.arange(125) >= 100, np.zeros(125)).interval("auroc")
    assert low < 0.45 < 0.55 < high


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
    pooled = oodbench.compute_metrics(*labelled(*(side.scores for side in bootstrap.pool([fold, fold]))))
    assert [pooled["fpr95"], pooled["fpr95_id"]] == pytest.approx([expected["fpr95"], expected["fpr95_id"]])


def test_folds_are_pooled_and_categories_are_not():
    """Two of 25 bad samples are below all good ones, so catching 95% flags everything. Three folds hold neither."""
    fold, is_ood = np.arange(125) % 5, np.arange(125) >= 100
    score = np.r_[np.arange(100.0), -1, -1, np.arange(200, 223)] + 1000 * fold
    table = frame(score, is_ood, fold=fold)
    pooled = tabulate(estimate(table), {}, [], []).query("set == 'test' and metric == 'fpr95'").iloc[0]
    assert pooled["value"] == 1
    assert np.isnan(pooled["fold_sd"])
    assert estimate(table, pool_folds=False)["a", "test"].values["fpr95"].mean() == pytest.approx(0.4)


def test_one_source_of_error_is_students_test():
    values = pd.Series([0.03, 0.01, 0.04])
    p = seeds.p_value(values.mean(), seeds.over_seeds(values, 0 * values))
    assert p == pytest.approx(stats.ttest_1samp(values, 0).pvalue)


def test_a_lucky_seed_is_not_called_better():
    is_ood, random = np.arange(2000) >= 1000, np.random.default_rng(0)
    noise = random.normal(size=2000)
    shifts = {"lucky": (1, 1, 2.5), "steady": (1.05, 1.05, 1.05), "poor": (-1, -1, -1)}
    tables = [frame(noise + s * is_ood, is_ood, name, i) for name in shifts for i, s in enumerate(shifts[name])]
    results = tabulate(estimate(pd.concat(tables)), {}, [list(shifts)], [])
    record = oodbench.load_run(STORED / "run-v1").record
    record["rows"] = [record["rows"][0] | {"name": name} for name in shifts]
    assert [RunResults(record, results).tied(name) for name in shifts] == [False, True, False]
    assert not RunResults(record, results.drop(columns="p_seeds")).tied("steady")


def test_earlier_intervals_are_corrected_or_not_claimed():
    for name in ("kept", "published"):
        shutil.copytree(STORED / "run-v1", name)
    Path("published/scores.parquet").unlink()
    for name, corrected in (("kept", True), ("published", False)):
        assert ("p_seeds" in write_report(Path(name), Registry(), reuse=True).results) == corrected
        assert ("allows for their spread" in Path(name, "leaderboard.md").read_text("utf-8")) == corrected


@pytest.mark.parametrize("extra", [[], ["sample"], ["group"]])
def test_seeds_in_a_score_file_are_not_more_samples(cli, extra):
    is_ood = np.arange(100) >= 60
    once = frame(np.random.default_rng(0).normal(size=100) + is_ood, is_ood).assign(sample=range(100))
    seeded = pd.concat(once.assign(seed=seed, score=once["score"] + 10 * seed) for seed in range(3))
    once[["is_ood", "score"]].to_csv("once.csv", index=False)
    seeded.sample(frac=1, random_state=0)[["is_ood", "score", "seed", *extra]].to_csv("seeds.csv", index=False)
    expected = oodbench.compute_metrics(is_ood, once["score"])
    assert json.loads(cli("metrics", "seeds.csv", "--json")[1]) == pytest.approx(expected)
    single, repeated = (cli("metrics", name)[1] for name in ("once.csv", "seeds.csv"))
    assert "60 ID and 40 OOD samples, mean of 3 seeds" in repeated
    assert single.partition("auroc")[2].split()[:4] == repeated.partition("auroc")[2].split()[:4]


def test_seeds_and_folds_that_lack_a_kind(cli):
    Path("s.csv").write_text("is_ood,score,seed\n0,1,7\n1,2,7\n0,3,8\n")
    assert "seed 8 has only ID rows" in cli("metrics", "s.csv")[2]
    Path("s.csv").write_text("is_ood,score,fold\n0,1,7\n1,2,7\n0,3,8\n")
    _, out, warning = cli("metrics", "s.csv", "--json")
    assert json.loads(out)["auroc"] == 0.5
    assert "taken together" in warning


@pytest.mark.parametrize(("per", "image_rate"), [("image", 1 - 3 * 190 / 598), ("part", 1 - 0.95 ** (1 / 3))])
def test_the_chosen_rate_is_held_and_both_are_stated(per, image_rate):
    """A part has three independent uniform scores, so each threshold's true rates are known.

    For images, 190 of the 200 votes lie at or below the threshold, and a part's vote is three scores.
    """
    random, none = np.random.default_rng(0), CalibrationScores(np.empty(0), np.empty(0))
    rule = Rule.of(0.05, None, False, 0.05, per)
    cards = [rule.apply(CalibrationScores(random.random(597), np.arange(597) // 3), none) for _ in range(100)]
    values = np.array([card["value"] for card in cards])
    assert np.mean(1 - values) == pytest.approx(image_rate, rel=0.07)
    stated = np.mean([card["per_part"]["false_alarm"]["value"] for card in cards])
    assert stated == pytest.approx(np.mean(1 - values**3), rel=0.07)
