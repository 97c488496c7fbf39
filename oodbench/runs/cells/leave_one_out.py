"""Scores of good parts from fits that have not seen them, to set a threshold where none can be held out."""

import copy
import dataclasses
import shutil
import uuid

import numpy as np

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.detector import Detector
from oodbench.data.folds.calibration_scores import heat_levels
from oodbench.data.folds.fold import Fold, has_variants_or_order, in_blocks
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.engine.inference import Scored

LEFT_OUT = "left_out"  # the name of these scores, as an array of a cell and as a set in calibration.parquet


def left_out(prototype: Detector, like: Fitted, fold: Fold, most_fits: int) -> list[tuple[np.ndarray, Scored]]:
    """Returns the positions in `fold.train` that each fit left out, with their scores. One part alone gives none.

    The fits use the backbones and seed of `like`. All the images of a part are left out together. If there are more
    parts than `most_fits`, each fit leaves out several: consecutive ones if they have an order, and its share of each
    variant.
    """
    parts, part_of_sample = np.unique(fold.train.groups, return_inverse=True)
    if len(parts) < 2:
        return []
    fits = min(len(parts), most_fits)
    fit_of_sample = in_blocks(fold.train, fits, seed=0) if has_variants_or_order(fold.train) else part_of_sample % fits
    results = []
    with progress.task("leaving one out", fits) as advance:
        for number in range(fits):
            is_out = fit_of_sample == number
            with progress.hidden():
                fitted = _fit(prototype, like, dataclasses.replace(fold, train=fold.train[~is_out]))
                results.append((np.flatnonzero(is_out), fitted.score(fold.train[is_out])))
            advance(1)
    return results


def _fit(prototype: Detector, like: Fitted, fold: Fold) -> Fitted:
    """Returns a fitted and calibrated copy of the detector. Nothing of it is cached."""
    builder = like.batch_builder
    task = FitTask(fold, entries.checkpoints(uuid.uuid4().hex), "leaving one out")
    blank = Fitted.set_up(copy.deepcopy(prototype), builder.extractors, like.problem, builder.seed, builder.accelerator)
    fitted = blank.fit(task)
    shutil.rmtree(task.checkpoints, ignore_errors=True)
    return fitted.variant(prototype, task)


def in_order(results: list[tuple[np.ndarray, Scored]]) -> np.ndarray:
    """Returns the scores of `left_out` in the order of `fold.train`."""
    if not results:
        return np.empty(0)
    positions = np.concatenate([positions for positions, _ in results])
    return np.concatenate([scored.scores for _, scored in results])[np.argsort(positions)]


def heat_of(results: list[tuple[np.ndarray, Scored]]) -> np.ndarray:
    """Returns the `heat_levels` of all the samples that `left_out` has scored, in no particular order."""
    return heat_levels([maps for _, scored in results for maps in scored.maps])
