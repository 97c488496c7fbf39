"""Whether a difference would hold with other seeds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oodbench
from oodbench.report.content.run_results import RunResults
from oodbench.stats.estimates import estimate
from oodbench.stats.intervals import seeds
from oodbench.stats.results import tabulate
from tests.stats.support import STORED, frame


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
