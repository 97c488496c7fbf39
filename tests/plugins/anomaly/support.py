"""Fits detectors on feature maps that a test has written by hand."""

from dataclasses import dataclass

import torch

import oodbench


@dataclass
class Maps:
    """An `oodbench.Split` of N×C×H×W maps of one layer, and the part of each."""

    maps: torch.Tensor
    groups: torch.Tensor

    def __len__(self):
        return len(self.maps)

    def __iter__(self):
        return (self.take(indices) for indices in torch.arange(len(self)).split(5))

    def take(self, indices):
        return oodbench.Batch(indices, {"maps": {"maps": self.maps[indices]}, "groups": lambda: self.groups[indices]})

    def sample(self, count):
        return Maps(self.maps[:count], self.groups[:count])

    def map(self, function):
        return torch.cat([function(batch) for batch in self])


@dataclass
class Data:
    train: Maps
    suspected: torch.Tensor | None = None

    def suspect(self, scores):
        self.suspected = scores


def fitted(cls, maps, groups=None, **params):
    """Returns the fitted detector, and its scores of the training images."""
    torch.manual_seed(0)
    detector = cls(layers=("maps",), **params)
    data = Data(Maps(maps, torch.arange(len(maps)) if groups is None else groups))
    detector.fit(data)
    return detector, data.suspected


def scored(detector, maps):
    return detector.score(Maps(maps, torch.arange(len(maps))).take(torch.arange(len(maps))))


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
