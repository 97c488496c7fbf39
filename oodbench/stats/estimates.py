"""Per-sample scores become one estimate for each detector and set."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oodbench.stats import bootstrap, delong
from oodbench.stats.delong import Side
from oodbench.stats.metrics import Metric, compute_metrics

ID_SET = "test"
DEFECT = "defect:"  # starts the name of a set that is one kind of defect
FEATURE = "feature:"  # likewise, for the good and bad rows of one feature
Thresholds = Mapping[tuple[str, int, int], float]  # by detector, seed and fold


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

    @property
    def auroc(self) -> float:
        return float(self.values["auroc"].mean())

    @property
    def least(self) -> int:
        return min(len(self.id_groups), len(self.ood_groups))

    def interval(self, metric: str) -> tuple[float, float]:
        """95%, over the choice of test samples. NaN for a metric that has none."""
        if metric == "auroc":
            return delong.interval(self.auroc, self.influence, self.least)
        if metric not in bootstrap.RATES:
            return np.nan, np.nan
        counted = self.id_groups if metric == "fpr95" else self.ood_groups
        replicates = self.replicates[bootstrap.RATES.index(metric)]
        return bootstrap.interval(self.values[metric].mean(), replicates, len(counted))

    def by_fold(self) -> np.ndarray:
        return self.values["auroc"].groupby(level="fold").mean().to_numpy()

    def minus(self, other: "Estimate") -> tuple[float, float, float, float]:
        """The paired difference in AUROC, its interval and its p-value."""
        difference = self.auroc - other.auroc
        return difference, *delong.paired(difference, self.influence - other.influence, self.least)


def mean_over_sets(parts: Sequence[Estimate]) -> Estimate:
    return Estimate(
        pd.concat([part.values for part in parts]).groupby(level=["seed", "fold"]).mean(),
        np.mean([part.influence for part in parts], axis=0),
        np.mean([part.replicates for part in parts], axis=0),
        parts[0].id_groups,
        np.unique(np.concatenate([part.ood_groups for part in parts])),
        parts[0].n_id,
        sum(part.n_ood for part in parts),
    )


def estimate(
    scores: pd.DataFrame, extra: Mapping[str, Metric] | None = None, thresholds: Thresholds | None = None
) -> dict[tuple[str, str], Estimate]:
    """By detector and set. Each set's OOD rows are compared with the ID rows of the set `test`."""
    if scores.empty:
        return {}
    codes, groups = pd.factorize(scores["group"], sort=True)
    comparisons: list[tuple[Side, Side]] = []
    members: dict[tuple[str, str], dict[tuple[int, int], int]] = defaultdict(dict)
    for (detector, seed, fold), cell in scores.assign(group=codes).groupby(["detector", "seed", "fold"], sort=False):
        inside = _side(cell[~cell["is_ood"] & (cell["set"] == ID_SET)])
        for name, rows in cell[cell["is_ood"]].groupby("set", sort=False):
            members[detector, name][seed, fold] = len(comparisons)
            comparisons.append((inside, _side(rows)))
            for defect, some in rows.groupby("defect") if "defect" in rows else ():
                members[detector, f"{DEFECT}{defect}"][seed, fold] = len(comparisons)
                comparisons.append((inside, _side(some)))
            for feature, some in rows.groupby("feature") if "feature" in rows else ():
                if len(good := cell[~cell["is_ood"] & (cell["feature"] == feature)]):
                    members[detector, f"{FEATURE}{feature}"][seed, fold] = len(comparisons)
                    comparisons.append((_side(good), _side(some)))
    replicates = bootstrap.replicates(comparisons, len(groups))
    estimates = {}
    for (detector, name), cells in members.items():
        pairs = {cell: comparisons[index] for cell, index in cells.items()}
        values = [_values(*pair, extra, (thresholds or {}).get((detector, *cell))) for cell, pair in pairs.items()]
        one_seed = list({fold: pair for (_, fold), pair in pairs.items()}.values())
        inside_groups, outside_groups = (np.concatenate([pair[side].groups for pair in one_seed]) for side in (0, 1))
        estimates[detector, name] = Estimate(
            pd.DataFrame(values, pd.MultiIndex.from_tuples(cells, names=["seed", "fold"])),
            np.sum([delong.influence(*pair, len(groups)) for pair in pairs.values()], axis=0) / len(pairs),
            replicates[list(cells.values())].mean(0),
            np.unique(inside_groups),
            np.unique(outside_groups),
            len(inside_groups),
            len(outside_groups),
        )
    return estimates


def estimate_one(is_ood: Sequence[bool], score: Sequence[float]) -> Estimate:
    """Of one list of independent samples."""
    columns = {"detector": "", "seed": 0, "fold": 0, "set": ID_SET, "is_ood": is_ood, "score": score}
    return estimate(pd.DataFrame({**columns, "group": range(len(score))}))["", ID_SET]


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
