"""Detectors that estimate how densely the training samples lie around a sample."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn import neighbors, svm
from torch import Tensor

import oodbench
from oodbench import precise
from oodbench_sklearn.training import training_features

USUAL_NEIGHBOURS = 20  # scikit-learn's default
_LEAST_DISTANCE = 1e-10  # which scikit-learn adds, so that a density is finite
_BLOCK = 4096  # kept samples that are held in float64 at a time


@dataclass
class _FromDistances(oodbench.Detector):
    needs = {"features"}

    def keep(self, points: np.ndarray) -> None:
        """Stores the training features to which `squared_distances` measures."""
        self.points = self.on_device(points)
        self.centre = self.points.mean(0)  # matrix products lose less near the origin

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self.context.device)

    def squared_distances(self, features: Tensor) -> Tensor:
        """Returns them from each sample to each kept one."""
        centre = precise(self.centre)
        queries = precise(features) - centre
        blocks = []
        for block in self.points.split(_BLOCK):
            points = precise(block) - centre
            blocks.append(torch.addmm(points.square().sum(1), queries, points.T, alpha=-2))
        return (torch.cat(blocks, dim=1) + queries.square().sum(1, keepdim=True)).clamp(min=0)


@dataclass
class LocalOutlierFactor(_FromDistances):
    """The mean density at a sample's nearest training samples, over the density at the sample itself.

    That is minus `score_samples` of scikit-learn's, with `novelty=True`.
    """

    n_neighbors: int | None = None  # by default 20, or half of the training samples if that is fewer
    samples: int = 20_000  # fitting takes time in their square

    citation = "Breunig et al., LOF: Identifying Density-Based Local Outliers, SIGMOD 2000"

    def __post_init__(self) -> None:
        self.require_positive("n_neighbors", "samples")

    def fit(self, data: oodbench.FitData) -> None:
        points = training_features(data, self.samples)
        distinct, copies = np.unique(points, axis=0, return_counts=True)
        if len(distinct) < 2:
            raise oodbench.Skip("it needs at least two training samples whose features differ")
        if copies.max() > self._neighbours_among(len(points)):  # the density there would be infinite
            data.note(f"copies of a training sample count once, since one has {copies.max():,}.")
            points = distinct
        self.k = self._neighbours_among(len(points))
        if self.k >= len(points):
            raise ValueError(f"n_neighbors is {self.k}, and must be below the {len(points):,} training samples")
        if self.n_neighbors is None and self.k < USUAL_NEIGHBOURS:
            data.note(f"n_neighbors is {self.k}, to suit {len(points):,} training samples.")

        self.keep(points)
        centred = points.astype(np.float64) - points.mean(0)
        distances, indices = neighbors.NearestNeighbors(n_neighbors=self.k).fit(centred).kneighbors()
        radii = distances[:, -1]
        self.radii = self.on_device(radii)
        self.densities = self.on_device(1 / (np.maximum(distances, radii[indices]).mean(1) + _LEAST_DISTANCE))

    def _neighbours_among(self, count: int) -> int:
        return self.n_neighbors or min(USUAL_NEIGHBOURS, count // 2)

    def score(self, batch: oodbench.Batch) -> Tensor:
        squares, indices = self.squared_distances(batch.features).topk(self.k, largest=False)
        reach = torch.maximum(squares.sqrt(), precise(self.radii[indices]))
        return precise(self.densities[indices]).mean(1) * (reach.mean(1) + _LEAST_DISTANCE)


@dataclass
class OneClassSvm(_FromDistances):
    """−Σ αᵢ · exp(−γ · ‖x − xᵢ‖²) over the support vectors xᵢ: minus scikit-learn's `score_samples`."""

    nu: float = 0.5  # the share of the training samples that may lie outside the boundary
    gamma: float | None = None  # by default 1 / (the number of features × their variance)
    samples: int = 10_000  # fitting takes time in their square, or more

    citation = "Schölkopf et al., Estimating the Support of a High-Dimensional Distribution, Neural Computation 2001"

    def __post_init__(self) -> None:
        self.require_positive("gamma", "samples")
        if not 0 < self.nu < 1:
            raise ValueError(f"nu is a fraction between 0 and 1, not {self.nu}")

    def fit(self, data: oodbench.FitData) -> None:
        points = training_features(data, self.samples).astype(np.float64)
        if not np.ptp(points, axis=0).any():
            raise oodbench.Skip("it needs at least two training samples whose features differ")
        self.chosen_gamma = self.gamma or float(1 / (points.shape[1] * points.var()))
        machine = svm.OneClassSVM(nu=self.nu, gamma=self.chosen_gamma).fit(points)
        self.keep(machine.support_vectors_)
        self.weights = self.on_device(machine.dual_coef_[0])

    def score(self, batch: oodbench.Batch) -> Tensor:
        kernel = (-self.chosen_gamma * self.squared_distances(batch.features)).exp()
        return -(kernel * precise(self.weights)).sum(1)
