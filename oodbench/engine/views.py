"""Samples as one detector may see them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import Batch, Meta, Outputs
from oodbench.contract.detector import INPUT_NEEDS
from oodbench.contract.randomness import mix
from oodbench.data.boxes import WHOLE
from oodbench.data.samples import Samples, spread
from oodbench.engine.feed import Feed, to_inputs
from oodbench.engine.scorer import Scorer

T = TypeVar("T")
Memo = Callable[[Hashable, Callable[[], Any]], Any]


@dataclass(frozen=True)
class Supply:
    """Turns samples into the batches that a detector needs."""

    scorer: Scorer
    shape: tuple[int, ...]
    needs: Set[str]
    seed: int
    feeds: Sequence[Feed] = ()
    layers: Sequence[str] = ()
    remembers: bool = False  # keep feature maps for the next time

    @property
    def cached(self) -> Sequence[Feed]:
        """The feeds whose outputs come from the cache. Maps are too large to store, so they need a new pass."""
        if not self.needs & {"features", "logits"}:
            return ()
        return [feed for feed in self.feeds["maps" in self.needs :] if feed.cache is not None]

    @property
    def batch_size(self) -> int:
        if not self.needs & {*INPUT_NEEDS, "maps", "model", "scenes"} and len(self.cached) == len(self.feeds):
            return self.scorer.size_for(None)
        return self.scorer.size_for(max([math.prod(self.shape[1:]), *(feed.pixels for feed in self.feeds)]))

    def batch(self, samples: Samples, labelled: bool = False, memo: Memo | None = None) -> Batch:
        values: dict[str, Any] = {}
        tensor, cached = self.scorer.tensor, self.cached
        feeds = self.feeds if self.needs & {"features", "logits", "maps"} else ()
        wants_inputs = bool(self.needs & {*INPUT_NEEDS, "model"})
        if wants_inputs or len(cached) < len(feeds):
            inputs = to_inputs(samples.read(), self.shape, self.scorer)
        if "maps" in self.needs and self.layers and not self.needs & {"features", "logits"}:
            feed, layers = feeds[0], self.layers
            maps = feed.remembered_maps(inputs, samples.hashes, layers) if self.remembers else feed.maps(inputs, layers)
            whole = dataclasses.replace(self, needs={*self.needs, "features"})
            rest = functools.cache(lambda: whole.batch(samples))
            values |= {"maps": maps, "outputs": lambda: rest().outputs, "features": lambda: rest().features}
            feeds = ()
        outputs = [
            Outputs(tensor(feed.stored(samples, "features")), tensor(feed.stored(samples, "logits")))
            if feed in cached
            else feed.live(inputs, self.layers if feed is feeds[0] else ())
            for feed in feeds
        ]
        if wants_inputs:
            values["inputs"] = inputs
        if outputs:
            values |= {"outputs": outputs, "features": torch.cat([output.features for output in outputs], dim=1)}
        if "maps" in self.needs and outputs:
            values["maps"] = outputs[0].maps
        if "scenes" in self.needs:
            scenes = samples.details and samples.details.scenes
            values["scenes"] = to_inputs((scenes or samples).read(), self.shape, self.scorer)
        if "meta" in self.needs:
            values["meta"] = self._meta(samples)
        if labelled:
            values["labels"] = tensor(samples.labels)
        return Batch(mix(tensor(samples.hashes), self.seed), values, memo)

    def _meta(self, samples: Samples) -> Meta:
        tensor = self.scorer.tensor
        if details := samples.details:
            return Meta(tensor(details.feature), tensor(details.template), tensor(details.box.astype(np.float32)))
        zeros, whole = np.zeros(len(samples), np.int64), np.tile(np.array(WHOLE, np.float32), (len(samples), 1))
        return Meta(tensor(zeros), tensor(zeros), tensor(whole))


@dataclass
class View:
    """The `Split` of the contract."""

    _supply: Supply
    _samples: Samples
    _title: str
    _labelled: bool = False
    _filled: bool = False

    def __len__(self) -> int:
        return len(self._samples)

    def __iter__(self) -> Iterator[Batch]:
        return self.each(lambda part: self._supply.batch(part, self._labelled))

    def each(self, step: Callable[[Samples], T]) -> Iterator[T]:
        self._fill()
        supply = self._supply
        return supply.scorer.batches(len(self), supply.batch_size, lambda part: step(self._samples[part]), self._title)

    def map(self, function: Callable[[Batch], Tensor]) -> Tensor:
        parts = list(self.each(lambda part: function(self._supply.batch(part, self._labelled))))
        return torch.cat(parts) if parts else torch.empty(0, device=self._supply.scorer.device)

    def take(self, indices: Tensor) -> Batch:
        self._fill()
        return self._supply.batch(self._samples[indices.cpu().numpy()], self._labelled)

    def sample(self, count: int | None) -> "View":
        chosen = np.sort(spread(self._samples.labels, 0)[:count])
        return dataclasses.replace(self, _samples=self._samples[chosen])

    @property
    def features(self) -> Tensor:
        return self._column("features", self._supply.feeds)

    @property
    def logits(self) -> Tensor:
        return self._column("logits", self._supply.feeds[:1])

    @property
    def labels(self) -> Tensor:
        if not self._labelled:
            raise LookupError(f'{self._title} has labels only for a detector with "labels" in `uses`')
        if (self._samples.labels < 0).any():
            raise LookupError(f"{self._title} has classes that the training set lacks")
        return self._supply.scorer.tensor(self._samples.labels.copy())

    def _column(self, column: str, feeds: Sequence[Feed]) -> Tensor:
        if not feeds:
            raise LookupError(f'add "{column}" to the detector\'s `needs`')
        for feed in feeds:
            feed.fill(self._samples, self._title)
        parts = [feed.stored(self._samples, column) for feed in feeds]
        return self._supply.scorer.tensor(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))

    def _fill(self) -> None:
        if not self._filled:
            for feed in self._supply.cached:
                feed.fill(self._samples, self._title)
            self._filled = True
