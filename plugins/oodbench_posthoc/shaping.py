"""Energy after reshaping the pooled features that enter the head."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

import oodbench
from oodbench import precise, scoring
from oodbench_posthoc.defaults import AMPLE_PERCENTILE, default_percentile
from oodbench_posthoc.quantiles import quantile

_LARGEST_RATIO = 50  # its exponential still fits float32
# Shares of the activations' sum that ReAct's limit leaves.
_LEAST_KEPT = 0.6  # below this it clips the features themselves, not their tail
_USUALLY_KEPT = 0.9  # as the 90th percentile does of a ResNet-20's dense features


@dataclass
class _Shaping(oodbench.Detector):
    percentile: float | None = scoring(None)

    needs = {"features", "head"}

    def __post_init__(self) -> None:
        if self.percentile is not None and not 0 < self.percentile < 1:
            raise ValueError(f"percentile is a fraction between 0 and 1, not {self.percentile}")

    def score(self, batch: oodbench.Batch) -> Tensor:
        return -self.context.head(self.shape(batch.features)).logsumexp(1)

    def shape(self, features: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass
class React(_Shaping):
    """Clips features at a percentile of the training activations: by default 0.9, or higher if they are sparse."""

    citation = "Sun et al., ReAct: Out-of-distribution Detection With Rectified Activations, NeurIPS 2021"

    def calibrate(self, data: oodbench.FitData) -> None:
        if self.percentile is not None:
            self.limit = _activation_at(data.train, self.percentile)
            if self.limit == 0:
                raise ValueError(f"percentile is {self.percentile}, where the sparse features are still 0; raise it")
            return
        active = sum(int(batch.features.count_nonzero()) for batch in data.train)
        active_share = active / (len(data.train) * self.context.head.in_features)
        percentile = default_percentile(active_share)
        self.limit = _activation_at(data.train, percentile)
        if _share_kept(data.train, self.limit) < _LEAST_KEPT:  # as where idle features are near 0, but not 0
            while _share_kept(data.train, self.limit) < _USUALLY_KEPT:
                percentile = (1 + percentile) / 2
                self.limit = _activation_at(data.train, percentile)
        if percentile > AMPLE_PERCENTILE:
            data.note(f"percentile is {percentile:.4g}, to suit sparse features.")

    def shape(self, features: Tensor) -> Tensor:
        return features.clamp(max=self.limit)


def _activation_at(split: oodbench.Split, percentile: float) -> float:
    return quantile(lambda: (batch.features.cpu().numpy() for batch in split), percentile)


def _share_kept(split: oodbench.Split, limit: float) -> float:
    """Returns the share of the positive activations' sum that is left after clipping them at `limit`."""
    kept = 0.0
    total = 0.0
    for batch in split:
        kept += float(batch.features.clamp(max=limit).relu().sum())
        total += float(batch.features.relu().sum())
    return kept / total if total else 1.0


@dataclass
class Ash(_Shaping):
    """Zeroes each sample's features below a percentile, then scales the rest up (s), levels them (b) or not (p)."""

    percentile: float = scoring(0.65)
    variant: Literal["s", "b", "p"] = scoring("s")

    citation = "Djurisic et al., Extremely Simple Activation Shaping for Out-of-Distribution Detection, ICLR 2023"

    def shape(self, features: Tensor) -> Tensor:
        count = max(1, features.shape[1] - round(features.shape[1] * self.percentile))
        kept, where = features.topk(count)
        total = features.sum(1, keepdim=True)
        if self.variant == "s":
            kept = kept * (total / kept.sum(1, keepdim=True)).nan_to_num(0).clamp(max=_LARGEST_RATIO).exp()
        elif self.variant == "b":
            kept = (total / count).expand_as(kept)
        return torch.zeros_like(features).scatter(1, where, kept)


@dataclass
class Scale(_Shaping):
    """Scales all of a sample's features as ASH-S does, and zeroes none."""

    percentile: float = scoring(0.85)

    citation = "Xu et al., Scaling for Training Time and Post-hoc Out-of-distribution Detection Enhancement, ICLR 2024"

    def score(self, batch: oodbench.Batch) -> Tensor:
        percentiles = batch.features.new_full(batch.features.shape[:1], self.percentile)
        return scaled_energy(self.context.head, batch.features, scale_ratio(batch.features, percentiles))


def scale_ratio(features: Tensor, percentiles: Tensor) -> Tensor:
    """Returns the sum of each sample's features over the sum of those above its percentile."""
    width = features.shape[1]
    below = (width * precise(percentiles)).round(decimals=3)  # so that float32's error cannot tip a half
    counts = (width - below.round().long()).clamp(min=1)
    sums = features.sort(1, descending=True).values.cumsum(1)
    return (sums[:, -1] / sums.gather(1, counts[:, None] - 1)[:, 0]).nan_to_num(0).clamp(max=_LARGEST_RATIO)


def scaled_energy(head: nn.Linear, features: Tensor, ratios: Tensor) -> Tensor:
    return -head(features * ratios.exp()[:, None]).logsumexp(1)
