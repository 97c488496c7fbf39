import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import oodbench
from oodbench.stats.estimates import estimate, estimate_one
from oodbench.stats.intervals import delong
from oodbench.stats.intervals import fpr as bootstrap
from oodbench.stats.intervals.delong import Side
from oodbench.stats.results import tabulate

IS_OOD = np.repeat([False, True], [80, 60])


def frame(score, detector="a", seed=0, is_ood=IS_OOD, name="odd"):
    sets = np.where(is_ood, name, "test")
    columns = {"detector": detector, "seed": seed, "fold": 0, "set": sets, "is_ood": is_ood, "score": score}
    return pd.DataFrame({**columns, "group": np.arange(len(score))})


def noisy(seed, shift=1.0):
    return np.random.default_rng(seed).normal(size=len(IS_OOD)) + shift * IS_OOD


def test_variance_is_delongs():
    one, other = noisy(0).round(1), (noisy(0) + noisy(1)).round(1)
    wins = [(np.sign(s[IS_OOD, None] - s[~IS_OOD]) + 1) / 2 for s in (one, other)]
    covariance = np.cov([w.mean(1) for w in wins]) / 60 + np.cov([w.mean(0) for w in wins]) / 80
    a, b = estimate_one(IS_OOD, one), estimate_one(IS_OOD, other)
    assert a.influence @ a.influence == pytest.approx(covariance[0, 0])
    t = (a.auroc - b.auroc) / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert a.minus(b)[3] == pytest.approx(2 * stats.t.sf(abs(t), 59))


def test_intervals_cover_the_truth():
    truth = {"auroc": stats.norm.cdf(1 / np.sqrt(2)), "fpr95": stats.norm.sf(1 + stats.norm.ppf(0.05))}
    table = pd.concat(frame(noisy(trial), str(trial)) for trial in range(200))
    for metric, value in truth.items():
        intervals = np.array([e.interval(metric) for e in estimate(table).values()])
        assert 0.87 < np.mean((intervals[:, 0] <= value) & (value <= intervals[:, 1])) < 0.99


def test_copies_of_a_group_add_no_certainty():
    once = frame(noisy(0))
    single, repeated = (estimate(table)["a", "odd"] for table in (once, pd.concat([once] * 4)))
    for metric in ("auroc", "fpr95"):
        assert repeated.interval(metric) == pytest.approx(single.interval(metric))


@given(st.integers(0, 10_000))
def test_weights_equal_repeating_samples(seed):
    random = np.random.default_rng(seed)
    score, weights = noisy(seed).round(1), random.integers(0, 4, (1, len(IS_OOD))).astype(np.uint8)
    sides = (Side.of(score[mask], np.flatnonzero(mask)) for mask in (~IS_OOD, IS_OOD))
    expected = oodbench.compute_metrics(IS_OOD.repeat(weights[0]), score.repeat(weights[0]))
    good, bad = (bootstrap._Resampled(side, weights.astype(float), np.zeros(1)) for side in sides)
    assert np.ravel(bootstrap._bounds_of_id_flagged(good, bad)) == pytest.approx(expected["fpr95"])
    assert np.ravel(bootstrap._bounds_of_ood_accepted(good, bad)) == pytest.approx(expected["fpr95_id"])


def test_a_perfect_result_is_not_certain():
    perfect = estimate_one(IS_OOD, IS_OOD.astype(float))
    assert 0.9 < perfect.interval("auroc")[0] < 1
    assert perfect.interval("fpr95")[1] == pytest.approx(stats.binomtest(0, 80).proportion_ci().high)


def test_holm():
    assert delong.holm([0.371, 0.143, 0.967]) == pytest.approx([0.742, 0.429, 0.967])


def test_seed_spread_and_ties():
    tables = [frame(noisy(seed, 2), "best", seed) for seed in (0, 1)]
    tables += [frame(noisy(seed, 2), "twin", seed) for seed in (0, 1)] + [frame(noisy(5, 0), "poor")]
    results = tabulate(estimate(pd.concat(tables)), {"odd": "near"}, [["best", "twin", "poor"]], [["poor", "best"]])
    rows = results[results["set"] == "mean:near"].set_index(["metric", "detector"])
    each = [oodbench.compute_metrics(IS_OOD, noisy(seed, 2))["auroc"] for seed in (0, 1)]
    assert rows.loc[("auroc", "best"), ["value", "seed_sd"]].tolist() == pytest.approx(
        [np.mean(each), np.std(each, ddof=1)]
    )
    assert rows.loc[("auroc", "twin"), "p_holm"] == 1
    assert rows.loc[("auroc", "poor"), "p_holm"] < 0.001
    assert rows.loc[("auroc_change", "best"), "ci_low"] > 0.2
