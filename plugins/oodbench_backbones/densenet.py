"""DenseNet-BC for 32 px images. Layers are named as in the checkpoints of ODIN and DICE."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import oodbench


class _Bottleneck(nn.Module):
    """Adds `growth` channels to its input."""

    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, 4 * growth, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(4 * growth)
        self.conv2 = nn.Conv2d(4 * growth, growth, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.conv1(self.bn1(x).relu_())
        return torch.cat([x, self.conv2(self.bn2(narrow).relu_())], dim=1)


class _Transition(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(self.conv1(self.bn1(x).relu_()), 2)


@dataclass
class DenseNet(oodbench.Backbone):
    """Three dense blocks of bottlenecks, with transitions that keep the share `compression` of the channels."""

    depth: int = 100
    growth: int = 12
    compression: float = 0.5
    training: oodbench.Training = oodbench.Training(
        epochs=100, batch_size=64, optimizer="sgd", lr=0.1, weight_decay=1e-4, clip=None
    )

    citation = "Huang et al., Densely Connected Convolutional Networks, CVPR 2017"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("growth", "compression")
        if self.depth < 10 or self.depth % 6 != 4:
            raise ValueError(f"depth must be 6n + 4, such as 40 or 100, not {self.depth}")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        channels = 2 * self.growth
        count = (self.depth - 4) // 6
        layers = OrderedDict[str, nn.Module](conv1=nn.Conv2d(shape[0], channels, 3, padding=1, bias=False))
        for number in (1, 2, 3):
            block = [_Bottleneck(channels + index * self.growth, self.growth) for index in range(count)]
            layers[f"block{number}"] = nn.Sequential(OrderedDict(layer=nn.Sequential(*block)))
            channels += count * self.growth
            if number < 3:
                layers[f"trans{number}"] = _Transition(channels, int(channels * self.compression))
                channels = int(channels * self.compression)
        layers.update(bn1=nn.BatchNorm2d(channels), relu=nn.ReLU(), pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
        layers["fc"] = nn.Linear(channels, classes)
        return nn.Sequential(layers)

    def layers(self, module: nn.Module) -> Sequence[str]:
        return ["trans1", "trans2", "relu"]
