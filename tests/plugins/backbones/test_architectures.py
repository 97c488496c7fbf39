import pytest
import torch
from torch import nn

import oodbench
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench_backbones.dinov2 import Encoder
from oodbench_backbones.resnets import ResNet
from tests.plugins.backbones.support import SHAPE, own_model, unsettled


@pytest.mark.parametrize("depth", [18, 34, 50])
def test_resnets_are_torchvisions_with_a_small_stem(tmp_path, depth):
    from torchvision import models

    theirs = models.get_model(f"resnet{depth}", num_classes=10)
    theirs.conv1, theirs.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    torch.save(unsettled(theirs).state_dict(), file := tmp_path / "w.pt")
    backbone, images = ResNet(depth=depth), torch.rand(2, *SHAPE)
    load_checkpoint(ours := backbone.build(SHAPE, 10).eval(), file, backbone.rename)
    torch.testing.assert_close(ours(images), theirs(images), rtol=1e-4, atol=1e-4)


def test_dinov2_is_that_of_transformers():
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=70, layerscale_value=0.5
    )
    theirs, images = Dinov2Model(config).eval(), torch.randn(2, 3, 42, 42)
    theirs.save_pretrained("dino")
    from safetensors.torch import load_file

    tokens = theirs(images).last_hidden_state
    ours = Encoder(config.to_dict(), load_file("dino/model.safetensors"), 42, with_patches=True).eval()
    torch.testing.assert_close(ours(images), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1), rtol=1e-4, atol=1e-5)


def test_accuracy_is_shown_and_chance_is_warned_of(run, tmp_path):
    assert run("msp").record["backbones"][0]["accuracy"] > 0.95
    assert "near chance" not in (tmp_path / "out/leaderboard.md").read_text("utf-8")
    nn.init.zeros_((model := own_model())[-1].weight)
    run("msp", backbones={"cnn": model})
    assert "near chance, at 33.3% accuracy" in (tmp_path / "out/leaderboard.md").read_text("utf-8")


@pytest.mark.slow
def test_the_real_resnet20(real_data):
    sets = dict.fromkeys(("tiny_imagenet", "svhn", "miniplaces", "dtd", "food101"))
    overrides = {"data.ood": sets, "data.train.limit": 100, "data.validation": None, "data.test.slice": None}
    result = oodbench.run("cifar10_ood", data=real_data, only=["energy", "gen"], overrides=overrides, quiet=True)
    assert result.record["backbones"][0]["accuracy"] == pytest.approx(0.9173, abs=2e-4)
    assert result.table()["cifar100"].tolist() == pytest.approx([0.8798, 0.8805], abs=5e-4)  # as pytorch-ood gives
