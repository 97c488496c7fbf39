"""Multiple-instance learning on a frozen backbone: a part is as bad as its worst patches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import oodbench
from oodbench_supervised.classifier import BinaryClassifier


class PatchHead(nn.Module):
    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.rest = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 1, 3, padding=1))

    def heat(self, *maps: Tensor) -> Tensor:
        """The log-odds of each patch, on the grid of the first layer."""
        first, *others = (project(layer) for project, layer in zip(self.projections, maps, strict=True))
        joined = first + sum(functional.interpolate(other, first.shape[2:], mode="bilinear") for other in others)
        return self.rest(joined)[:, 0]

    def forward(self, *maps: Tensor) -> Tensor:
        return pooled(self.heat(*maps).float())


def pooled(heat: Tensor) -> Tensor:
    """A soft maximum."""
    return (2 * heat.flatten(1)).logsumexp(1) / 2 - math.log(heat[0].numel()) / 2


@dataclass
class PatchProbe(BinaryClassifier):
    """A small head on frozen feature maps, trained on the parts' labels alone. It needs no masks to give heat maps."""

    layers: tuple[str, ...] = ("layer2", "layer3")
    width: int = 64
    training: oodbench.Training = oodbench.Training(steps=400, batch_size=32, lr=5e-3, weight_decay=0.1, validations=4)

    needs = {"maps", "encoder"}
    citation = "This project, after Pinheiro and Collobert, From Image-level to Pixel-level Labeling, CVPR 2015"

    def __post_init__(self) -> None:
        self.require_positive("width")
        if not self.layers:
            raise ValueError("layers must name at least one layer of the backbone")

    def map_layers(self) -> Sequence[str]:
        return self.layers

    def build(self) -> nn.Module:
        blank = torch.zeros(1, *self.context.shape, device=self.context.device)
        maps = self.context.encoder.maps(blank, self.layers)
        return PatchHead([maps[name].shape[1] for name in self.layers], self.width)

    def encode(self, batch: oodbench.Batch, training: bool) -> Sequence[Tensor]:
        return [batch.maps[name] for name in self.layers]

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        heat = self.network.heat(*self.encode(batch, False))  # type: ignore[operator]
        return oodbench.Scores(pooled(heat), heat)
