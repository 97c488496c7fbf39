"""Tests of whether rows differ in a metric, as the p-values of results.csv."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from oodbench.stats.estimates import Estimate
from oodbench.stats.intervals.delong import ROUNDING, holm
from oodbench.stats.metrics.registry import AUROC

PValues = dict[str, dict[str, float]]  # by detector, and by the column of results.csv


def against_the_best(league: Mapping[str, Estimate], metric: str = AUROC) -> PValues:
    """Returns the corrected p-values of each detector but the best. With several folds, also those over folds."""
    measured = [name for name in league if league[name].has(metric)]
    if len(measured) < 2:
        return {}
    first, *others = sorted(measured, key=lambda name: league[name].merit(metric), reverse=True)
    best = league[first]
    tests = {name: _over_samples_and_seeds(league[name], best, metric) for name in others}
    best_folds = best.by_fold(metric)
    if len(best_folds) > 1 and not best.is_pooled(metric):
        for name in others:
            tests[name] |= _over_folds(league[name].by_fold(metric) - best_folds)
    return _corrected(tests)


def against_the_first(first: Estimate, others: Mapping[str, Estimate], metric: str = AUROC) -> PValues:
    """Returns the corrected p-values of a sweep's other rows."""
    return _corrected({name: _over_samples_and_seeds(other, first, metric) for name, other in others.items()})


def _over_samples_and_seeds(one: Estimate, other: Estimate, metric: str) -> dict[str, float]:
    return {"p_holm": one.minus(other, metric).p, "p_seeds": one.p_with_seeds(other, metric)}


def _over_folds(differences: np.ndarray) -> dict[str, float]:
    """Returns the two-sided p-values of the t test and of Wilcoxon's signed-rank test."""
    if not differences.any():
        return {"p_t": 1.0, "p_wilcoxon": 1.0}
    p_t = stats.ttest_1samp(differences, 0).pvalue if np.ptp(differences) > ROUNDING else 0
    return {"p_t": float(p_t), "p_wilcoxon": float(stats.wilcoxon(differences).pvalue)}


def _corrected(tests: PValues) -> PValues:
    """Applies Holm's correction to each kind of test, over the detectors."""
    table = pd.DataFrame.from_dict(tests, "index")
    for column in table:
        table[column] = holm(table[column].to_numpy())
    return table.to_dict("index")
