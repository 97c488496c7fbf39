"""Samples as one detector may see them."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import Batch
from oodbench.data.samples import Samples, spread
from oodbench.engine.feed import Feed
from oodbench.engine.providers import Supply

T = TypeVar("T")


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
        return self.each(self._batch)

    def _batch(self, part: Samples) -> Batch:
        return self._supply.batch(part, self._labelled)

    def each(self, step: Callable[[Samples], T]) -> Iterator[T]:
        """Yields the result of `step` for one batch of samples after another."""
        self._fill()
        supply, samples = self._supply, self._samples
        take = samples.next_batch if supply.reads_pixels else samples.__getitem__
        return supply.scorer.batches(len(self), supply.batch_size, lambda part: step(take(part)), self._title)

    def map(self, function: Callable[[Batch], Tensor]) -> Tensor:
        parts = list(self.each(lambda part: function(self._batch(part))))
        return torch.cat(parts) if parts else torch.empty(0, device=self._supply.scorer.device)

    def take(self, indices: Tensor) -> Batch:
        self._fill()
        return self._batch(self._samples[indices.cpu().numpy()])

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
        if any(feed.cache is None for feed in feeds):  # as in a bundle
            return self.map(lambda batch: getattr(batch, column))
        for feed in feeds:
            feed.fill(self._samples, self._title)
        parts = [feed.stored(self._samples, column) for feed in feeds]
        return self._supply.scorer.tensor(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))

    def _fill(self) -> None:
        if not self._filled:
            for feed in self._supply.cached:
                feed.fill(self._samples, self._title)
            self._filled = True
