"""The rows of results.csv: one for each detector, set and metric."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oodbench.contract.metrics import Metric
from oodbench.set_names import ID_SET, MEAN, MEAN_OF_ALL
from oodbench.stats import significance
from oodbench.stats.estimates import DetectorAndSet, Estimate, by_cell, mean_over_sets
from oodbench.stats.intervals.fpr import RATES
from oodbench.stats.metrics.mistakes import WRONG
from oodbench.stats.metrics.registry import RANKING, measure

COLUMNS = [
    "detector", "set", "metric", "value", "ci_low", "ci_high", "seed_sd", "fold_sd", "seeds", "folds", "n_id", "n_ood",
    "p_holm", "p_t", "p_wilcoxon", "p_seeds",
]  # fmt: skip
CHANGE = f"{RANKING}_change"  # in a sweep, the paired difference from its first row
ValuesByCell = Mapping[tuple[int, int], Mapping[str, float]]  # by seed and fold, and by metric


def tabulate(
    estimates: Mapping[DetectorAndSet, Estimate],
    tiers: Mapping[str, str | None],
    leagues: Sequence[Sequence[str]],
    sweeps: Sequence[Sequence[str]],
) -> pd.DataFrame:
    """Returns the metrics for each set and tier.

    A league is the detectors that may be ranked together: each one's AUROC is tested against the league's best. In a
    sweep, each row's change in AUROC from the first row is added.
    """
    rows = []
    for name, detectors in with_means(estimates, tiers).items():
        in_set = [*_metric_rows(detectors, leagues), *_change_rows(detectors, sweeps)]
        rows += [{"set": name, **row} for row in in_set]
    order = _detectors(estimates)
    rows.sort(key=lambda row: order.index(row["detector"]))
    return pd.DataFrame(rows, columns=COLUMNS)


def with_means(
    estimates: Mapping[DetectorAndSet, Estimate], tiers: Mapping[str, str | None]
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
        for detector in _detectors(estimates):
            if all(detector in by_set[name] for name in names):
                by_set[mean][detector] = mean_over_sets([by_set[name][detector] for name in names])
    return by_set


def mistake_rows(scores: pd.DataFrame, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Returns the metrics of mistakes, for the detectors that read one classifier."""
    values: dict[str, dict[tuple[int, int], dict[str, float]]] = defaultdict(dict)
    if WRONG in scores:
        for detector, own in scores[scores[WRONG].notna()].groupby("detector", sort=False):
            for cell, samples in own.groupby(["seed", "fold"]):
                is_wrong = samples[WRONG].to_numpy(bool)
                values[detector][cell] = measure(metrics, "mistakes", is_wrong, samples["score"].to_numpy())
    return means_over_cells(values)


def means_over_cells(values: Mapping[str, ValuesByCell]) -> pd.DataFrame:
    """Returns rows on the set `test`, without intervals, for what was measured for each detector, seed and fold."""
    rows = []
    for detector, cells in values.items():
        if not cells:
            continue
        for metric, measured in by_cell(cells).items():
            rows.append({"detector": detector, "set": ID_SET, "metric": metric, **_spread(measured)})
    return pd.DataFrame(rows)


def _detectors(estimates: Mapping[DetectorAndSet, Estimate]) -> list[str]:
    return list(dict.fromkeys(detector for detector, _ in estimates))


def _metric_rows(detectors: Mapping[str, Estimate], leagues: Sequence[Sequence[str]]) -> Iterator[dict[str, Any]]:
    """Yields every metric of each detector on one set."""
    p_values: significance.PValues = {}
    for league in leagues:
        p_values |= significance.against_the_best({name: detectors[name] for name in league if name in detectors})
    for detector, estimate in detectors.items():
        for metric, values in estimate.values.items():
            row = {"detector": detector, "metric": metric, **_figures(estimate, values, *estimate.interval(metric))}
            if metric == RANKING:
                row |= p_values.get(detector, {})
            if estimate.pooled and metric in RATES:
                row["fold_sd"] = np.nan
            yield row


def _change_rows(detectors: Mapping[str, Estimate], sweeps: Sequence[Sequence[str]]) -> Iterator[dict[str, Any]]:
    """Yields the change from each sweep's first detector to each of its others, on one set."""
    for first_name, *other_names in sweeps:
        if first_name not in detectors:
            continue
        first = detectors[first_name]
        others = {name: detectors[name] for name in other_names if name in detectors}
        for detector, p_values in significance.against_the_first(first, others).items():
            other = others[detector]
            change = other.minus(first)
            figures = _figures(other, other.values[RANKING] - first.values[RANKING], change.low, change.high)
            yield {"detector": detector, "metric": CHANGE, **figures, **p_values}


def _figures(estimate: Estimate, values: pd.Series, low: float, high: float) -> dict[str, Any]:
    return {**_spread(values), "ci_low": low, "ci_high": high, "n_id": estimate.n_id, "n_ood": estimate.n_ood}


def _spread(values: pd.Series) -> dict[str, Any]:
    """Returns the mean of values that are indexed by seed and fold, and their spread over each."""
    if len(values) == 1:  # the usual case, which grouping would make slow
        return {"value": values.iloc[0], "seed_sd": np.nan, "fold_sd": np.nan, "seeds": 1, "folds": 1}
    seeds = values.groupby(level="seed").mean()
    folds = values.groupby(level="fold").mean()
    return {
        "value": values.mean(),
        "seed_sd": seeds.std(),
        "fold_sd": folds.std(),
        "seeds": len(seeds),
        "folds": len(folds),
    }
