"""Held-out samples together with their scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oodbench.data.samples import Samples
from oodbench.stats.thresholds.rules import PartScores


@dataclass(frozen=True)
class CalibrationScores(PartScores):
    """The scores of held-out samples, with the samples themselves."""

    sets: Sequence[Samples] = ()  # that the first scores belong to; any further ones come from leaving one out

    @classmethod
    def of(cls, samples: Samples, scores: np.ndarray) -> "CalibrationScores":
        """Returns the scores of one set."""
        return cls(scores, samples.groups, [samples], columns=samples.columns)


def median_and_peak(maps: np.ndarray) -> np.ndarray:
    """Returns the median and the maximum of each of N×H×W heat maps, as N×2."""
    return np.quantile(maps, [0.5, 1], axis=(1, 2)).T


def heat_levels(batches: Sequence[np.ndarray]) -> np.ndarray:
    """Returns `median_and_peak` for all the heat maps of some batches. It has no rows if there are none."""
    return np.concatenate([np.empty((0, 2)), *map(median_and_peak, batches)])
