"""Models and images that the tests of this folder share."""

import torch
from torch import nn

import oodbench
from oodbench.engine.backbones.network import Network


def network_of(module, shape=(1, 8, 8), classes=3, **options):
    return Network(oodbench.ModuleBackbone(module=module, **options), shape, classes).eval()


SMALL_IMAGES = torch.rand(9, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class SmallNet(nn.Module):
    """`middle` acts on the pooled N×6×1×1 features."""

    def __init__(self, middle=lambda pooled: pooled.flatten(1)):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU())
        self.fc = nn.Linear(6, 4)
        self.middle = middle

    def forward(self, images):
        return self.fc(self.middle(self.body(images).mean((2, 3), keepdim=True)))
