"""Adds to a run's scores the tested rows whose feature the locator did not find."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from oodbench.data.folds.splits import Fold, TestSet
from oodbench.set_names import ID_SET
from oodbench.stats.breakdown import BY

MISSED = "missed"  # the column that marks those rows
MARGIN = 0.05  # by which they lie above a detector's highest score, as a share of the range of its scores


def with_missed_rows(scores: pd.DataFrame, calibration: pd.DataFrame, folds: Sequence[Fold]) -> pd.DataFrame:
    """Returns the scores, followed by the missed rows of each detector, seed and fold.

    A line rejects such a row whatever its threshold, so it gets a score above all of the detector's others.
    """
    if scores.empty or all(fold.missed is None for fold in folds):
        return scores
    tables = [scores.assign(**{MISSED: False})]
    for detector, own in scores.groupby("detector", sort=False):
        held_out = calibration[calibration["detector"] == detector]
        known = np.concatenate([own["score"], held_out["score"]])
        above_all = known.max() + MARGIN * (np.ptp(known) or max(abs(known.max()), 1))
        for seed, fold in own[["seed", "fold"]].drop_duplicates().itertuples(index=False):
            if (missed := folds[fold].missed) is not None:
                tables.append(_table(missed).assign(detector=detector, seed=seed, fold=fold, score=above_all))
    return pd.concat(tables, ignore_index=True)


def _table(missed: TestSet) -> pd.DataFrame:
    samples = missed.samples
    table = pd.DataFrame({"set": ID_SET, "sample": samples.ids, "is_ood": missed.is_ood, "group": samples.groups})
    table[MISSED] = True
    if missed.defects is not None:
        table["defect"] = missed.defects
    if missed.by is not None:
        for column in missed.by.dtype.names or ():
            table[f"{BY}{column}"] = missed.by[column]
    if samples.details and samples.details.features:
        table["feature"] = np.array(samples.details.features)[samples.details.feature]
    return table
