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
from oodbench.data.samples import Details, Samples
from oodbench.data.tiles import Tiling
from oodbench.engine.feed import Feed, to_inputs
from oodbench.engine.scorer import Scorer

Memo = Callable[[Hashable, Callable[[], Any]], Any]


@dataclass(frozen=True)
class Provider:
    """What one need adds to each batch and to the detector's context, and what it takes to make that."""

    values: Callable[["Ingredients"], Mapping[str, Any]] | None = None  # for the batch, by name
    module: Callable[[Feed], nn.Module] | None = None  # for the context, from the first backbone
    pixels: bool = False  # it reads the decoded samples
    backbone: bool = False
    classifier: bool = False  # the backbone must have a head
    cached: bool = False  # it reads backbone outputs, which are kept on disk
    kind: str | None = None  # the only `input.kind` that has it


@dataclass(frozen=True)
class Supply:
    """Turns samples into the batches that one detector needs."""

    scorer: Scorer
    shape: tuple[int, ...]
    needs: Set[str]
    seed: int
    feeds: Sequence[Feed] = ()
    layers: Sequence[str] = ()
    remembers: bool = False  # keep feature maps for the next time

    @property
    def providers(self) -> list[Provider]:
        return [provider for need, provider in PROVIDERS.items() if need in self.needs]

    @property
    def cached(self) -> Sequence[Feed]:
        """The feeds whose outputs come from the cache. Maps are too large to store, so they need a new pass."""
        if not any(provider.cached for provider in self.providers):
            return ()
        feeds = self.feeds[1:] if "maps" in self.needs else self.feeds
        return [feed for feed in feeds if feed.cache is not None]

    @property
    def reads_pixels(self) -> bool:
        return any(provider.pixels for provider in self.providers) or len(self.cached) < len(self.feeds)

    @property
    def batch_size(self) -> int:
        if not self.reads_pixels:
            return self.scorer.size_for(None)
        return self.scorer.size_for(max([math.prod(self.shape[1:]), *(feed.pixels for feed in self.feeds)]))

    def tiling(self, samples: Samples) -> Tiling | None:
        """Returns how these samples are cut, if they are images larger than the detector's input."""
        if len(self.shape) == 3 and len(samples) and samples.shape != self.shape:
            return Tiling(samples.shape[1:], self.shape[1:])
        return None

    def tiles(self, samples: Samples) -> Samples:
        """Returns the samples as the detector sees them: whole, or in tiles."""
        tiling = self.tiling(samples)
        return tiling.cut(samples) if tiling else samples

    def batch(self, samples: Samples, labelled: bool = False, memo: Memo | None = None) -> Batch:
        values = self.values(Ingredients(self, samples))
        if labelled:
            values["labels"] = self.scorer.tensor(samples.labels)
        return Batch(mix(self.scorer.tensor(samples.hashes), self.seed), values, memo)

    def values(self, ingredients: "Ingredients") -> dict[str, Any]:
        """Returns what the providers put into a batch, by name."""
        values: dict[str, Any] = {}
        for provider in self.providers:
            if provider.values:
                values.update(provider.values(ingredients))
        return values


@dataclass
class Ingredients:
    """What the providers of one batch share. Each is computed once, when it is first read."""

    supply: Supply
    samples: Samples

    @functools.cached_property
    def inputs(self) -> Tensor:
        return to_inputs(self.samples.read(), self.supply.shape, self.supply.scorer)

    @functools.cached_property
    def scenes(self) -> Tensor:
        details = self.samples.details
        scenes = details.scenes if details and details.scenes else self.samples
        return to_inputs(scenes.read(), self.supply.shape, self.supply.scorer)

    @functools.cached_property
    def meta(self) -> Meta:
        details, tensor = self.samples.details or Details.blank(len(self.samples)), self.supply.scorer.tensor
        return Meta(tensor(details.feature), tensor(details.template), tensor(details.box.astype(np.float32)))

    @functools.cached_property
    def outputs(self) -> list[Outputs]:
        supply, outputs = self.supply, []
        for position, feed in enumerate(supply.feeds):
            if feed in supply.cached:
                features, logits = feed.stored(self.samples, "features"), feed.stored(self.samples, "logits")
                outputs.append(Outputs(supply.scorer.tensor(features), supply.scorer.tensor(logits)))
            else:
                outputs.append(feed.live(self.inputs, supply.layers if position == 0 else ()))
        return outputs

    @functools.cached_property
    def features(self) -> Tensor:
        return torch.cat([output.features for output in self.outputs], dim=1)


def _inputs(given: Ingredients) -> dict[str, Any]:
    return {"inputs": given.inputs}


def _outputs(given: Ingredients) -> dict[str, Any]:
    return {"outputs": given.outputs, "features": given.features}


def _maps(given: Ingredients) -> dict[str, Any]:
    """Stops the backbone at the last layer asked for, unless the detector needs its outputs as well."""
    supply = given.supply
    sides = supply.feeds[0].network.shape[1:]
    if not supply.layers or any(provider.cached for provider in supply.providers):
        return {"maps": given.outputs[0].maps, "sides": sides, **_outputs(given)}
    if supply.remembers:
        maps = supply.feeds[0].remembered_maps(given.inputs, given.samples.hashes, supply.layers)
    else:
        maps = supply.feeds[0].maps(given.inputs, supply.layers)
    return {"maps": maps, "sides": sides, "outputs": lambda: given.outputs, "features": lambda: given.features}


def _scenes(given: Ingredients) -> dict[str, Any]:
    return {"scenes": given.scenes}


def _meta(given: Ingredients) -> dict[str, Any]:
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
    "model": Provider(_inputs, lambda feed: copy.deepcopy(feed.network), pixels=True, backbone=True, classifier=True),
    "head": Provider(module=lambda feed: copy.deepcopy(feed.network.head), backbone=True, classifier=True),
    "encoder": Provider(module=lambda feed: copy.deepcopy(feed.network).requires_grad_(True), backbone=True),
}


def needs_backbone(needs: Set[str]) -> bool:
    return any(PROVIDERS[need].backbone for need in needs)
