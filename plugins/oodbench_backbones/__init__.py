"""Classifiers and pretrained feature extractors."""

from typing import Any

import oodbench


@oodbench.hookimpl
def oodbench_backbones() -> dict[str, str]:
    return {
        "small_cnn": "oodbench_backbones.small:SmallCnn",
        "resnet": "oodbench_backbones.resnets:ResNet",
        "cifar_resnet": "oodbench_backbones.resnets:CifarResNet",
        "resnet1d": "oodbench_backbones.resnets:ResNet1d",
        "timm": "oodbench_backbones.pretrained:Timm",
        "dinov2": "oodbench_backbones.dinov2:DinoV2",
    }


@oodbench.hookimpl
def oodbench_starters(facts: Any) -> dict[str, Any]:
    return {"backbones": {"r18": {"use": "timm", "model": "resnet18.a1_in1k"}}}
