"""Reads a user's batches once, and keeps on disk what a fit will need of them."""

import dataclasses
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from oodbench.cache.shards import Shards
from oodbench.data.samples import Samples
from oodbench.data.scales import Scale, require_scale, scale_of_training
from oodbench.engine.backbones.expectations import SAMPLES
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.errors import InputError
from oodbench.in_memory.user_data import NO_SAMPLES, UserBatch

HELD_BYTES = 64_000_000  # of inputs in memory, before they pass through the backbone


class Spool:
    """A store for `Samples`, which finds inputs by their hashes. Its temporary folder lasts as long as it does."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape  # of one sample
        self.folder = Path(tempfile.mkdtemp(prefix="oodbench-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._shards = Shards(self.folder / "inputs")
        self.scale: Scale | None = None  # of the first images that were read
        self.examples: UserBatch | None = None  # a random few in-distribution images, if they came as files or uint8
        self.probes: np.ndarray | None = None  # the first inputs of the holdout, or else of the training data

    def __getitem__(self, hashes: np.ndarray) -> np.ndarray:
        return self._shards.read(hashes, "inputs")

    def read(self, batches: Iterable[UserBatch], role: str, batch_builder: BatchBuilder) -> Samples:
        """Returns the samples of these batches, and fills the backbone's cache on the way."""
        read: list[UserBatch] = []
        gives_examples = role != "outliers" and self.examples is None
        for batch in _joined(batches, role, self.shape):
            if batch.has_images:
                self._check_scale(batch, role)
            if batch.were_uint8 and gives_examples:
                self._keep_examples(batch, seen=sum(map(len, read)))
            if not read and role != "outliers":
                self.probes = batch.probes()
            self._store(batch, role, batch_builder)
            read.append(batch.without_arrays())
        samples = UserBatch.joined(read or [NO_SAMPLES]).as_samples(role)
        return dataclasses.replace(samples, store=self, positions=samples.hashes)

    def _store(self, batch: UserBatch, role: str, batch_builder: BatchBuilder) -> None:
        """Keeps the backbone's outputs, and the inputs only if the detector reads them."""
        for extractor in batch_builder.cached:
            extractor.fill_cache(batch.as_samples(role), role)
        if batch_builder.reads_pixels:
            new = self._shards.missing(batch.hashes)
            if len(new):
                self._shards.write(batch.hashes[new], {"inputs": batch.arrays[new]})

    def _check_scale(self, batch: UserBatch, role: str) -> None:
        if self.scale is None:
            self.scale = Scale.PIXELS if batch.were_uint8 else scale_of_training(batch.arrays)
        elif role != "train":
            require_scale(self.scale, batch.arrays, batch.were_uint8, f"the {role} data")

    def _keep_examples(self, batch: UserBatch, seen: int) -> None:
        """Keeps `examples` a uniform draw from this batch and the `seen` samples before it: reservoir sampling."""
        earlier = self.examples or batch[:0]
        random = np.random.default_rng(seen)
        count = min(SAMPLES, len(earlier) + len(batch))
        from_batch = random.hypergeometric(len(batch), seen, count)
        staying = random.permutation(len(earlier))[: count - from_batch]
        joining = random.permutation(len(batch))[:from_batch]
        self.examples = UserBatch.joined([earlier[staying], batch[joining]])


def _joined(batches: Iterable[UserBatch], role: str, shape: tuple[int, ...]) -> Iterator[UserBatch]:
    """Joins small batches, since each one that is stored becomes a file. All must have samples of this shape."""
    held: list[UserBatch] = []
    size = 0
    for batch in batches:
        if batch.arrays.shape[1:] != shape:
            raise InputError(f"the {role} data has samples of shape {batch.arrays.shape[1:]}, after others of {shape}.")
        held.append(batch)
        size += batch.arrays.nbytes
        if size >= HELD_BYTES:
            yield UserBatch.joined(held)
            held = []
            size = 0
    if held:
        yield UserBatch.joined(held)
