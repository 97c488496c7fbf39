"""The rows of results.csv, with their spreads and tests."""

import numpy as np
import pandas as pd
import pytest

import oodbench
from oodbench.stats.estimates import estimate
from oodbench.stats.results import tabulate
from tests.stats.support import IS_OOD, noisy, odd_set


def test_seed_spread_and_ties():
    tables = [odd_set(noisy(seed, 2), "best", seed) for seed in (0, 1)]
    tables += [odd_set(noisy(seed, 2), "twin", seed) for seed in (0, 1)] + [odd_set(noisy(5, 0), "poor")]
    results = tabulate(estimate(pd.concat(tables)), {"odd": "near"}, [["best", "twin", "poor"]], [["poor", "best"]])
    rows = results[results["set"] == "mean:near"].set_index(["metric", "detector"])
    each = [oodbench.compute_metrics(IS_OOD, noisy(seed, 2))["auroc"] for seed in (0, 1)]
    assert rows.loc[("auroc", "best"), ["value", "seed_sd"]].tolist() == pytest.approx(
        [np.mean(each), np.std(each, ddof=1)]
    )
    assert rows.loc[("auroc", "twin"), "p_holm"] == 1
    assert rows.loc[("auroc", "poor"), "p_holm"] < 0.001
    assert rows.loc[("auroc_change", "best"), "ci_low"] > 0.2
