"""Large models and their protocols, on generated files."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytorch_ood.model import WideResNet as TheirWideResNet
from torchvision import models, transforms

import oodbench
from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench.engine.backbones.network import Network
from oodbench.protocol.schema import Input
from oodbench_backbones.densenet import DenseNet
from oodbench_backbones.resnets import ResNet
from oodbench_backbones.torchvision_models import Torchvision
from oodbench_backbones.wide import WideResNet
from tests.conftest import scores_of


@given(st.integers(9, 90), st.integers(9, 90), st.integers(14, 24))
def test_resize_to_is_torchvisions_resize_and_crop(height, width, short):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))
    expected = transforms.CenterCrop(14)(transforms.Resize(short)(image))
    assert np.array_equal(preprocess.prepare(image, Input(size=14, resize_to=short)).transpose(1, 2, 0), expected)


def test_heat_lands_on_what_the_crop_kept():
    assert Frame.of((1024, 512), Input(size=224, resize_to=256)).box == (288, 32, 736, 480)
    with pytest.raises(ValueError, match="at least 224"):
        Input(size=224, resize_to=200)


def test_wide_resnet_equals_pytorch_oods():
    reference, backbone = TheirWideResNet(10, depth=16, widen_factor=2).eval(), WideResNet(depth=16)
    torch.save(reference.state_dict(), file := Path("wrn.pt"))
    load_checkpoint(ours := backbone.build((3, 32, 32), 10).eval(), file, backbone.rename)
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(ours(images), reference(images))


def test_densenet_has_the_papers_size():
    network = DenseNet().build((3, 32, 32), 10)
    assert (network.fc.in_features, round(sum(p.numel() for p in network.parameters()), -5)) == (342, 800_000)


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


LARGE = ["val_openimage_o", "test_ssb_hard", "test_ninco", "test_inaturalist", "test_textures", "test_openimage_o"]
LAYOUTS = {
    "cifar100": ["val_tin", "test_cifar10", "test_tin", "test_mnist", "test_svhn", "test_texture", "test_places365"],
    "imagenet200": LARGE,
    "imagenet": LARGE,
}
CHECKPOINTS = {
    "cifar100": "cifar100_resnet18_32x32_base_e100_lr0.1_default/s0/best.ckpt",
    "imagenet200": "imagenet200_resnet18_224x224_base_e90_lr0.1_default/s0/best.ckpt",
    "imagenet": "pretrained_weights/resnet50_imagenet1k_v1.pth",
}


@pytest.mark.parametrize("benchmark", LAYOUTS)
def test_openoods_layouts(benchmark, capsys):
    small, random, files = benchmark == "cifar100", np.random.default_rng(0), {}
    (lists := Path("data/data/benchmark_imglist", benchmark)).mkdir(parents=True)
    inside = [f"{split}_{benchmark}" for split in ("train", "val", "test")]
    inside += [] if small else [f"test_{benchmark}_{shift}" for shift in ("v2", "c", "r")]
    for name in (*inside, *LAYOUTS[benchmark]):
        root = "images_classic" if small or name == "test_textures" else "images_largescale"
        (folder := Path("data/data", root, name)).mkdir(parents=True)
        files[name] = [folder / f"{index}.JPEG" for index in range(2)]
        for file in files[name]:
            Image.fromarray(random.integers(0, 256, (5, 7, 3), dtype=np.uint8)).resize((300, 240)).save(file)
        lines = [f"{name}/{index}.JPEG {index if name in inside else -1}\n" for index in range(2)]
        (lists / f"{name}.txt").write_text("".join(lines))
    if small:
        model = ResNet().build((3, 32, 32), 2)
    else:
        model = models.get_model("resnet50" if benchmark == "imagenet" else "resnet18", num_classes=2)
    (weights := Path("data/results", CHECKPOINTS[benchmark])).parent.mkdir(parents=True)
    torch.save(model.eval().state_dict(), weights)
    result = oodbench.run(f"openood_{benchmark}", profile=None if small else "full_spectrum", only="energy", seeds=[0])
    assert "Disk: the run needs up to 1 MB for features" in capsys.readouterr().err
    assert {"mean:near", "mean:far"} <= set(result.table().columns)
    norm = (
        ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761))
        if small
        else ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )
    checked = {"test": (f"test_{benchmark}", 32 if small else 256)}
    if not small:
        checked["shifted:imagenet_c"] = (f"test_{benchmark}_c", 224)
    for name, (listed, short) in checked.items():
        steps = [transforms.Resize(short), transforms.CenterCrop(32 if small else 224), transforms.ToTensor()]
        images = torch.stack([transforms.Compose(steps)(Image.open(file)) for file in files[listed]])
        expected = -model(transforms.Normalize(*norm)(images)).logsumexp(1).detach()
        np.testing.assert_allclose(scores_of(result, "energy", name), expected, 1e-3)
