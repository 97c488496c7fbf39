"""Detectors and a network for `false_alarms.py`. Each learns its samples by heart, so that any leak shows."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import oodbench


@dataclass
class Nearest(oodbench.Detector):
    """The distance to the nearest training image."""

    needs = {"images"}

    def fit(self, data: oodbench.FitData) -> None:
        self.bank = data.train.map(flat)

    def extend_fit(self, data: oodbench.FitData) -> None:
        self.bank = torch.cat([self.bank, data.train.map(flat)])

    def extension_only_lowers_scores(self) -> bool:
        return True

    def score(self, batch: oodbench.Batch) -> Tensor:
        return torch.cdist(flat(batch), self.bank, compute_mode="donot_use_mm_for_euclid_dist").amin(1)


@dataclass
class Greedy(Nearest):
    """Keeps the holdout as well: the worst that early stopping or tuning could do."""

    def fit(self, data: oodbench.FitData) -> None:
        self.bank = torch.cat([split.map(flat) for split in (data.train, data.holdout) if len(split)])


@dataclass
class Centre(oodbench.Detector):
    """The distance to the mean image. An update moves the mean, and so raises some scores."""

    needs = {"images"}

    def fit(self, data: oodbench.FitData) -> None:
        self.total = data.train.map(flat).sum(0)
        self.count = len(data.train)

    def extend_fit(self, data: oodbench.FitData) -> None:
        self.total = self.total + data.train.map(flat).sum(0)
        self.count += len(data.train)

    def score(self, batch: oodbench.Batch) -> Tensor:
        return (flat(batch) - self.total / self.count).norm(dim=1)


@dataclass
class Perceptron(oodbench.Backbone):
    """One hidden layer."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, classes))


def flat(batch: oodbench.Batch) -> Tensor:
    return batch.images.flatten(1)


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, type]:
    return {"nearest": Nearest, "greedy": Greedy, "centre": Centre}


@oodbench.hookimpl
def oodbench_backbones() -> dict[str, type]:
    return {"perceptron": Perceptron}
