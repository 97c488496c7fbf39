"""Classifiers and pretrained feature extractors."""

import math
from typing import Any

import oodbench


@oodbench.hookimpl
def oodbench_backbones() -> dict[str, str]:
    return {
        "small_cnn": "oodbench_backbones.small:SmallCnn",
        "resnet": "oodbench_backbones.resnets:ResNet",
        "cifar_resnet": "oodbench_backbones.resnets:CifarResNet",
        "resnet1d": "oodbench_backbones.resnets:ResNet1d",
        "densenet": "oodbench_backbones.densenet:DenseNet",
        "wide_resnet": "oodbench_backbones.wide:WideResNet",
        "torchvision": "oodbench_backbones.torchvision_models:Torchvision",
        "transformers": "oodbench_backbones.transformers_models:Transformers",
        "zero_shot": "oodbench_backbones.zero_shot:ZeroShot",
        "text_classifier": "oodbench_backbones.text_models:TextClassifier",
        "sentence_encoder": "oodbench_backbones.text_models:SentenceEncoder",
        "sentence_probe": "oodbench_backbones.text_models:SentenceProbe",
        "timm": "oodbench_backbones.pretrained:Timm",
        "imagenet_resnet18": "oodbench_backbones.pretrained:ImagenetResNet18",
        "fast_resnet18": "oodbench_backbones.pretrained:FastResNet18",
        "dinov2": "oodbench_backbones.dinov2:DinoV2",
    }


@oodbench.hookimpl
def oodbench_starters(facts: Any) -> dict[str, Any]:
    resnet: dict[str, Any] = {"use": "timm", "model": "resnet18.a1_in1k"}
    if facts.baseline_shape != facts.shape:
        resnet["size"] = list(facts.baseline_shape)
    resnet["gflop"] = facts.images * 3.6 * math.prod(facts.baseline_shape) / 224**2
    patches = math.prod(facts.shape) / 14**2
    width = 384
    each_block = (24 * width**2 * patches + 4 * width * patches**2) / 1e9
    dino = {"use": "dinov2", "size": None, "gflop": facts.images * 12 * each_block}
    as_far_as_layer3 = 2.8 * math.prod(facts.shape) / 224**2
    full_size_resnet = {"use": "imagenet_resnet18", "gflop": facts.images * as_far_as_layer3}
    within_its_pixels = 2.8 * min(math.prod(facts.shape), 256**2) / 224**2
    fast_resnet = {"use": "fast_resnet18", "gflop": facts.images * within_its_pixels}
    return {"backbones": {"r18": resnet, "dino": dino, "r18_full": full_size_resnet, "r18_fast": fast_resnet}}
