"""Feature maps have their channels first, whatever the model gives."""

import pytest
import timm
import torch
from torchvision import models

from tests.engine.backbones.support import network_of


@pytest.mark.parametrize("sides", [(32, 32), (32, 48), (64, 64)])  # at 64 px the maps are 16×16×16
def test_swins_maps_have_their_channels_first(sides):
    swin = models.SwinTransformer([4, 4], 16, [1, 1], [2, 2], [4, 4], num_classes=3).eval()
    images = torch.rand(2, 3, *sides)
    maps = network_of(swin, (3, *sides)).maps(images, ["features.0", "features.1", "permute"])
    torch.testing.assert_close(maps["features.0"], swin.features[0](images).permute(0, 3, 1, 2))
    torch.testing.assert_close(maps["features.1"], swin.features[:2](images).permute(0, 3, 1, 2))
    assert maps["permute"].shape == (2, 32, sides[0] // 8, sides[1] // 8)


def test_convnexts_maps_stay_as_they_are():
    model = timm.create_model("test_convnext", num_classes=3).eval()
    width = model.stem[0].out_channels
    images = torch.rand(1, 3, 4 * width, 4 * width)
    maps = network_of(model, images.shape[1:]).maps(images, ["stages.0"])["stages.0"]
    assert maps.shape == (1, width, width, width)
    torch.testing.assert_close(maps, model.stages[0](model.stem(images)))
