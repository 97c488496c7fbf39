"""Published architectures and their weights, against their references."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_ood.model import WideResNet as TheirWideResNet
from torchvision import models

import oodbench
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench.engine.backbones.network import Network
from oodbench_backbones.densenet import DenseNet
from oodbench_backbones.torchvision_models import Torchvision
from oodbench_backbones.wide import WideResNet
from tests.conftest import scores_of


def test_wide_resnet_equals_pytorch_oods():
    reference, backbone = TheirWideResNet(10, depth=16, widen_factor=2).eval(), WideResNet(depth=16)
    torch.save(reference.state_dict(), file := Path("wrn.pt"))
    load_checkpoint(ours := backbone.build((3, 32, 32), 10).eval(), file, backbone.rename)
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(ours(images), reference(images))


def test_densenet_has_the_papers_size():
    network = DenseNet().build((3, 32, 32), 10)
    assert (network.fc.in_features, round(sum(p.numel() for p in network.parameters()), -5)) == (342, 800_000)


@pytest.mark.slow
def test_the_published_densenet(real_data):
    overrides = {"data.train": None, "data.test.limit": 100, "data.ood.cifar100.limit": 10, "data.ood.svhn.limit": 10}
    overrides |= {f"data.ood.{name}.limit": 10 for name in ("tiny_imagenet", "dtd", "miniplaces", "food101")}
    result = oodbench.run(
        "cifar10_ood", profile="densenet", only="msp", overrides=overrides, data=real_data, quiet=True
    )
    assert result.record["backbones"][0]["accuracy"] > 0.88


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "swin_t", "vit_b_32", "densenet121"])
def test_torchvisions_models(name):
    network = Network(Torchvision(model=name), (3, 64, 64), 5).eval()
    with torch.no_grad():
        outputs = network.outputs(torch.rand(1, 3, 64, 64), network.layers)
        torch.testing.assert_close(network.head(outputs.features), outputs.logits)
    assert len(outputs.maps) >= 4


def test_torchvisions_published_weights_are_checked_by_their_name(run, toy, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "torch")
    toy["backbones"] = {"net": {"use": "torchvision", "model": "resnet18", "pretrained": "IMAGENET1K_V1"}}
    with pytest.raises(oodbench.InputError, match="downloads are off.*resnet18-f37072fd.pth"):
        run("energy")
    torch.save(models.resnet18().state_dict(), buffer := io.BytesIO())
    Path("torch/hub/checkpoints").mkdir(parents=True)
    Path("torch/hub/checkpoints/resnet18-f37072fd.pth").write_bytes(buffer.getvalue())
    with pytest.raises(oodbench.InputError, match="sha256"):
        run("energy")
    name = f"resnet18-{hashlib.sha256(buffer.getvalue()).hexdigest()[:8]}.pth"
    Path("torch/hub/checkpoints", name).write_bytes(buffer.getvalue())
    monkeypatch.setattr(models.ResNet18_Weights.IMAGENET1K_V1.value, "url", f"http://127.0.0.1:9/{name}")
    assert run("energy").record["rows"][0]["access"] == ["labels", "pretrained"]


def test_a_transformers_classifier(run, toy, cli):
    from transformers import ViTConfig, ViTForImageClassification, ViTModel

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = ViTConfig(image_size=8, patch_size=2, num_channels=1, num_labels=3, initializer_range=0.5, **sizes)
    (reference := ViTForImageClassification(config).eval()).save_pretrained("vit")
    Path("vit/preprocessor_config.json").write_text('{"image_mean": [0.25], "image_std": [0.5]}')
    toy["backbones"] = {"vit": {"use": "transformers", "folder": "vit"}}
    toy["data"]["validation"] = toy["data"]["test"] | {"slice": [0, 0.5]}
    toy["data"]["test"]["slice"] = [0.5, 1]
    result = run("energy", "vim", "gram")
    images = torch.tensor(np.load("odd.npz")["images"][:, None]) / 255
    expected = -reference((images - 0.25) / 0.5).logits.logsumexp(1).detach()
    assert [row["status"] for row in result.record["rows"]] == ["ok"] * 3
    np.testing.assert_allclose(scores_of(result, "energy", "odd"), expected, 1e-4, 1e-5)
    np.testing.assert_allclose(oodbench.fit("energy", reference)((images - 0.25) / 0.5), expected, 1e-4, 1e-5)
    assert cli("export", "out", "energy", "--out", "e.oodb")[0] == 0
    ViTModel(config).save_pretrained("vit")
    with pytest.raises(oodbench.InputError, match="lacks classifier.bias"):
        run("energy")
