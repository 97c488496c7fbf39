"""The detector."""

from dataclasses import dataclass

import torch

import oodbench


@dataclass
class ExampleDetector(oodbench.Detector):
    """The distance to the nearest class mean."""

    order: float = 2.0  # fields are the protocol's params

    needs = {"features"}  # or logits, images, maps, head, model
    uses = {"labels"}  # shown on the leaderboard; also outliers, pretrained
    citation = "Mensink et al., Distance-Based Image Classification, TPAMI 2013"

    def fit(self, data: oodbench.FitData) -> None:
        features = data.train.features
        labels = data.train.labels
        self.means = torch.stack([features[labels == label].mean(0) for label in labels.unique()])

    def score(self, batch: oodbench.Batch) -> torch.Tensor:
        """One number for each sample; higher means more anomalous."""
        return (batch.features[:, None] - self.means).norm(self.order, dim=2).amin(1)
