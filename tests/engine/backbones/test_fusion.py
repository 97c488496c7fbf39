"""Folding BatchNorm into convolutions changes no output."""

import pytest
import torch
from torch import nn

from oodbench.engine.backbones.network import Network
from oodbench_backbones.pretrained import Timm
from oodbench_backbones.resnets import CifarResNet, ResNet1d
from tests.engine.backbones.support import SMALL_IMAGES, SmallNet, network_of
from tests.plugins.backbones.support import SHAPE, unsettled


@pytest.mark.parametrize(
    ("backbone", "shape"),
    [
        (CifarResNet(depth=8), SHAPE),
        (ResNet1d(depth=18, width=4), (4, 50)),
        (Timm(model="resnet10t", pretrained=False), SHAPE),
    ],
)
def test_folding_changes_nothing(backbone, shape):
    network, inputs = unsettled(Network(backbone, shape, 5)), torch.rand(3, *shape)
    folded = network.fused()
    assert not any(isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(folded.outputs(inputs).features, network.outputs(inputs).features, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(network.head(network.outputs(inputs).features), network(inputs))


def test_the_fused_network_shares_the_weights_that_it_does_not_change():
    network = network_of(SmallNet(), (3, 8, 8), 4)
    before = network(SMALL_IMAGES)
    fused = network.fused()
    assert fused.module.fc.weight is network.module.fc.weight
    assert isinstance(fused.module.body[1], nn.Identity)
    assert torch.equal(network(SMALL_IMAGES), before)
