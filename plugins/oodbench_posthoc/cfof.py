"""The concentration-free outlier factor, which OpenOOD calls CFOOD."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import oodbench

# Its scores are ranks, and with fewer samples nearly all of them tie.
_LEAST_SAMPLES = 25
_LEAST_PER_CLASS = 5


@dataclass
class Cfood(oodbench.Detector):
    """How large the training samples' neighbourhoods must be until the share `reach` of them holds this sample."""

    reach: float = oodbench.scoring(0.01)
    samples: int = 3000  # of the training samples; memory grows with the square

    needs = {"features"}
    citation = "Angiulli, CFOF: A Concentration Free Measure for Anomaly Detection, TKDD 2020"

    def __post_init__(self) -> None:
        self.require_positive("samples")
        if not 0 < self.reach <= 1:
            raise ValueError(f"reach is a fraction above 0 and at most 1, not {self.reach}")

    def fit(self, data: oodbench.FitData) -> None:
        least = max(_LEAST_SAMPLES, _LEAST_PER_CLASS * len(self.context.classes))
        if len(data.train) < least:
            raise oodbench.Skip(f"its ranks need {least:,} training samples, and there are {len(data.train):,}")
        self.bank = functional.normalize(data.train.sample(self.samples).features)

    @functools.cached_property
    def neighbourhoods(self) -> Tensor:
        """Each training sample's distances to all of them, in rising order."""
        return self._distances(self.bank).sort(1).values

    def score(self, batch: oodbench.Batch) -> Tensor:
        ranks = torch.searchsorted(self.neighbourhoods, self._distances(functional.normalize(batch.features)))
        return ranks.kthvalue(math.ceil(self.reach * len(self.bank)), dim=0).values / len(self.bank)

    def _distances(self, features: Tensor) -> Tensor:
        return torch.cdist(oodbench.precise(self.bank, move=True), oodbench.precise(features, move=True))
