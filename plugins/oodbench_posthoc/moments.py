"""Means and covariances of features, gathered a batch at a time so that the features are never all in memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench
from oodbench import precise


@dataclass(frozen=True)
class Moments:
    """In float64 on the CPU. A class without samples has no row."""

    counts: Tensor  # of each class
    means: Tensor  # classes×D
    within: Tensor  # D×D: the covariance of the features about their class means

    @property
    def mean(self) -> Tensor:
        return self.counts @ self.means / self.counts.sum()

    def pooled(self) -> "Moments":
        """Returns the moments of all classes as one."""
        return Moments(self.counts.sum()[None], self.mean[None], self.about(self.mean))

    def about(self, origin: Tensor) -> Tensor:
        """Returns the mean of (z − origin)(z − origin)ᵀ."""
        offsets = self.means - origin
        return self.within + (offsets.T * self.counts) @ offsets / self.counts.sum()


def moments_of(batches: Iterable[tuple[Tensor, Tensor | None]], classes: int = 1) -> Moments:
    """Each batch is N×D features with their labels, or with None for one class.

    Sums are taken about the first sample of each class, since sums about zero would cancel when the mean is removed.
    """
    for number, (features, given) in enumerate(batches):
        values = precise(features, move=True)
        labels = torch.zeros(len(values), dtype=torch.long) if given is None else given
        labels = labels.to(values.device)
        if number == 0:
            counts = values.new_zeros(classes)
            products = values.new_zeros(values.shape[1], values.shape[1])
            anchors, sums = values.new_zeros(2, classes, values.shape[1])
        for label in labels[counts[labels] == 0].unique().tolist():
            anchors[label] = values[labels == label][0]
        values = values - anchors[labels]
        counts += labels.bincount(minlength=classes)
        sums.index_add_(0, labels, values)
        products.addmm_(values.T, values)
    present = counts > 0
    counts = counts[present]
    sums = sums[present]
    anchors = anchors[present]
    offsets = sums / counts[:, None]
    within = (products - sums.T @ offsets) / counts.sum()
    return Moments(counts.cpu(), (anchors + offsets).cpu(), within.cpu())


def mean_feature(split: oodbench.Split) -> Tensor:
    total = sum(precise(batch.features, move=True).sum(0) for batch in split)
    return torch.as_tensor(total / len(split)).float()
