"""OpenOOD's protocols, on generated files in its layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models, transforms

import oodbench
from oodbench_backbones.resnets import ResNet
from tests.conftest import scores_of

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
    if not small:  # OpenOOD's script downloads the list of ImageNet's training images, and not the images
        shutil.rmtree(files[f"train_{benchmark}"][0].parent)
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
