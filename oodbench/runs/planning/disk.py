"""Estimates the disk that the cells of a run will take, beside the decoded samples."""

from collections.abc import Sequence

from oodbench.contract.members import all_needs
from oodbench.data.folds.splits import ROLES
from oodbench.engine.batches.needs import needs_outputs
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.planning.plan import Cell, Plan

SCORE_BYTES = 30  # for one sample of one cell: in the cell's file, and in the compressed table


def bytes_needed(plan: Plan, cells: Sequence[Cell], backbones: Backbones) -> int:
    """Counts scores, and features and logits as if none were cached. The size of a fit is not known before it."""
    outputs, scores = {}, 0
    for cell in cells:
        fold = plan.fold_of(cell)
        tested = sum(len(test.samples) for test in fold.tests.values())
        scores += SCORE_BYTES * (tested + len(fold.holdout))
        if needs_outputs(all_needs(cell.row.detector)):
            samples = tested + sum(len(getattr(fold, role)) for role in ROLES)
            for member in FitCache(plan, backbones).members(cell):
                outputs[backbones.key(member, fold)] = 4 * backbones.widths[member.name] * samples
    return scores + sum(outputs.values())
