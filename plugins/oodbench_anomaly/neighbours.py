"""The nearest good patch, in the metric of the good patches' own Gaussian."""

from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench
from oodbench_anomaly.coreset import projected_coreset
from oodbench_anomaly.dino_base import DinoDetector
from oodbench_anomaly.extension import uncovered_patches
from oodbench_anomaly.gaussian import whitening
from oodbench_anomaly.search import nearest


@dataclass
class PatchNeighbours(DinoDetector):
    """The mean of an image's largest Mahalanobis distances to a bank of good patches.

    The bank knows rare good patches, which one Gaussian does not. The metric discounts the directions in which good
    patches vary anyway, which the cosine distance does not.
    """

    layers: tuple[str, ...] = ("block9",)
    bank: int = 6000  # patches kept, as a coreset if there are more
    ridge: float = 0.1  # added to the covariance, as a share of its mean eigenvalue
    memory_gb: float = 1.0  # for the training patches; above it, a share of the images is used and the row says so
    top: float = oodbench.scoring(0.01)  # share of the patches that make the score

    citation = "oodbench, after PatchCore (Roth et al. 2022) and AnomalyDINO (Damm et al. 2025)"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("bank", "ridge", "memory_gb")
        self.require_share("top")

    def fit(self, data: oodbench.FitData) -> None:
        patches = oodbench.collect_patches(data, self.patches, self.memory_gb).flatten(0, 2)
        self.mean = patches.mean(0)
        patches -= self.mean
        self.whitening = whitening(patches.T @ patches / len(patches), self.ridge)
        patches = patches @ self.whitening
        self.references = projected_coreset(patches, self.bank, 128) if len(patches) > self.bank else patches

    def extend_fit(self, data: oodbench.FitData) -> None:
        """The metric stays as it is. The bank stays whole, and gains at most `bank` of the new patches."""
        patches = oodbench.collect_patches(data, self.patches, self.memory_gb).flatten(0, 2)
        patches = (patches - self.mean) @ self.whitening
        self.references = torch.cat([self.references, uncovered_patches(patches, self.references, self.bank)])

    def extension_only_lowers_scores(self) -> bool:
        return type(self).score is PatchNeighbours.score  # a subclass with a score of its own must answer for it

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        def search() -> Tensor:
            patches = (self.patches(batch) - self.mean) @ self.whitening
            return nearest(patches.flatten(0, 2), self.references).sqrt().view(patches.shape[:3])

        distances = batch.shared("distances", search)
        return oodbench.Scores(oodbench.image_scores(distances, self.top), distances)
