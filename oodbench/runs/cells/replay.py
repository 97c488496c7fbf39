"""Restores a finished cell's detector from the cache, to check with `engine/reproduce.py` that it gives its scores.

For that the cache keeps a replay file beside each fit, with what the cell's calibration added to the fit.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oodbench.cache import entries
from oodbench.engine import state
from oodbench.engine.fitted import Fitted
from oodbench.engine.reproduce import reproduces
from oodbench.runs.cells.chunks import scored_sets
from oodbench.runs.cells.fit_cache import FitCache, stored_key
from oodbench.runs.planning.plan import Cell


def file_of(cell: Cell) -> Path:
    """Returns the cell's replay file. Cells that differ only in their test sets share one."""
    return entries.entry("fits", cell.keys.variant).with_suffix(".replay")


def record(cell: Cell, fitted: Fitted) -> None:
    """Writes the replay file. Raises `Unstorable` for a detector that cannot be stored."""
    tensors, values = fitted.capture()
    calibrated = {name: tensor for name, tensor in tensors.items() if name.partition("/")[0] in fitted.calibrated}
    about = {
        "values": values,
        "fit": fitted.key,
        "candidate": fitted.candidate,
        "all_fits": [stored_key(key, fitted.batch_builder.extractors) for key in cell.keys.fits],
    }
    state.write_tensors(file_of(cell), calibrated, about)


def still_holds(cell: Cell, fit_cache: FitCache, scores: Mapping[str, np.ndarray]) -> bool:
    """Returns whether the cached fit gives the cell's stored `scores`, which are by set. Trains nothing."""
    saved = state.read_tensors(file_of(cell))
    if saved is None:
        return False
    calibrated, about = saved
    fitted = fit_cache.stored(cell, about["candidate"])
    if fitted is None or fitted.key != about["fit"]:  # it is gone, or a backbone answers differently
        return False
    fitted.restore(calibrated, about["values"])
    return reproduces(fitted, scored_sets(fit_cache.plan.fold_of(cell)), scores)


def discard(cell: Cell) -> None:
    """Deletes the fits of a cell that no longer holds, since they may be what has changed."""
    saved = state.read_tensors(file_of(cell))
    if saved:
        _, about = saved
        for key in about["all_fits"]:
            entries.entry("fits", key).unlink(missing_ok=True)
    file_of(cell).unlink(missing_ok=True)
