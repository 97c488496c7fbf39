"""A baseline that does not look at the image."""

from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench


@dataclass
class FeatureType(oodbench.Detector):
    """The share of bad rows among the training rows of the same feature. A method must beat this to be of any use."""

    needs = {"meta"}
    uses = {"outliers"}
    citation = "oodbench"

    def setup(self) -> None:
        if not self.context.features:
            raise oodbench.Skip("the data has no `feature` column")

    def fit(self, data: oodbench.FitData) -> None:
        good, bad = (
            torch.bincount(split.map(lambda batch: batch.meta.feature), minlength=len(self.context.features))
            for split in (data.train, data.outliers)
        )
        self.shares = (bad + 0.5) / (good + bad + 1)

    def score(self, batch: oodbench.Batch) -> Tensor:
        return self.shares[batch.meta.feature]
