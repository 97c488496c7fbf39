"""Estimates the disk that the cells of a run will take, beside the decoded samples."""

from collections.abc import Mapping, Sequence

from oodbench.contract.members import all_needs
from oodbench.data.folds.fold import ROLES
from oodbench.engine.batches.needs import needs_outputs
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.planning.plan import Cell, Plan

SCORE_BYTES = 30  # for one sample of one cell: in the cell's file, and in the compressed table
OUTPUT_BYTES = 4  # for one feature or logit, which is a float32


def bytes_needed(plan: Plan, cells: Sequence[Cell], backbones: Backbones, widths: Mapping[str, int]) -> int:
    """Counts scores, and features and logits as if none were cached. The size of a fit is not known before it.

    `widths` has, by the name of each backbone, how many features and logits it gives for a sample.
    """
    scores = 0
    outputs = {}  # by the key of a replica, which many cells may share
    for cell in cells:
        fold = plan.fold_of(cell)
        tested = sum(len(test.samples) for test in fold.tests.values())
        scores += SCORE_BYTES * (tested + len(fold.holdout))
        if needs_outputs(all_needs(cell.row.detector)):
            samples = tested + sum(len(getattr(fold, role)) for role in ROLES)
            for replica in backbones.replicas(cell.row.backbones, cell.row.detector, cell.seed):
                outputs[backbones.key(replica, fold)] = OUTPUT_BYTES * widths[replica.name] * samples
    return scores + sum(outputs.values())
