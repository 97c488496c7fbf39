"""anomalib's models, fed from the protocol's shared backbone in place of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

import oodbench


class _GivenMaps(nn.Module):
    """Stands in for anomalib's own feature extractor."""

    maps: Any

    def forward(self, images: Tensor) -> Any:
        return self.maps


@dataclass
class FedModel(oodbench.Detector):
    layers: tuple[str, ...] = ()
    memory_gb: float = 3.0  # for the training patches; above it, a share of the images is used and the row says so

    needs = {"images", "maps"}

    def __post_init__(self) -> None:
        self.require_positive("memory_gb")
        if not self.layers:
            raise ValueError("layers must name at least one layer of the backbone")

    def map_layers(self) -> Sequence[str]:
        return self.layers

    def adopt(self, model: Any, extractor: str = "feature_extractor") -> None:
        self.model, self.given, model.layers = model, _GivenMaps(), list(self.layers)
        setattr(model, extractor, self.given)

    def forward(self, batch: oodbench.Batch) -> Any:
        self.given.maps = dict(batch.maps)
        return self.model(batch.images)

    def embed(self, data: oodbench.FitData, store: list[Tensor]) -> None:
        """In training mode, the model appends each batch's patches to `store`."""
        self.model.train()
        each = self.forward(data.train.take(torch.zeros(1, dtype=torch.long))).nbytes
        store.clear()
        affordable = int(self.memory_gb * 1e9 / (2 * each))  # joining the batches holds them twice
        if affordable < 2:
            raise ValueError(f"one image's patches take {each / 1e6:.3g} MB; raise memory_gb or lower the size")
        if affordable < len(data.train):
            data.note(
                f"only {affordable:,} training images fit in memory_gb = {self.memory_gb:g}; the rest are left out."
            )
        for batch in data.train.sample(affordable):
            self.forward(batch)

    def score(self, batch: oodbench.Batch) -> Tensor | oodbench.Scores:
        result = self.forward(batch)
        if result.anomaly_map is None:
            return result.pred_score.flatten()
        return oodbench.Scores(result.pred_score.flatten(), result.anomaly_map[:, 0])
