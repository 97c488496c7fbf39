"""Residual networks (He et al. 2016) for small images and for sequences. Layers are named as in OpenOOD."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

import oodbench

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
_LAYERS = {1: (nn.Conv1d, nn.BatchNorm1d), 2: (nn.Conv2d, nn.BatchNorm2d)}
_SGD = oodbench.Training(epochs=100, optimizer="sgd", lr=0.1, weight_decay=5e-4, clip=None)


class _PaddedShortcut(nn.Module):
    """Keeps every second pixel, and fills the new channels with zeros."""

    def __init__(self, added: int) -> None:
        super().__init__()
        self.added = added

    def forward(self, x: Tensor) -> Tensor:
        return functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added - self.added // 2))


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool, padded: bool, dims: int) -> None:
        super().__init__()
        conv, norm = _LAYERS[dims]
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            convolutions = [
                conv(inputs, width, 1, bias=False),
                conv(width, width, 3, stride, padding=1, bias=False),
                conv(width, self.outputs, 1, bias=False),
            ]
        else:
            convolutions = [
                conv(inputs, width, 3, stride, padding=1, bias=False),
                conv(width, width, 3, padding=1, bias=False),
            ]
        self.depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", norm(convolution.out_channels))
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1 and padded:
            self.shortcut = _PaddedShortcut(self.outputs - inputs)
        elif stride > 1 or inputs != self.outputs:
            self.shortcut = nn.Sequential(conv(inputs, self.outputs, 1, stride, bias=False), norm(self.outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.get_submodule("bn1")(self.get_submodule("conv1")(x))
        for number in range(2, self.depth + 1):
            y = self.get_submodule(f"bn{number}")(self.get_submodule(f"conv{number}")(y.relu_()))
        return y.add_(self.shortcut(x)).relu_()


class _Network(nn.Module):
    """A 3-wide stem without pooling, stages that double the width, global average pooling and a linear head."""

    def __init__(
        self, shape: Sequence[int], classes: int, blocks: Sequence[int], width: int, bottleneck: bool, padded: bool
    ) -> None:
        super().__init__()
        dims = len(shape) - 1
        channels = width
        conv, norm = _LAYERS[dims]
        self.conv1 = conv(shape[0], width, 3, padding=1, bias=False)
        self.bn1 = norm(width)
        self.stages = [f"layer{number + 1}" for number in range(len(blocks))]
        for stage, (name, count) in enumerate(zip(self.stages, blocks, strict=True)):
            layer = nn.Sequential()
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                block = _Block(channels, width * 2**stage, stride, bottleneck, padded, dims)
                layer.append(block)
                channels = block.outputs
            self.add_module(name, layer)
        self.fc = nn.Linear(channels, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn1(self.conv1(x)).relu_()
        for name in self.stages:
            x = self.get_submodule(name)(x)
        return self.fc(x.flatten(2).mean(2))


@dataclass
class _Residual(oodbench.Backbone):
    citation = "He et al., Deep Residual Learning for Image Recognition, CVPR 2016"

    def layers(self, module: nn.Module) -> Sequence[str]:
        return [name for name, _ in module.named_children() if name.startswith("layer")]

    def rename(self, key: str) -> str:
        return re.sub(r"\blinear\.(weight|bias)$", r"fc.\1", key).replace(".downsample.", ".shortcut.")


@dataclass
class ResNet(_Residual):
    """ResNet-18, -34 or -50 for 32 px input."""

    depth: Literal[18, 34, 50] = 18
    width: int = 64
    training: oodbench.Training = _SGD

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return _Network(shape, classes, _BLOCKS[self.depth], self.width, bottleneck=self.depth == 50, padded=False)


@dataclass
class ResNet1d(ResNet):
    """ResNet-18, -34 or -50 over one-hot sequences."""

    depth: Literal[18, 34, 50] = 34
    training: oodbench.Training = oodbench.Training()

    takes = "sequence"


@dataclass
class CifarResNet(_Residual):
    """The narrow networks of depth 6n + 2, with shortcuts that have no parameters."""

    depth: int = 20
    training: oodbench.Training = _SGD

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth < 8 or self.depth % 6 != 2:
            raise ValueError(f"depth must be 6n + 2, such as 20, 32 or 56, not {self.depth}")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return _Network(shape, classes, [self.depth // 6] * 3, 16, bottleneck=False, padded=True)
