"""One Gaussian for all patches of all good images."""

from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench
from oodbench_anomaly.dino_base import DinoDetector


def whitening(covariance: Tensor, ridge: float) -> Tensor:
    """Returns the matrix after which Euclidean distances are Mahalanobis ones."""
    variances, axes = torch.linalg.eigh(oodbench.precise(covariance, move=True))
    variances = variances.clamp(min=0) + ridge * variances.mean().clamp(min=1e-12)
    return (axes / variances.sqrt()).float().contiguous().to(covariance.device)


@dataclass
class PatchGaussian(DinoDetector):
    """The mean of an image's largest Mahalanobis distances. It needs no memory bank, and no aligned parts."""

    layers: tuple[str, ...] = ("block6",)
    ridge: float = oodbench.scoring(0.001)  # added to the covariance, as a share of its mean eigenvalue
    top: float = oodbench.scoring(0.01)  # share of the patches that make the score

    citation = "Rippel et al., Modeling the Distribution of Normal Data in Pre-Trained Deep Features, ICPR 2021"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("ridge")
        self.require_share("top")

    def fit(self, data: oodbench.FitData) -> None:
        """Keeps running sums, so its memory does not grow with the images."""
        self.count = 0
        self._add(data.train)

    def extend_fit(self, data: oodbench.FitData) -> None:
        self._add(data.train)
        self.calibrate(data)

    def _add(self, images: oodbench.Split) -> None:
        for batch in images:
            rows = oodbench.precise(self.patches(batch).flatten(0, 2))
            if not self.count:
                self.sum = rows.new_zeros(rows.shape[1])
                self.products = rows.new_zeros(rows.shape[1], rows.shape[1])
            self.count += len(rows)
            self.sum += rows.sum(0)
            self.products += rows.T @ rows

    def calibrate(self, data: oodbench.FitData) -> None:
        mean = oodbench.precise(self.sum, move=True) / self.count
        covariance = oodbench.precise(self.products, move=True) / self.count - torch.outer(mean, mean)
        self.mean = mean.float().to(self.context.device)
        self.whitening = whitening(covariance, self.ridge).to(self.context.device)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        distances = ((self.patches(batch) - self.mean) @ self.whitening).norm(dim=-1)
        return oodbench.Scores(oodbench.image_scores(distances, self.top), distances)
