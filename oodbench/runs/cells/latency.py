"""Decides which cells time a single sample, and for how long."""

import os
from collections.abc import Sequence
from typing import Any

import torch

from oodbench.data.folds.fold import Fold
from oodbench.data.samples import Samples
from oodbench.engine import latency
from oodbench.errors import describe
from oodbench.runs.cells.contents import FittedCell

SHARE_OF_A_CELL = 0.05  # of the time that a cell has taken, which it may spend on further calls
BUDGET = (0.05, 2.0)  # the least and the most seconds for those


def resizing_seconds(folds: Sequence[Fold]) -> float | None:
    """Returns the part of the latency that all rows share, or None if no latency is to be measured.

    It is taken before the cells run, since workers are not sent the original images.
    """
    if os.environ.get("OODBENCH_LATENCY") == "0" or not folds:
        return None
    return latency.resizing_seconds(_timed_samples(folds[0]))


def measure(one: FittedCell, fold: Fold, resizing: float | None) -> dict[str, Any]:
    """Returns what a scored cell adds to its `info`. The first fold stands for the others."""
    if resizing is None or one.cell.fold or one.cell.final_fold:
        return {}
    least, most = BUDGET
    budget = SHARE_OF_A_CELL * (one.info["fit_seconds"] + one.info["score_seconds"])
    try:
        scoring = latency.scoring_seconds(one.fitted, _timed_samples(fold), min(max(budget, least), most))
    except Exception as error:  # its scores are there, and stand
        return {"notes": [*one.info["notes"], f"it has no latency, since it fails on one sample: {describe(error)}"]}
    is_on_cpu = one.fitted.batch_builder.accelerator.device.type == "cpu"
    return {"latency_seconds": resizing + scoring, "latency_threads": torch.get_num_threads() if is_on_cpu else 0}


def _timed_samples(fold: Fold) -> Samples:
    return next((test.samples for test in fold.tests.values() if len(test.samples)), fold.train)
