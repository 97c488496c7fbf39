"""A transformer's tokens as a grid of patches."""

import pytest
import timm
import torch

from oodbench.contract.grids import as_grid
from tests.engine.backbones.support import network_of


@pytest.mark.parametrize(("sides", "registers"), [((64, 64), 0), ((64, 96), 4)])
def test_tokens_become_timms_own_grid(sides, registers):
    vit = timm.create_model("test_vit", img_size=sides, reg_tokens=registers).eval()
    images = torch.rand(2, 3, *sides)
    tokens = network_of(vit, (3, *sides)).maps(images, ["blocks.1"])["blocks.1"]
    torch.testing.assert_close(as_grid(tokens, sides), vit.forward_intermediates(images, [1])[1][0])
