"""Deviations of the Gram matrices of feature maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench

_TINY = 1e-6
_LEAST_PER_CLASS = 8  # on average over the predicted classes; nearly every sample leaves the range of fewer
_LEAST_FOR_RANGE = 5  # a class that is predicted for fewer samples gets the range of all classes


@dataclass
class Gram(oodbench.Detector):
    """How far the row sums of each layer's Gram matrices leave the range seen for the predicted class.

    Each layer's deviation is divided by its mean on the holdout. Only the ranges are kept, never the maps.
    """

    orders: int = 10
    layers: tuple[str, ...] = ()  # by default, the backbone's main stages

    needs = {"maps", "logits"}
    backbone_parameters = {"layers"}
    citation = "Sastry and Oore, Detecting Out-of-Distribution Examples with Gram Matrices, ICML 2020"

    def __post_init__(self) -> None:
        self.require_positive("orders")

    def map_layers(self) -> Sequence[str]:
        return self.layers or self.context.layers

    def fit(self, data: oodbench.FitData) -> None:
        if not self.map_layers():
            raise oodbench.Skip("the backbone has no stages of its own; name some `layers`")
        if not len(data.holdout):
            raise oodbench.Skip("it weighs its layers on the holdout, and data.holdout is 0")
        counts = torch.zeros(self.context.logit_count, dtype=torch.long)
        for number, batch in enumerate(data.train):
            layers = self._statistics(batch)
            values = torch.cat(layers, dim=1)
            if number == 0:
                self.sizes = [layer.shape[1] for layer in layers]
                self.low = values.new_full((self.context.logit_count, values.shape[1]), torch.inf)
                self.high = -self.low
            classes = batch.logits.argmax(1)[:, None].expand_as(values)
            counts += batch.logits.argmax(1).cpu().bincount(minlength=len(counts))
            self.low.scatter_reduce_(0, classes, values, "amin")
            self.high.scatter_reduce_(0, classes, values, "amax")
        least = _LEAST_PER_CLASS * int(counts.count_nonzero())
        if len(data.train) < least:
            raise oodbench.Skip(f"its ranges need {least:,} training samples, and there are {len(data.train):,}")
        has_range = (counts >= _LEAST_FOR_RANGE)[:, None].to(self.low.device)
        self.low = self.low.where(has_range, self.low.amin(0))
        self.high = self.high.where(has_range, self.high.amax(0))
        expected = data.holdout.map(self._deviations).mean(0)
        self.expected = expected.where(expected > 0, 1)

    def score(self, batch: oodbench.Batch) -> Tensor:
        return (self._deviations(batch) / self.expected).sum(1)

    def _deviations(self, batch: oodbench.Batch) -> Tensor:
        values = torch.cat(self._statistics(batch), dim=1)
        classes = batch.logits.argmax(1)
        low = self.low[classes]
        high = self.high[classes]
        outside = (low - values).relu() / (low.abs() + _TINY) + (values - high).relu() / (high.abs() + _TINY)
        return torch.stack([layer.sum(1) for layer in outside.split(self.sizes, dim=1)], dim=1)

    def _statistics(self, batch: oodbench.Batch) -> list[Tensor]:
        return [row_sums(batch.grids[name], self.orders) for name in self.map_layers()]


def row_sums(maps: Tensor, orders: int) -> Tensor:
    """Returns the p-th roots of the row sums of Fᵖ·Fᵖᵀ, for p = 1 to `orders`, without forming the matrices."""
    flat = oodbench.precise(maps, move=True).reshape(*maps.shape[:2], -1)  # the powers would overflow float32
    power = torch.ones_like(flat)
    roots = []
    for order in range(1, orders + 1):
        power *= flat
        sums = (power.sum(1, keepdim=True) @ power.transpose(1, 2))[:, 0]
        roots.append(sums.sign() * sums.abs() ** (1 / order))
    return torch.cat(roots, dim=1).to(oodbench.precise(maps[:0]))
