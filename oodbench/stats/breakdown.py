"""AUROC, false alarms and misses for each value of a table's column, such as each camera or category."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from oodbench.set_names import ID_SET
from oodbench.stats.estimates import Thresholds, estimate
from oodbench.stats.thresholds.conformal import Rate

BY = "by:"  # starts the name of such a column in the scores, and of a set in the results, as in by:camera=left
_CELL = ["detector", "seed", "fold"]


def breakdown_rows(scores: pd.DataFrame, thresholds: Thresholds) -> pd.DataFrame:
    """Returns rows for results.csv. All the values of a column share their fold's threshold, as on a line."""
    records = []
    for column in (name for name in scores if name.startswith(BY)):
        for (detector, value), rows in scores.groupby(["detector", column]):
            one_seed = rows[rows["seed"] == rows["seed"].iloc[0]]
            about = {"detector": detector, "set": f"{column}={value}", "seeds": rows["seed"].nunique()}
            about |= {"n_id": int((~one_seed["is_ood"]).sum()), "n_ood": int(one_seed["is_ood"].sum())}
            records += [about | result for result in (*_auroc(rows), *_rates(rows, thresholds))]
    return pd.DataFrame(records)


def _auroc(rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yields the mean over the folds in which this value has both good and bad rows, if there are any."""
    comparable = rows[rows.groupby(_CELL)["is_ood"].transform("nunique") == 2]
    columns = [*_CELL, "is_ood", "score", "group"]
    for found in estimate(comparable[columns].assign(set=ID_SET), pool_folds=False).values():
        low, high = found.interval("auroc")
        yield {"metric": "auroc", "value": found.auroc, "ci_low": low, "ci_high": high}


def _rates(rows: pd.DataFrame, thresholds: Thresholds) -> Iterator[dict[str, Any]]:
    limits = np.array([thresholds.get(cell, np.nan) for cell in zip(*(rows[key] for key in _CELL), strict=True)])
    if np.isnan(limits).any():
        return
    is_wrong = (rows["score"] > limits) != rows["is_ood"]
    for metric, side in (("false_alarm_rate", ~rows["is_ood"]), ("miss_rate", rows["is_ood"])):
        if side.any():
            rate = Rate.of(is_wrong[side].to_numpy(), rows["group"][side].to_numpy())
            low, high = rate.interval()
            yield {"metric": metric, "value": rate.value, "ci_low": low, "ci_high": high}
