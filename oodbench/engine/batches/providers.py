"""How each of a detector's `needs` is made. To add a need, add a provider to `PROVIDERS`."""

import copy
import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.contract.batch import Batch, Meta, Outputs
from oodbench.contract.randomness import mix
from oodbench.data.images.tiles import Tiling
from oodbench.data.samples import Details, Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor, to_inputs

Memo = Callable[[Hashable, Callable[[], Any]], Any]


@dataclass(frozen=True)
class Provider:
    """What one need adds to each batch and to the detector's context, and what it takes to make that."""

    values: Callable[["BatchValues"], Mapping[str, Any]] | None = None  # for the batch, by name
    module: Callable[[FeatureExtractor], nn.Module] | None = None  # for the context, from the first backbone
    pixels: bool = False  # it reads the decoded samples
    backbone: bool = False
    classifier: bool = False  # the backbone must have a head
    cached: bool = False  # it reads backbone outputs, which are kept on disk
    kind: str | None = None  # the only `input.kind` that has it


@dataclass(frozen=True)
class BatchBuilder:
    """Turns samples into the batches that one detector needs."""

    accelerator: Accelerator
    shape: tuple[int, ...]
    needs: Set[str]
    seed: int
    extractors: Sequence[FeatureExtractor] = ()
    layers: Sequence[str] = ()
    remembers: bool = False  # keep feature maps for the next time

    @property
    def providers(self) -> list[Provider]:
        return [provider for need, provider in PROVIDERS.items() if need in self.needs]

    @property
    def cached(self) -> Sequence[FeatureExtractor]:
        """The feeds whose outputs come from the cache. Maps are too large to store, so they need a new pass."""
        if not any(provider.cached for provider in self.providers):
            return ()
        extractors = self.extractors[1:] if "maps" in self.needs else self.extractors
        return [extractor for extractor in extractors if extractor.cache is not None]

    @property
    def reads_pixels(self) -> bool:
        return any(provider.pixels for provider in self.providers) or len(self.cached) < len(self.extractors)

    @property
    def batch_size(self) -> int:
        if not self.reads_pixels:
            return self.accelerator.size_for(None)
        return self.accelerator.size_for(
            max([math.prod(self.shape[1:]), *(extractor.pixels for extractor in self.extractors)])
        )

    def tiling(self, samples: Samples) -> Tiling | None:
        """Returns how these samples are cut, if they are images larger than the detector's input."""
        if samples.kind.is_image and len(samples) and samples.shape != self.shape:
            return Tiling(samples.shape[1:], self.shape[1:])
        return None

    def tiles(self, samples: Samples) -> Samples:
        """Returns the samples as the detector sees them: whole, or in tiles."""
        tiling = self.tiling(samples)
        return tiling.cut(samples) if tiling else samples

    def batch(self, samples: Samples, labelled: bool = False, memo: Memo | None = None) -> Batch:
        values = self.values(BatchValues(self, samples))
        if labelled:
            values["labels"] = self.accelerator.tensor(samples.labels)
        return Batch(mix(self.accelerator.tensor(samples.hashes), self.seed), values, memo)

    def values(self, ingredients: "BatchValues") -> dict[str, Any]:
        """Returns what the providers put into a batch, by name."""
        values: dict[str, Any] = {}
        for provider in self.providers:
            if provider.values:
                values.update(provider.values(ingredients))
        return values


@dataclass
class BatchValues:
    """What the providers of one batch share. Each is computed once, when it is first read."""

    batch_builder: BatchBuilder
    samples: Samples

    @functools.cached_property
    def inputs(self) -> Tensor:
        return to_inputs(self.samples, self.batch_builder.shape, self.batch_builder.accelerator)

    @functools.cached_property
    def scenes(self) -> Tensor:
        details = self.samples.details
        scenes = details.scenes if details and details.scenes else self.samples
        return to_inputs(scenes, self.batch_builder.shape, self.batch_builder.accelerator)

    @functools.cached_property
    def meta(self) -> Meta:
        details, tensor = (
            self.samples.details or Details.blank(len(self.samples)),
            self.batch_builder.accelerator.tensor,
        )
        return Meta(tensor(details.feature), tensor(details.template), tensor(details.box.astype(np.float32)))

    @functools.cached_property
    def outputs(self) -> list[Outputs]:
        batch_builder, outputs = self.batch_builder, []
        for position, extractor in enumerate(batch_builder.extractors):
            if extractor in batch_builder.cached:
                features, logits = extractor.stored(self.samples, "features"), extractor.stored(self.samples, "logits")
                outputs.append(
                    Outputs(batch_builder.accelerator.tensor(features), batch_builder.accelerator.tensor(logits))
                )
            else:
                outputs.append(extractor.live(self.inputs, batch_builder.layers if position == 0 else ()))
        return outputs

    @functools.cached_property
    def features(self) -> Tensor:
        return torch.cat([output.features for output in self.outputs], dim=1)


def _inputs(given: BatchValues) -> dict[str, Any]:
    return {"inputs": given.inputs}


def _outputs(given: BatchValues) -> dict[str, Any]:
    return {"outputs": given.outputs, "features": given.features}


def _maps(given: BatchValues) -> dict[str, Any]:
    """Stops the backbone at the last layer asked for, unless the detector needs its outputs as well."""
    batch_builder = given.batch_builder
    sides = batch_builder.extractors[0].network.shape[1:]
    if not batch_builder.layers or any(provider.cached for provider in batch_builder.providers):
        return {"maps": given.outputs[0].maps, "sides": sides, **_outputs(given)}
    if batch_builder.remembers:
        maps = batch_builder.extractors[0].remembered_maps(given.inputs, given.samples.hashes, batch_builder.layers)
    else:
        maps = batch_builder.extractors[0].maps(given.inputs, batch_builder.layers)
    return {"maps": maps, "sides": sides, "outputs": lambda: given.outputs, "features": lambda: given.features}


def _scenes(given: BatchValues) -> dict[str, Any]:
    return {"scenes": given.scenes}


def _meta(given: BatchValues) -> dict[str, Any]:
    return {"meta": given.meta}


PROVIDERS = {
    "images": Provider(_inputs, pixels=True, kind="image"),
    "sequences": Provider(_inputs, pixels=True, kind="sequence"),
    "inputs": Provider(_inputs, pixels=True),
    "scenes": Provider(_scenes, pixels=True),
    "meta": Provider(_meta),
    "features": Provider(_outputs, backbone=True, cached=True),
    "logits": Provider(_outputs, backbone=True, classifier=True, cached=True),
    "maps": Provider(_maps, pixels=True, backbone=True),
    "model": Provider(
        _inputs, lambda extractor: copy.deepcopy(extractor.network), pixels=True, backbone=True, classifier=True
    ),
    "head": Provider(module=lambda extractor: copy.deepcopy(extractor.network.head), backbone=True, classifier=True),
    "encoder": Provider(module=lambda extractor: copy.deepcopy(extractor.network).requires_grad_(True), backbone=True),
}


def needs_backbone(needs: Set[str]) -> bool:
    return any(PROVIDERS[need].backbone for need in needs)
