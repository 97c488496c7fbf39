"""DINOv2 from its authors' Hugging Face checkpoints, run as timm's vision transformer."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

import oodbench

PATCH = 14
_BLOCK_NAMES = {
    "attn.proj": "attention.output.dense",
    "ls1.gamma": "layer_scale1.lambda1",
    "ls2.gamma": "layer_scale2.lambda1",
}


@dataclass
class DinoV2(oodbench.Backbone):
    """Frozen features: the class token, or with `pool: both` also the mean of the patch tokens."""

    model: Literal["small", "base", "large"] = "small"
    size: int | None = 224
    pool: Literal["cls", "both"] = "cls"

    citation = "Oquab et al., DINOv2: Learning Robust Visual Features without Supervision, TMLR 2024"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.size or self.size % PATCH:
            raise ValueError(f"size must be a multiple of {PATCH}, not {self.size}")

    def hub_files(self) -> Sequence[oodbench.HubFile]:
        return [
            oodbench.HubFile(f"facebook/dinov2-{self.model}", name) for name in ("config.json", "model.safetensors")
        ]

    def normalisation(self) -> tuple[Sequence[float], Sequence[float]]:
        return self.mean or (0.485, 0.456, 0.406), self.std or (0.229, 0.224, 0.225)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        config, weights = (file.fetch() for file in self.hub_files())
        return Encoder(json.loads(config.read_bytes()), load_file(weights), shape[1], self.pool == "both")

    def layers(self, module: nn.Module) -> Sequence[str]:
        return ["grid"]

    def trains(self) -> bool:
        return False

    def has_head(self) -> bool:
        return False

    def access(self) -> set[str]:
        return {"pretrained"}


class Encoder(nn.Module):
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], size: int, with_patches: bool) -> None:
        from timm.models.vision_transformer import VisionTransformer

        super().__init__()
        self.with_patches = with_patches
        self.vit = VisionTransformer(
            img_size=size,
            patch_size=PATCH,
            num_classes=0,
            embed_dim=config["hidden_size"],
            depth=config["num_hidden_layers"],
            num_heads=config["num_attention_heads"],
            init_values=1.0,
            weight_init="skip",
        )
        self.vit.load_state_dict({key: _lookup(key, weights, size // PATCH) for key in self.vit.state_dict()})
        self.grid = nn.Unflatten(2, (size // PATCH, size // PATCH))

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.vit.forward_features(images)
        patches = self.grid(tokens[:, 1:].transpose(1, 2))
        return torch.cat([tokens[:, 0], patches.mean((2, 3))], dim=1) if self.with_patches else tokens[:, 0]


def _lookup(key: str, weights: Mapping[str, Tensor], side: int) -> Tensor:
    """The checkpoint's tensor for one of timm's keys."""
    if key == "pos_embed":
        positions = weights["embeddings.position_embeddings"]
        grid = positions[:, 1:].transpose(1, 2).unflatten(2, [math.isqrt(positions.shape[1] - 1)] * 2)
        grid = functional.interpolate(grid, side, mode="bicubic")
        return torch.cat([positions[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)
    if not key.startswith("blocks."):
        key = key.replace("patch_embed.proj", "embeddings.patch_embeddings.projection")
        return weights[key.replace("cls_token", "embeddings.cls_token").replace("norm.", "layernorm.")]
    key = key.replace("blocks.", "encoder.layer.")
    if "attn.qkv" in key:
        return torch.cat(
            [weights[key.replace("attn.qkv", f"attention.attention.{p}")] for p in ("query", "key", "value")]
        )
    for ours, theirs in _BLOCK_NAMES.items():
        key = key.replace(ours, theirs)
    return weights[key]
