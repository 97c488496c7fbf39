"""The scores that a run has stored for the fit that is exported, so that no sample passes through it twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oodbench.data.folds.fold import Fold
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted
from oodbench.engine.reproduce import reproduces
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells.chunks import scored_sets
from oodbench.runs.cells.contents import HEAT_LEVELS, scores_in
from oodbench.runs.cells.leave_one_out import LEFT_OUT


class ScoresAndHeat(NamedTuple):
    """The scores of some samples, with the result of `heat_levels` for them."""

    scores: np.ndarray
    heat: np.ndarray


@dataclass(frozen=True)
class StoredScores:
    """What a finished cell holds of the sets that may set a threshold. By default, nothing."""

    sets: Sequence[tuple[Samples, ScoresAndHeat]] = ()
    left_out: ScoresAndHeat | None = None  # of the fold's training samples

    @classmethod
    def read(cls, store: RunStore, cell_keys: Sequence[str], fold: Fold, fitted: Fitted) -> Self:
        """Reads the first of these cells that the run has, and keeps it if the fit gives some of its scores again."""
        cell = next(filter(None, map(store.read_cell, cell_keys)), None)
        if cell is None:
            return cls()
        arrays, _ = cell
        scores = scores_in(arrays)
        kept = {name: own for name, own in scored_sets(fold).items() if f"{HEAT_LEVELS}/{name}" in arrays and len(own)}
        if kept and not reproduces(fitted, kept, {name: scores[name] for name in kept}):
            return cls()
        sets = [(own, ScoresAndHeat(scores[name], arrays[f"{HEAT_LEVELS}/{name}"])) for name, own in kept.items()]
        left_out_heat = arrays.get(f"{HEAT_LEVELS}/{LEFT_OUT}")
        return cls(sets, None if left_out_heat is None else ScoresAndHeat(arrays[LEFT_OUT], left_out_heat))

    def of(self, samples: Samples) -> ScoresAndHeat | None:
        """Returns those of the samples, if one of the stored sets has them all."""
        for stored, (scores, heat) in self.sets:
            if stored.store is samples.store and np.isin(samples.positions, stored.positions).all():
                order = stored.positions.argsort()
                rows = order[np.searchsorted(stored.positions, samples.positions, sorter=order)]
                return ScoresAndHeat(scores[rows], heat[rows] if len(heat) else heat)
        return None
