"""Scores of good parts from fits that have not seen them, to set a threshold where none can be held out."""

import copy
import dataclasses
import shutil
import uuid

import numpy as np

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.detector import Detector
from oodbench.data.folds.splits import Fold
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.engine.inference import Scored

MOST_FITS = 20  # with more parts than this, each fit leaves out several


def left_out(prototype: Detector, like: Fitted, fold: Fold) -> list[tuple[np.ndarray, Scored]]:
    """Returns the positions in `fold.train` that each fit left out, with their scores. One part alone gives none.

    The fits use the backbones and seed of `like`. All the images of a part are left out together.
    """
    parts, membership = np.unique(fold.train.groups, return_inverse=True)
    if len(parts) < 2:
        return []
    batch_builder, count, results = like.batch_builder, min(len(parts), MOST_FITS), []
    with progress.task("leaving one out", count) as advance:
        for number in range(count):
            is_out = membership % count == number
            others = dataclasses.replace(fold, train=fold.train[~is_out])
            task = FitTask(others, entries.checkpoints(uuid.uuid4().hex), "leaving one out")
            blank = Fitted.set_up(
                copy.deepcopy(prototype),
                batch_builder.extractors,
                like.problem,
                batch_builder.seed,
                batch_builder.accelerator,
            )
            with progress.hidden():
                fitted = blank.fit(task)
                shutil.rmtree(task.checkpoints, ignore_errors=True)
                results.append((np.flatnonzero(is_out), fitted.variant(prototype, task).score(fold.train[is_out])))
            advance(1)
    return results


def in_order(results: list[tuple[np.ndarray, Scored]]) -> np.ndarray:
    """Returns the scores of `left_out` in the order of `fold.train`."""
    if not results:
        return np.empty(0)
    positions = np.concatenate([positions for positions, _ in results])
    return np.concatenate([scored.scores for _, scored in results])[np.argsort(positions)]
