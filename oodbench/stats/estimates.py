"""Per-sample scores become one estimate for each detector and set."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from oodbench.set_names import ID_SET
from oodbench.stats.intervals import bootstrap, delong, seeds
from oodbench.stats.intervals.delong import Comparison, Side
from oodbench.stats.metrics.separation import Metric, compute_metrics

SHIFTED = "shifted:"  # starts the name of an in-distribution set under a covariate shift
DEFECT = "defect:"  # starts the name of a set that is one kind of defect
FEATURE = "feature:"  # likewise, for the good and bad rows of one feature
Thresholds = Mapping[tuple[str, int, int], float]  # by detector, seed and fold
Cells = dict[tuple[int, int], Comparison]  # one detector on one set, by seed and fold


class Difference(NamedTuple):
    """A paired difference in AUROC, with its 95% interval and two-sided p-value over the test samples."""

    value: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds and folds, and perhaps over sets."""

    values: pd.DataFrame  # a row for each seed and fold, a column for each metric
    influence: np.ndarray
    replicates: np.ndarray
    id_groups: np.ndarray
    ood_groups: np.ndarray
    n_id: int
    n_ood: int
    ood_worth: float = math.inf  # in a mean over sets of unequal size, how many OOD groups it is as certain as
    pooled: bool = False  # the RATES are those of all folds together, so each fold's row holds the same
    ties: float = 0  # the share of pairs of an ID and an OOD sample whose scores are equal

    @cached_property
    def auroc(self) -> float:
        return float(self.values["auroc"].mean())

    @property
    def least(self) -> float:
        """The number of groups on the smaller side."""
        return min(len(self.id_groups), len(self.ood_groups), self.ood_worth)

    def interval(self, metric: str) -> tuple[float, float]:
        """Returns the 95% interval over the choice of test samples, or NaN for a metric that has none."""
        if metric == "auroc":
            return delong.interval(self.auroc, self.influence, self.least)
        if metric not in bootstrap.RATES:
            return np.nan, np.nan
        if self.pooled and np.isnan(self.influence).any():  # as for AUROC: some fold has a single group on one side
            return 0.0, 1.0
        counted = self.id_groups if metric == "fpr95" else self.ood_groups
        replicates = self.replicates[bootstrap.RATES.index(metric)]
        return bootstrap.interval(self.values[metric].mean(), replicates, len(counted))

    def by_fold(self) -> np.ndarray:
        return self.values["auroc"].groupby(level="fold").mean().to_numpy()

    def by_seed(self) -> pd.Series:
        return self.values["auroc"].groupby(level="seed").mean()

    def minus(self, other: "Estimate") -> Difference:
        """Returns this AUROC minus the other, which must come from the same test samples."""
        difference = self.auroc - other.auroc
        terms = self.influence - other.influence
        return Difference(difference, *delong.paired(difference, terms, self.least, _skill(self, other)))

    def p_with_seeds(self, other: "Estimate") -> float:
        """Returns the p-value of the difference in AUROC over both the test samples and the seeds."""
        difference = self.minus(other)
        errors = seeds.over_seeds(self.by_seed(), other.by_seed())
        if not errors or difference.p == 1:
            return difference.p
        error = delong.paired_error(self.influence - other.influence, self.least, _skill(self, other))
        return seeds.p_value(difference.value, [seeds.Error(error, self.least - 1), *errors])


def _skill(*estimates: Estimate) -> float:
    """Returns how much AUROC a rare kind may gain from being seen: the best one's lead over chance, or half a tie."""
    return max(max(each.auroc - 0.5, each.ties / 2) for each in estimates)


def mean_over_sets(parts: Sequence[Estimate]) -> Estimate:
    """Returns the unweighted mean of one detector's estimates on several sets."""
    return Estimate(
        pd.concat([part.values for part in parts]).groupby(level=["seed", "fold"]).mean(),
        np.mean([part.influence for part in parts], axis=0),
        np.mean([part.replicates for part in parts], axis=0),
        parts[0].id_groups,
        np.unique(np.concatenate([part.ood_groups for part in parts])),
        parts[0].n_id,
        sum(part.n_ood for part in parts),
        ood_worth=len(parts) * float(statistics.harmonic_mean([len(part.ood_groups) for part in parts])),
        pooled=parts[0].pooled,
        ties=float(np.mean([part.ties for part in parts])),
    )


def estimate(
    scores: pd.DataFrame,
    extra: Mapping[str, Metric] | None = None,
    thresholds: Thresholds | None = None,
    pool_folds: bool = True,
) -> dict[tuple[str, str], Estimate]:
    """Returns an estimate for each detector and set. A set's OOD rows are compared with the ID rows of `test`.

    Shifted sets count as part of `test`.

    `pool_folds` is for a cross-validation. Folds that are categories or classes each have their own RATES.
    """
    if scores.empty:
        return {}
    codes, groups = pd.factorize(scores["group"], sort=True)
    found: dict[tuple[str, str], Cells] = defaultdict(dict)
    for (detector, seed, fold), rows in scores.assign(group=codes).groupby(["detector", "seed", "fold"], sort=False):
        for name, comparison in _comparisons(rows):
            found[detector, name][seed, fold] = comparison

    def measure(comparison: Comparison, detector: str, seed: int, fold: int) -> dict[str, float]:
        return _values(*comparison, extra, (thresholds or {}).get((detector, seed, fold)))

    return summarise(found, measure, len(groups), pool_folds)


