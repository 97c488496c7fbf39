"""Reads a user's batches once, and keeps on disk what a fit will need of them."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from oodbench.cache.shards import Shards
from oodbench.data.decoding import in_memory
from oodbench.data.samples import Samples
from oodbench.engine.backbones.expectations import SAMPLES
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.scales import Scale, require_scale, scale_of_training
from oodbench.errors import InputError
from oodbench.in_memory.user_data import UserBatch

HELD_BYTES = 64_000_000  # of inputs in memory, before they pass through the backbone


class Spool:
    """A store for `Samples`, which finds inputs by their hashes. Its temporary folder lasts as long as it does."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape  # of one sample
        self.folder = Path(tempfile.mkdtemp(prefix="oodbench-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._shards = Shards(self.folder / "inputs")
        self.scale: Scale | None = None  # of the first images that were read
        self.examples: UserBatch | None = None  # a random few of the training images, if they came as files or uint8

    def __getitem__(self, hashes: np.ndarray) -> np.ndarray:
        return self._shards.read(hashes, "inputs")

    def read(self, batches: Iterable[UserBatch], role: str, batch_builder: BatchBuilder) -> Samples:
        """Returns the samples of these batches, and fills the backbone's cache on the way."""
        all_hashes = [np.empty(0, np.int64)]
        all_labels = [np.empty(0, np.int64)]
        for batch in _joined(batches, role, self.shape):
            if batch.has_images:
                self._check_scale(batch, role)
            if batch.were_uint8 and role == "train":
                self._keep_examples(batch, seen=sum(map(len, all_hashes)))
            all_hashes.append(self._store(batch, role, batch_builder))
            all_labels.append(batch.labels)
        hashes = np.concatenate(all_hashes)
        ids = np.array([f"{role} sample {number}" for number in range(len(hashes))], dtype=object)
        return Samples(self, hashes, ids, hashes, np.concatenate(all_labels), classes=(), groups=hashes)

    def _store(self, batch: UserBatch, role: str, batch_builder: BatchBuilder) -> np.ndarray:
        """Keeps the backbone's outputs, and the inputs only if the detector reads them. Returns their hashes."""
        samples = in_memory(batch.arrays, [role] * len(batch))
        for extractor in batch_builder.cached:
            extractor.fill_cache(samples, role)
        if batch_builder.reads_pixels:
            new = self._shards.missing(samples.hashes)
            if len(new):
                self._shards.write(samples.hashes[new], {"inputs": batch.arrays[new]})
        return samples.hashes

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
        self.examples = _concatenate([earlier[staying], batch[joining]])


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
            yield _concatenate(held)
            held = []
            size = 0
    if held:
        yield _concatenate(held)


def _concatenate(batches: Sequence[UserBatch]) -> UserBatch:
    arrays = np.concatenate([batch.arrays for batch in batches])
    labels = np.concatenate([batch.labels for batch in batches])
    return UserBatch(arrays, labels, all(batch.were_uint8 for batch in batches))
