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
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.builder import BatchBuilder

T = TypeVar("T")


@dataclass
class SplitView:
    """The `Split` of the contract: samples that a detector reads in batches, with labels only if it may see them."""

    _batch_builder: BatchBuilder
    _samples: Samples
    _title: str
    _labelled: bool = False
    _fitting: bool = False
    _filled: bool = False

    def __len__(self) -> int:
        return len(self._samples)

    def __iter__(self) -> Iterator[Batch]:
        return self.each(self._batch)

    def _batch(self, some: Samples) -> Batch:
        return self._batch_builder.batch(some, self._labelled, fitting=self._fitting)

    def each(self, step: Callable[[Samples], T]) -> Iterator[T]:
        """Yields the result of `step` for one batch of samples after another."""
        self._fill_caches()
        builder = self._batch_builder
        for extractor in dict.fromkeys(builder.extractors):
            layers = builder.shared_layers_of(extractor)
            if layers:
                extractor.fill_maps(self._samples, layers, self._title)
        take = self._samples.next_batch if builder.reads_pixels else self._samples.__getitem__
        return builder.accelerator.batches(len(self), builder.batch_size, lambda span: step(take(span)), self._title)

    def map(self, function: Callable[[Batch], Tensor]) -> Tensor:
        results = list(self.each(lambda some: function(self._batch(some))))
        return torch.cat(results) if results else torch.empty(0, device=self._batch_builder.accelerator.device)

    def take(self, indices: Tensor) -> Batch:
        self._fill_caches()
        return self._batch(self._samples[indices.cpu().numpy()])

    def sample(self, count: int | None) -> "SplitView":
        chosen = np.sort(spread(self._samples.labels, 0)[:count])
        return dataclasses.replace(self, _samples=self._samples[chosen])

    @property
    def features(self) -> Tensor:
        return self._column("features", self._batch_builder.extractors)

    @property
    def logits(self) -> Tensor:
        return self._column("logits", self._batch_builder.extractors[:1])

    @property
    def labels(self) -> Tensor:
        if not self._labelled:
            raise LookupError(f'{self._title} has labels only for a detector with "labels" in `uses`')
        if (self._samples.labels < 0).any():
            raise LookupError(f"{self._title} has classes that the training set lacks")
        return self._batch_builder.accelerator.tensor(self._samples.labels.copy())

    @property
    def groups(self) -> Tensor:
        return self._batch_builder.accelerator.tensor(self._samples.groups.copy())

    def _column(self, column: str, extractors: Sequence[FeatureExtractor]) -> Tensor:
        if not extractors:
            raise LookupError(f'add "{column}" to the detector\'s `needs`')
        if any(extractor.cache is None for extractor in extractors):  # as in a bundle
            return self.map(lambda batch: getattr(batch, column))
        for extractor in extractors:
            extractor.fill_cache(self._samples, self._title)
        columns = [extractor.cached_column(self._samples, column) for extractor in extractors]
        return self._batch_builder.accelerator.tensor(
            columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
        )

    def _fill_caches(self) -> None:
        if not self._filled:
            for extractor in self._batch_builder.cached:
                extractor.fill_cache(self._samples, self._title)
            self._filled = True