def summarise(
    found: Mapping[tuple[str, str], Cells],
    measure: Callable[[Comparison, str, int, int], dict[str, float]],
    group_count: int,
    pool_folds: bool = True,
) -> dict[tuple[str, str], Estimate]:
    """Turns each detector's cells on each set into an estimate. `measure` gives the metrics of one cell."""
    pooled = {key: _pooled_by_seed(cells) for key, cells in found.items() if pool_folds}
    resampled = {key: list((pooled.get(key) or cells).values()) for key, cells in found.items()}
    replicates = iter(bootstrap.replicates([each for some in resampled.values() for each in some], group_count))
    estimates = {}
    for (detector, name), cells in found.items():
        values = {cell: measure(comparison, detector, *cell) for cell, comparison in cells.items()}
        together = pooled.get((detector, name), {})
        if together:
            rates = {seed: _rates(comparison, group_count) for seed, comparison in together.items()}
            values = {(seed, fold): metrics | rates[seed] for (seed, fold), metrics in values.items()}
        one_seed = {fold: comparison for (_, fold), comparison in cells.items()}.values()
        id_groups = np.concatenate([comparison.inside.groups for comparison in one_seed])
        ood_groups = np.concatenate([comparison.outside.groups for comparison in one_seed])
        estimates[detector, name] = Estimate(
            values=pd.DataFrame(list(values.values()), pd.MultiIndex.from_tuples(cells, names=["seed", "fold"])),
            influence=mean_influence(cells, group_count),
            replicates=np.mean([next(replicates) for _ in resampled[detector, name]], axis=0),
            id_groups=np.unique(id_groups),
            ood_groups=np.unique(ood_groups),
            n_id=len(id_groups),
            n_ood=len(ood_groups),
            pooled=bool(together),
            ties=float(np.mean([delong.tied_share(*comparison) for comparison in cells.values()])),
        )
    return estimates


def _pooled_by_seed(cells: Cells) -> dict[int, Comparison]:
    """Returns each seed's folds as one comparison, or nothing if there is one fold.

    With five bad samples in a fold, "95% caught" means all five, so a mean of the folds' rates would be biased.
    """
    folds = defaultdict(list)
    for (seed, _), comparison in cells.items():
        folds[seed].append(comparison)
    if len(folds) == len(cells):
        return {}
    return {seed: bootstrap.pool(comparisons) for seed, comparisons in folds.items()}


def _rates(comparison: Comparison, group_count: int) -> dict[str, float]:
    rates = bootstrap.weighted_rates(*comparison, np.ones((1, group_count)))
    return dict(zip(bootstrap.RATES, rates[:, 0].tolist(), strict=True))


def mean_influence(cells: Cells, group_count: int) -> np.ndarray:
    """Returns each group's term of the error of the cells' mean AUROC."""
    return np.mean([delong.influence(*comparison, group_count) for comparison in cells.values()], axis=0)


def estimate_one(is_ood: Sequence[bool], score: Sequence[float]) -> Estimate:
    """Returns the estimate from one list of independent samples."""
    columns = {"detector": "", "seed": 0, "fold": 0, "set": ID_SET, "is_ood": is_ood, "score": score}
    return estimate(pd.DataFrame({**columns, "group": range(len(score))}))["", ID_SET]


def _comparisons(rows: pd.DataFrame) -> Iterator[tuple[str, Comparison]]:
    """Yields one fit's comparisons by name: each OOD set, and each kind of defect and each feature in it."""
    good = rows[~rows["is_ood"]]
    inside = _side(good[(good["set"] == ID_SET) | good["set"].str.startswith(SHIFTED)])
    for name, bad in rows[rows["is_ood"]].groupby("set", sort=False):
        yield name, Comparison(inside, _side(bad))
        if "defect" in bad:
            for defect, some in bad.groupby("defect"):
                yield f"{DEFECT}{defect}", Comparison(inside, _side(some))
        if "feature" in bad:
            for feature, some in bad.groupby("feature"):
                alike = good[good["feature"] == feature]
                if len(alike):
                    yield f"{FEATURE}{feature}", Comparison(_side(alike), _side(some))


def _side(rows: pd.DataFrame) -> Side:
    return Side.of(rows["score"].to_numpy(), rows["group"].to_numpy())


def _values(
    inside: Side, outside: Side, extra: Mapping[str, Metric] | None, threshold: float | None
) -> dict[str, float]:
    is_ood = np.repeat([False, True], [len(inside.scores), len(outside.scores)])
    values = compute_metrics(is_ood, np.concatenate([inside.scores, outside.scores]), extra)
    if threshold is not None:
        values["false_alarm_rate"] = float(np.mean(inside.scores > threshold))
        values["miss_rate"] = float(np.mean(outside.scores <= threshold))
        caught, alarms = (int(np.sum(side.scores > threshold)) for side in (outside, inside))
        values["accuracy"] = float(caught + len(inside.scores) - alarms) / len(is_ood)
        values["precision"] = float(caught / max(caught + alarms, 1))
        values["recall"] = 1 - values["miss_rate"]
        values["f1"] = float(2 * caught / (caught + alarms + len(outside.scores)))
    return values
