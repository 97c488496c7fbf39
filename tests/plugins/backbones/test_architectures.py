import argparse
import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import oodbench
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench.engine.backbones.network import Network
from oodbench_backbones.dinov2 import Encoder
from oodbench_backbones.pretrained import Timm
from oodbench_backbones.resnets import CifarResNet, ResNet, ResNet1d
from tests.conftest import scores_of

SHAPE = (3, 32, 32)


def unsettled(module):
    torch.manual_seed(0)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 2)
    return module.eval()


@pytest.mark.parametrize("depth", [18, 34, 50])
def test_resnets_are_torchvisions_with_a_small_stem(tmp_path, depth):
    from torchvision import models

    theirs = models.get_model(f"resnet{depth}", num_classes=10)
    theirs.conv1, theirs.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    torch.save(unsettled(theirs).state_dict(), file := tmp_path / "w.pt")
    backbone, images = ResNet(depth=depth), torch.rand(2, *SHAPE)
    load_checkpoint(ours := backbone.build(SHAPE, 10).eval(), file, backbone.rename)
    torch.testing.assert_close(ours(images), theirs(images), rtol=1e-4, atol=1e-4)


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


def test_checkpoints_as_users_bring_them(tmp_path, monkeypatch):
    backbone, images = CifarResNet(depth=8), torch.rand(2, *SHAPE)
    source = unsettled(backbone.build(SHAPE, 10))
    state = source.state_dict()
    save_file({f"model.{key}": value for key, value in state.items()}, "a.safetensors")
    renamed = {f"module.{key.replace('fc.', 'linear.')}": value for key, value in state.items()}
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save({"epoch": 3, "state_dict": renamed, "optimizer": {"state": {0: {"step": torch.ones(1)}}}}, "b.th")
    for name in ("a.safetensors", "b.th"):
        load_checkpoint(loaded := backbone.build(SHAPE, 10).eval(), tmp_path / name, backbone.rename)
        assert torch.equal(loaded(images), source(images))
    for content, message in (
        ({key: value for key, value in state.items() if key != "bn1.bias"}, "lacks bn1.bias"),
        (CifarResNet(depth=14).build(SHAPE, 10).state_dict(), "no place"),
        (backbone.build(SHAPE, 7).state_dict(), "another shape for fc.weight"),
        ({"options": argparse.Namespace()}, "cannot be loaded safely"),
    ):
        torch.save(content, "bad.pt")
        with pytest.raises(oodbench.InputError, match=message):
            load_checkpoint(loaded, tmp_path / "bad.pt", backbone.rename)


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_checkpoints_from_before_torch_1_6(tmp_path):
    backbone = CifarResNet(depth=8)
    state = unsettled(backbone.build(SHAPE, 10)).state_dict(keep_vars=True)
    state["fc.weight"], state["fc.bias"] = torch.rand(70, 10)[6:].T, torch.rand(20).half()[::2]
    content = {"state_dict": state, "options": argparse.Namespace(lr=1), "best": np.float64(1), "code": Intruder()}
    torch.save(content, file := tmp_path / "old.th", _use_new_zipfile_serialization=False)
    load_checkpoint(loaded := backbone.build(SHAPE, 10), file, backbone.rename)
    torch.testing.assert_close(loaded.state_dict(), state, rtol=0, atol=0, check_dtype=False)
    assert not Path("touched").exists()
    for damaged in (file.read_bytes()[:-9], b"<html>"):
        file.write_bytes(damaged)
        with pytest.raises(oodbench.InputError, match="is damaged"):
            load_checkpoint(loaded, file, backbone.rename)


def own_model():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(144, 3)
    return unsettled(nn.Sequential(*layers)).train()


def test_a_users_model_is_evaluated_and_left_alone(run):
    model = own_model()
    before = copy.deepcopy(model.state_dict())
    result = run(
        "msp",
        "react",
        "odin",
        {"use": "msp", "name": "again", "params": {"temperature": 1 + 1e-12}},
        backbones={"cnn": model},
    )
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    images = torch.tensor(np.load("odd.npz")["images"][:, None]) / 255
    expected = -model.eval()(images).softmax(1).amax(1).detach()
    assert scores_of(result, "msp", "odd") == pytest.approx(expected.numpy(), abs=1e-5)
    assert scores_of(result, "again") == pytest.approx(scores_of(result, "msp"), abs=1e-9)


def test_odin_steps_in_pixels(run):
    model, other = own_model(), own_model()
    other[0].weight.data *= 0.25
    backbones = {"a": oodbench.ModuleBackbone(module=model), "b": oodbench.ModuleBackbone(module=other, std=(0.25,))}
    params = {"epsilon": 0.05, "temperature": 1}
    result = run(
        *({"use": "odin", "name": name, "backbone": name, "params": params} for name in "ab"), backbones=backbones
    )
    assert scores_of(result, "a") == pytest.approx(scores_of(result, "b"), abs=1e-5)


def test_accuracy_is_shown_and_chance_is_warned_of(run, tmp_path):
    assert run("msp").record["backbones"][0]["accuracy"] > 0.95
    assert "near chance" not in (tmp_path / "out/leaderboard.md").read_text("utf-8")
    nn.init.zeros_((model := own_model())[-1].weight)
    run("msp", backbones={"cnn": model})
    assert "near chance, at 33.3% accuracy" in (tmp_path / "out/leaderboard.md").read_text("utf-8")


def test_the_real_resnet20(real_data):
    sets = dict.fromkeys(("tiny_imagenet", "svhn", "miniplaces", "dtd", "food101"))
    overrides = {"data.ood": sets, "data.train.limit": 100, "data.validation": None, "data.test.slice": None}
    result = oodbench.run("cifar10_ood", data=real_data, only=["energy", "gen"], overrides=overrides, quiet=True)
    assert result.record["backbones"][0]["accuracy"] == pytest.approx(0.9173, abs=2e-4)
    assert result.table()["cifar100"].tolist() == pytest.approx([0.8798, 0.8805], abs=5e-4)  # as pytorch-ood gives
