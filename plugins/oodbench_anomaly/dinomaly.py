"""Dinomaly: anomalib's decoder blocks and loss, with the protocol's backbone as the encoder."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import oodbench
from oodbench_anomaly.dino_base import DinoDetector

SCORED_SIDE = 256  # the heat map is resized to this before the score is taken
HEAD_WIDTH = 64


class Decoder(nn.Module):
    """A bottleneck with dropout, and transformer blocks whose linear attention cannot copy a token."""

    steps: Tensor

    def __init__(self, width: int, depth: int, dropout: float) -> None:
        from anomalib.models.image.dinomaly.components import DinomalyMLP
        from anomalib.models.image.dinomaly.torch_model import DecoderViTBlock

        super().__init__()
        norm = functools.partial(nn.LayerNorm, eps=1e-8)
        heads = max(1, width // HEAD_WIDTH)
        self.bottleneck = DinomalyMLP(width, 4 * width, width, drop=dropout, apply_input_dropout=True)
        self.blocks = nn.ModuleList(DecoderViTBlock(width, heads, norm_layer=norm) for _ in range(depth))
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))  # a buffer, so that training resumes with it
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.01, a=-0.03, b=0.03)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        """Returns blocks×N×tokens×C outputs, the last block's first."""
        tokens = self.bottleneck(tokens)
        outputs = []
        for block in self.blocks:
            tokens = block(tokens)
            outputs.append(tokens)
        return torch.stack(outputs[::-1])


@dataclass
class Dinomaly(DinoDetector):
    """How badly a decoder, trained on good parts, rebuilds the backbone's patches."""

    layers: tuple[str, ...] = ("tokens3", "tokens4", "tokens5", "tokens6", "tokens7", "tokens8", "tokens9", "tokens10")
    dropout: float = 0.2
    training: oodbench.Training = oodbench.Training(
        steps=5000,
        batch_size=16,
        optimizer="stable_adamw",
        lr=2e-3,
        final_lr=0.1,
        weight_decay=1e-4,
        warmup=0.02,
        clip=0.1,
        validations=1,
    )
    top: float = oodbench.scoring(0.01)  # share of the heat map that makes the score

    needs = {"images", "maps", "encoder"}
    default_backbone = {"use": "dinov2", "size": None, "registers": True}
    check_params = {"layers": ["layer3", "layer3"]}
    citation = "Guo et al., Dinomaly: The Less Is More Philosophy in Multi-Class Anomaly Detection, CVPR 2025"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_share("top", "dropout")
        if len(self.layers) % 2:
            raise ValueError(f"layers are compared in two halves, so their number must be even, not {len(self.layers)}")

    def setup(self) -> None:
        encoder = self.context.encoder
        blank = torch.zeros(1, *self.context.shape, device=self.context.device)
        with torch.no_grad():
            maps = list(encoder.maps(blank, self.layers).values())
            grid = maps[0] if maps[0].ndim == 4 else encoder.maps(blank, ["block1"])["block1"]
        if len({layer.shape for layer in maps}) > 1:
            raise ValueError(f"layers must all have one shape, not {[tuple(layer.shape[1:]) for layer in maps]}")
        self.grid = list(grid.shape[2:])
        self.decoder = Decoder(grid.shape[1], len(self.layers), self.dropout)

    def pairs(self, batch: oodbench.Batch) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the means of the lower and the upper half of the layers, and the decoder's version of each."""
        encoded = torch.stack([batch.maps[name] for name in self.layers])
        if encoded.ndim == 5:  # a convolutional network's maps
            encoded = encoded.flatten(3).transpose(2, 3)
        decoded = self.decoder(encoded.mean(0))
        return self._halves(encoded), self._halves(decoded)

    def _halves(self, tokens: Tensor) -> list[Tensor]:
        patches = tokens[:, :, -self.grid[0] * self.grid[1] :]
        return [half.mean(0).transpose(1, 2).unflatten(2, self.grid) for half in patches.chunk(2)]

    def fit(self, data: oodbench.FitData) -> None:
        from anomalib.models.image.dinomaly.components import CosineHardMiningLoss

        mismatch = CosineHardMiningLoss()

        def loss(indices: Tensor) -> Tensor:
            step = int(self.decoder.steps)
            self.decoder.steps += 1
            return mismatch(*self.pairs(data.train.take(indices)), step)

        data.optimize(self.decoder, loss, len(data.train), self.training)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        from anomalib.models.components import GaussianBlur2d

        errors = [1 - functional.cosine_similarity(*pair) for pair in zip(*self.pairs(batch), strict=True)]
        heat = torch.stack(errors).mean(0)[:, None]
        heat = functional.interpolate(heat, batch.images.shape[2:], mode="bilinear", align_corners=True)
        blur = GaussianBlur2d(sigma=4, kernel_size=5).to(heat.device)
        smooth = blur(functional.interpolate(heat, SCORED_SIDE, mode="bilinear"))
        return oodbench.Scores(oodbench.image_scores(smooth[:, 0], self.top), heat[:, 0])
