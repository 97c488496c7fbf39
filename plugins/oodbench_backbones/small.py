"""The flow paper's classifier for grey images."""

import math
from collections import OrderedDict
from dataclasses import dataclass

from torch import nn

import oodbench


@dataclass
class SmallCnn(oodbench.Backbone):
    """Three convolutions, each with ReLU and 2×2 pooling, then two dense layers."""

    widths: tuple[int, int, int] = (32, 64, 64)
    hidden: int = 128

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        channels, rows, columns = shape
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        for number, width in enumerate(self.widths, 1):
            convolution = nn.Conv2d(channels, width, 3, padding=1)
            layers[f"conv{number}"] = nn.Sequential(convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU())
            channels = width
            rows = math.ceil(rows / 2)
            columns = math.ceil(columns / 2)
        layers["dense"] = nn.Sequential(nn.Flatten(), nn.Linear(channels * rows * columns, self.hidden), nn.ReLU())
        layers["fc"] = nn.Linear(self.hidden, classes)
        return nn.Sequential(layers)
