"""Reads the cells of a row back from the run directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodbench.data.folds.fold import Fold
from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.final.threshold_samples import Exposure
from oodbench.runs.planning.plan import Cell


@dataclass(frozen=True)
class FinishedCell:
    """A cell with its fold and the content of its file."""

    cell: Cell
    fold: Fold
    arrays: Mapping[str, np.ndarray]
    info: Mapping[str, Any]
    exposure: Exposure


def read_cells(runner: CellRunner, cells: Sequence[Cell]) -> list[FinishedCell]:
    """Returns those of the cells whose files are there."""
    finished = []
    for cell in cells:
        stored = runner.store.read_cell(cell.key)
        if stored:
            arrays, info = stored
            fold = runner.plan.fold_of(cell)
            finished.append(FinishedCell(cell, fold, arrays, info, runner.exposure(cell, info)))
    return finished


def of_first_seed(finished: Sequence[FinishedCell]) -> list[FinishedCell]:
    """Returns the cells of a row's first seed, which is the one that is pictured and exported."""
    return [one for one in finished if one.cell.seed == finished[0].cell.seed]
