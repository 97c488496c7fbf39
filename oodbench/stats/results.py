"""The rows of results.csv."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from oodbench.set_names import ID_SET
from oodbench.stats.estimates import Estimate, mean_over_sets
from oodbench.stats.intervals.bootstrap import RATES
from oodbench.stats.intervals.delong import holm

COLUMNS = [
    "detector", "set", "metric", "value", "ci_low", "ci_high", "seed_sd", "fold_sd", "seeds", "folds", "n_id", "n_ood",
    "p_holm", "p_t", "p_wilcoxon", "p_seeds",
]  # fmt: skip
MEAN = "mean:"
MEAN_OF_ALL = MEAN + "all"
CHANGE = "auroc_change"


def tabulate(
    estimates: Mapping[tuple[str, str], Estimate],
    tiers: Mapping[str, str | None],
    leagues: Sequence[Sequence[str]],
    sweeps: Sequence[Sequence[str]],
) -> pd.DataFrame:
    """Returns the metrics for each set and tier.

    A league is the detectors that may be ranked together: each one's AUROC is tested against the league's best. In a
    sweep, each row's change in AUROC from the first row is added.
    """
    by_set = with_means(estimates, tiers)
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}
    for name, detectors in by_set.items():
        for detector, estimate in detectors.items():
            for metric, values in estimate.values.items():
                low, high = estimate.interval(metric)
                rows[detector, name, metric] = _row(estimate, values, low, high)
                if estimate.pooled and metric in RATES:
                    rows[detector, name, metric]["fold_sd"] = np.nan
        for league in leagues:
            for other, p_values in _against_the_best({d: detectors[d] for d in league if d in detectors}).items():
                rows[other, name, "auroc"] |= p_values
        for first, *others in sweeps:
            if first in detectors:
                present = {d: detectors[d] for d in others if d in detectors}
                for other, row in _changes(detectors[first], present).items():
                    rows[other, name, CHANGE] = row
    order = list(dict.fromkeys(detector for detector, _ in estimates))
    records = [{"detector": d, "set": name, "metric": metric, **row} for (d, name, metric), row in rows.items()]
    return pd.DataFrame(sorted(records, key=lambda record: order.index(record["detector"])), columns=COLUMNS)


def is_current(results: pd.DataFrame) -> bool:
    """Returns whether these results have today's intervals and tests.

    Those without `p_seeds` are too sure on small data.
    """
    return "p_seeds" in results


def _against_the_best(league: Mapping[str, Estimate]) -> dict[str, dict[str, float]]:
    """Returns the corrected p-values of each detector but the best."""
    if len(league) < 2:
        return {}
    best, *others = sorted(league, key=lambda name: -league[name].auroc)
    tests = {name: _tests(league[name], league[best]) for name in others}
    best_folds = league[best].by_fold()
    if len(best_folds) > 1:
        for name in others:
            tests[name]["p_t"], tests[name]["p_wilcoxon"] = paired_tests(league[name].by_fold() - best_folds)
    return _corrected(tests)


def _changes(first: Estimate, others: Mapping[str, Estimate]) -> dict[str, dict[str, Any]]:
    """Returns a row for each of the others, with its change in AUROC from the first."""
    rows = {}
    for name, p_values in _corrected({name: _tests(other, first) for name, other in others.items()}).items():
        other = others[name]
        change = other.minus(first)
        rows[name] = _row(other, other.values["auroc"] - first.values["auroc"], change.low, change.high) | p_values
    return rows


def _tests(one: Estimate, other: Estimate) -> dict[str, float]:
    return {"p_holm": one.minus(other).p, "p_seeds": one.p_with_seeds(other)}


def _corrected(tests: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """Applies Holm's correction to each kind of test, over the detectors."""
    table = pd.DataFrame.from_dict(tests, "index")
    for column in table:
        table[column] = holm(table[column].to_numpy())
    return table.to_dict("index")


def paired_tests(differences: np.ndarray) -> tuple[float, float]:
    """Returns the two-sided p-values of the t test and of Wilcoxon's signed-rank test."""
    if not differences.any():
        return 1.0, 1.0
    t = stats.ttest_1samp(differences, 0).pvalue if np.ptp(differences) > 1e-12 else 0
    return float(t), float(stats.wilcoxon(differences).pvalue)


def pixel_rows(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Returns the pixel metrics that run.json holds for each cell, averaged as the others are."""
    records = []
    for row in rows:
        cells = {
            (cell["seed"], cell["fold"]): cell["pixel_metrics"] for cell in row["cells"] if "pixel_metrics" in cell
        }
        records += mean_over_cells(row["name"], cells)
    return pd.DataFrame(records)


def mean_over_cells(detector: str, cells: Mapping[tuple[int, int], Mapping[str, float]]) -> list[dict[str, Any]]:
    """Returns a row of results.csv, without an interval, for each metric that was measured by seed and fold."""
    return [
        {"detector": detector, "set": ID_SET, "metric": metric, **_spread(values.rename_axis(["seed", "fold"]))}
        for metric, values in pd.DataFrame.from_dict(cells, "index").items()
    ]


def with_means(
    estimates: Mapping[tuple[str, str], Estimate], tiers: Mapping[str, str | None]
) -> dict[str, dict[str, Estimate]]:
    """Returns the estimates by set and detector, with the mean of each tier and of all sets added."""
    by_set: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for (detector, name), estimate in estimates.items():
        by_set[name][detector] = estimate
    means: dict[str, list[str]] = defaultdict(list)
    for name in by_set:
        if tiers.get(name):
            means[f"{MEAN}{tiers[name]}"].append(name)
    means[MEAN_OF_ALL] = [ID_SET] if ID_SET in by_set else list(by_set)
    for mean, names in means.items():
        for detector in dict.fromkeys(detector for detector, _ in estimates):
            if all(detector in by_set[name] for name in names):
                by_set[mean][detector] = mean_over_sets([by_set[name][detector] for name in names])
    return by_set


def _row(estimate: Estimate, values: pd.Series, low: float, high: float) -> dict[str, Any]:
    return {**_spread(values), "ci_low": low, "ci_high": high, "n_id": estimate.n_id, "n_ood": estimate.n_ood}


def _spread(values: pd.Series) -> dict[str, Any]:
    """Returns the mean of values that are indexed by seed and fold, and their spread over each."""
    seeds, folds = (values.groupby(level=level).mean() if len(values) > 1 else values for level in ("seed", "fold"))
    return {
        "value": values.mean(),
        "seed_sd": seeds.std(),
        "fold_sd": folds.std(),
        "seeds": len(seeds),
        "folds": len(folds),
    }
