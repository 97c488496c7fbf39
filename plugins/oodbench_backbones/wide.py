"""Wide residual networks for 32 px images. Layers are named as in the checkpoints of Outlier Exposure."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

import oodbench


class _Block(nn.Module):
    """A block whose normalisation comes before each convolution."""

    def __init__(self, inputs: int, outputs: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.bn1(x).relu_()
        residual = self.conv2(self.dropout(self.bn2(self.conv1(active)).relu_()))
        return residual + (x if self.shortcut is None else self.shortcut(active))


@dataclass
class WideResNet(oodbench.Backbone):
    """WRN-`depth`-`widen`."""

    depth: int = 40
    widen: int = 2
    dropout: float = 0.3
    training: oodbench.Training = oodbench.Training(epochs=100, optimizer="sgd", lr=0.1, weight_decay=5e-4, clip=None)

    citation = "Zagoruyko and Komodakis, Wide Residual Networks, BMVC 2016"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("widen")
        if self.depth < 10 or self.depth % 6 != 4:
            raise ValueError(f"depth must be 6n + 4, such as 28 or 40, not {self.depth}")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        channels = 16
        layers = OrderedDict[str, nn.Module](conv1=nn.Conv2d(shape[0], channels, 3, padding=1, bias=False))
        for stage, stride in enumerate((1, 2, 2)):
            width = 16 * self.widen * 2**stage
            blocks = [_Block(channels, width, stride, self.dropout)]
            blocks += [_Block(width, width, 1, self.dropout) for _ in range((self.depth - 4) // 6 - 1)]
            layers[f"block{stage + 1}"] = nn.Sequential(OrderedDict(layer=nn.Sequential(*blocks)))
            channels = width
        layers.update(bn1=nn.BatchNorm2d(channels), relu=nn.ReLU(), pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
        layers["fc"] = nn.Linear(channels, classes)
        return nn.Sequential(layers)

    def layers(self, module: nn.Module) -> Sequence[str]:
        return ["block1", "block2", "block3"]

    def rename(self, key: str) -> str:
        return key.replace(".convShortcut.", ".shortcut.")
