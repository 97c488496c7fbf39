"""Chooses the folds and the holdout, so that every row of a run gets a threshold in every fold."""

from collections.abc import Iterable

import numpy as np

from oodbench.data.folds import crossvalidation
from oodbench.data.folds.splits import is_held_out
from oodbench.data.parts.samples import Parts
from oodbench.protocol.schema import Data
from oodbench.runs.final.threshold_samples import FEWEST_TO_STOP_ON
from oodbench.stats.thresholds.conformal import least_samples

FOLDS = 5
HOLDOUTS = [percent / 100 for percent in range(15, 51)]  # the first that holds enough good parts is used


def choose(parts: Parts, false_alarm: float) -> Data:
    """Returns the smallest holdout that has enough good parts in every fold, or else leave-one-out."""
    groups = parts.whole.groups
    good = len(np.unique(groups[~parts.labels.is_bad]))
    bad = len(np.unique(groups[parts.labels.is_bad]))
    folds = max(2, min(FOLDS, good // 2, bad // 2 if bad >= 2 else FOLDS))
    data = Data(table=parts.spec, folds=folds, holdout=0, keep_folds=True)
    training_sides = [division.kept for division in crossvalidation.divide(parts, data)]
    for share in HOLDOUTS:
        holdouts = [rows[is_held_out(parts.whole[rows], share, data.seed)] for rows in training_sides]
        if good_parts(parts, holdouts) >= least_samples(false_alarm) + FEWEST_TO_STOP_ON:
            return data.model_copy(update={"holdout": share})
    return data.model_copy(update={"leave_one_out": True})


def good_parts(parts: Parts, sides: Iterable[np.ndarray]) -> int:
    """Returns the number of parts with a good row, in that of these sets of rows which has fewest."""
    is_bad = parts.labels.is_bad
    return min(len(np.unique(parts.whole.groups[rows[~is_bad[rows]]])) for rows in sides)
