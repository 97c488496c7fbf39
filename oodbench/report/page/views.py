"""Groups the page's samples into views: the samples that one threshold judges."""

from dataclasses import dataclass

import numpy as np

from oodbench.run_directory.records import RunRecord
from oodbench.stats import score_levels
from oodbench.stats.score_matrix import ScoreMatrix


@dataclass(frozen=True)
class FoldView:
    """Samples that share a threshold on the page: all folds of a cross-validation, or else one fold."""

    name: str
    folds: dict[int, slice]  # where each fold's samples are, by its number

    @property
    def span(self) -> slice:
        """Where all of its samples are."""
        slices = list(self.folds.values())
        return slice(slices[0].start, slices[-1].stop)

    @property
    def first_fold(self) -> int:
        return min(self.folds)

    @property
    def is_pooled(self) -> bool:
        """Whether it has several folds."""
        return len(self.folds) > 1

    def select(self, scores: np.ndarray, is_ood: np.ndarray) -> np.ndarray:
        """Returns its share of a detector's scores. Several folds have a fit each, so their scales are made alike."""
        if not self.is_pooled:
            return scores[self.span]
        folds = [score_levels.on_a_common_scale(scores[span], is_ood[span]) for span in self.folds.values()]
        return np.concatenate(folds)


def fold_views(record: RunRecord, matrix: ScoreMatrix) -> list[FoldView]:
    """Returns the views of a run, in the order of the matrix's samples."""
    folds = {}
    for positions in matrix.positions_by("fold"):
        number = int(matrix.samples["fold"][positions[0]])
        folds[number] = slice(int(positions[0]), int(positions[-1]) + 1)
    if record.protocol.cross_validates:
        return [FoldView("", folds)]
    return [FoldView(record.folds[number].name, {number: span}) for number, span in folds.items()]
