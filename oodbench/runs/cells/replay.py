"""Scores a few of a finished cell's samples again, to see whether its detector still behaves as it did.

For that the cache keeps, beside each fit, what the cell's calibration added to it.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oodbench.cache import entries
from oodbench.data.samples import Samples
from oodbench.engine import state
from oodbench.engine.fitted import Fitted
from oodbench.engine.tolerance import agrees, probed_rows
from oodbench.runs.cells.fit_cache import FitCache, stored_key
from oodbench.runs.planning.plan import Cell

Scores = Mapping[str, np.ndarray]  # by set


def file_of(cell: Cell) -> Path:
    return entries.entry("fits", cell.variant_key or cell.key).with_suffix(".replay")


def record(cell: Cell, fitted: Fitted) -> None:
    """Raises `Unstorable` for a detector that cannot be stored: its cells are then reused by their key alone."""
    tensors, values = fitted.capture()
    tensors = {name: tensor for name, tensor in tensors.items() if name.partition("/")[0] in fitted.calibrated}
    about: dict[str, object] = {"fit": fitted.key, "candidate": fitted.candidate}
    about["all_fits"] = [stored_key(key, fitted.batch_builder.extractors) for key in cell.fit_keys]
    state.write_tensors(file_of(cell), tensors, {"values": values, **about})


def reproduces(fitted: Fitted, sets: Mapping[str, Samples], scores: Scores) -> bool:
    """Returns whether a few samples of each set get these scores again."""
    scored = [fitted.score(sets[name][probed_rows(len(sets[name]))], name) for name in sorted(sets)]
    if any(one.error for one in scored):
        return False
    return _agree(np.concatenate([one.scores for one in scored]), _sampled(scores), fitted)


def still_holds(cell: Cell, fit_cache: FitCache, sets: Mapping[str, Samples], scores: Scores) -> bool:
    """Returns whether the cached fit gives the scores that the run directory has for the cell. Trains nothing."""
    saved = state.read_tensors(file_of(cell))
    if saved is None or not fit_cache.backbones_are_trained(cell):
        return False
    tensors, about = saved
    fitted = fit_cache.stored(cell, about["candidate"])
    if fitted is None or fitted.key != about["fit"]:  # it is gone, or a backbone answers differently
        return False
    fitted.restore(tensors, about["values"])
    return reproduces(fitted, sets, scores)


def _agree(now: np.ndarray, then: np.ndarray, fitted: Fitted) -> bool:
    return agrees(now, then, np.median(np.abs(then - np.median(then))), fitted.batch_builder.accelerator.precision)


def discard(cell: Cell) -> None:
    """Deletes the fits of a cell that no longer holds, since they may be what has changed."""
    if saved := state.read_tensors(file_of(cell)):
        for key in saved[1]["all_fits"]:
            entries.entry("fits", key).unlink(missing_ok=True)
    file_of(cell).unlink(missing_ok=True)


def _sampled(scores: Scores) -> np.ndarray:
    return np.concatenate([scores[name][probed_rows(len(scores[name]))] for name in sorted(scores)])
