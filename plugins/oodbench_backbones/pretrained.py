"""Any of timm's models as a backbone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

import oodbench


@dataclass
class Timm(oodbench.Backbone):
    """Frozen pretrained features by default. It becomes a classifier through `weights`, `finetune`,
    `pretrained: false` (trained from scratch) or `classes` equal to the pretrained head's."""

    model: str = "resnet18.a1_in1k"
    pretrained: bool = True
    finetune: bool = False

    citation = "Wightman, PyTorch Image Models, 2019"

    def _config(self) -> Any:
        from timm import models

        if not models.is_model(self.model):
            raise ValueError(f"timm has no model '{self.model}'; timm.list_models() names them")
        return models.get_pretrained_cfg(self.model)

    def hub_files(self) -> Sequence[oodbench.HubFile]:
        config = self._config()
        if not self.pretrained or self.weights:
            return ()
        if not (config and config.hf_hub_id):
            raise ValueError(f"{self.model} has no pretrained weights on the hub; set `pretrained: false` or `weights`")
        return [oodbench.HubFile(config.hf_hub_id, "model.safetensors")]

    def normalisation(self) -> tuple[Sequence[float], Sequence[float]]:
        config = self._config()
        return self.mean or getattr(config, "mean", (0.5,) * 3), self.std or getattr(config, "std", (0.5,) * 3)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        import timm

        options: dict[str, Any] = {"num_classes": classes if self.has_head() else 0, "in_chans": shape[0]}
        if getattr(self._config(), "fixed_input_size", False):
            height, width = shape[1:]
            options["img_size"] = height if height == width else (height, width)
        files = self.hub_files()
        if files:
            options |= {
                "pretrained": True,
                "pretrained_cfg_overlay": {"file": str(files[0].fetch()), "custom_load": False},
            }
        return timm.create_model(self.model, **options)

    def layers(self, module: nn.Module) -> Sequence[str]:
        stages = getattr(module, "feature_info", None)
        return [stage["module"] for stage in stages] if isinstance(stages, list) else super().layers(module)

    def trains(self) -> bool:
        return self.finetune or not (self.pretrained or self.weights)

    def has_head(self) -> bool:
        if self.head_choice is not None:
            return bool(self.head_choice)
        return bool(self.trains() or self.weights or self.classes)

    def access(self) -> set[str]:
        seen = set()
        if self.has_head():
            seen.add("labels")
        if self.hub_files():
            seen.add("pretrained")
        return seen


@dataclass
class ImagenetResNet18(Timm):
    """ResNet-18 with torchvision's original ImageNet weights, which `patch_layout` reads by default."""

    model: str = "resnet18.tv_in1k"

    citation = "He et al., Deep Residual Learning for Image Recognition, CVPR 2016"
