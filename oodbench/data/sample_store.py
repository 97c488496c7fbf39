"""Decodes the samples of one source, of any kind, and keeps them in the cache."""

import hashlib
import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import keys
from oodbench.cache.shards import Shards
from oodbench.contract.dataset import Records
from oodbench.errors import InputError, describe
from oodbench.files.atomic import cache_dir
from oodbench.protocol.schema import Input

SHARD_BYTES = 16_000_000  # of samples in a shard, which is also the most that decoding holds in memory
KEPT_BYTES = 1_000_000_000  # a list of items that decodes to more is not kept on disk, but decoded whenever it is read
THREADS = 4  # each holds one image at its full size
THREADED_FROM = 96 * 96  # pixels; smaller images take less time to decode than to hand to a thread


class SampleStore:
    """Reads like an array of the chosen items, decoded, and holds none of them in memory.

    Folds and random draws depend on each sample's decoded content. So an item that the cache has never seen is decoded
    at once, for its hash in `hashes`. The cache files it by the item's own bytes, so the others are not touched.
    A *position* counts among the chosen items.
    """

    def __init__(self, records: Records, chosen: np.ndarray, ids: np.ndarray, spec: Input, title: str) -> None:
        self.items = records.items
        self.chosen = chosen
        self.ids = ids
        self.spec = spec
        self.kind = spec.sample_kind
        self.shape = spec.stored_shape
        self._keeps_arrays = not len(chosen) or kept_bytes(records.items, len(chosen), spec) > 0
        self._ahead: dict[bytes, Future[np.ndarray]] = {}
        try:
            self._item_keys = keys.items(records, chosen)
        except OSError as error:
            raise InputError(f"{title} cannot be read: {describe(error)}") from error
        self._shards = Shards(cache_dir() / "samples" / keys.samples(spec, title, self._keeps_arrays))
        if len(self._shards.missing(self._item_keys)):
            with self._shards.claim(self._item_keys) as missing:
                self._add_to_cache(missing, title)
        self.hashes = self._shards.read(self._item_keys, "content")

    def __getstate__(self) -> dict[str, Any]:
        """A worker process is sent the items only if it has to decode them."""
        return {**vars(self), "items": None if self._keeps_arrays else self.items, "_ahead": {}}

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        if self._keeps_arrays:
            return self._shards.read(self._item_keys[positions], "array")
        started = self._ahead.pop(positions.tobytes(), None)
        arrays = started.result() if started else self._decode(positions)
        changed = positions[content_hashes(arrays) != self.hashes[positions]]
        if len(changed):
            raise InputError(f"{self.ids[changed[0]]} has changed since the run began. Run it again.")
        return arrays

    def item(self, position: int) -> Any:
        """Returns what a sample is decoded from, such as a file's path."""
        try:
            return self.items[self.chosen[position]]
        except Exception as error:
            raise self._unreadable(position, error) from error

    def read_ahead(self, positions: np.ndarray) -> None:
        """Starts decoding samples that will be read soon, so that the network need not wait for them."""
        if self._keeps_arrays or not len(positions):
            return
        background = ThreadPoolExecutor(1)
        self._ahead = dict(list(self._ahead.items())[-1:])  # keeps only the batch that is about to be read
        self._ahead[positions.tobytes()] = background.submit(self._decode, positions)
        background.shutdown(wait=False)

    def file_hashes(self) -> np.ndarray:
        """Returns a hash of each item's bytes, which `input` does not change. Items that decode alike share one."""
        return least_of_each_group(self._item_keys, self.hashes)

    def _add_to_cache(self, positions: np.ndarray, title: str) -> None:
        per_shard = max(1, SHARD_BYTES // _bytes_per_sample(self.spec))
        with progress.task(f"decoding {title}", len(positions)) as advance:
            for start in range(0, len(positions), per_shard):
                shard = positions[start : start + per_shard]
                arrays = self._decode(shard)
                columns = {"content": content_hashes(arrays)}
                if self._keeps_arrays:
                    columns["array"] = arrays
                self._shards.write(self._item_keys[shard], columns)
                advance(len(shard))

    def _decode(self, positions: np.ndarray) -> np.ndarray:
        """Items are fetched in order and a few at a time, as `Records` promises; only their decoding is spread out."""
        arrays = np.empty((len(positions), *self.shape), self.kind.dtype)
        uses_threads = self.kind.is_image and math.prod(self.shape[1:]) >= THREADED_FROM

        def decode(index: int, item: Any) -> None:
            try:
                arrays[index] = decode_sample(item, self.spec)
            except Exception as error:
                raise self._unreadable(positions[index], error) from error

        with ThreadPoolExecutor(THREADS) as threads:
            running: list[Future[None]] = []
            for index, position in enumerate(positions):
                if uses_threads:
                    running.append(threads.submit(decode, index, self.item(position)))
                else:
                    decode(index, self.item(position))
                if len(running) > 2 * THREADS:
                    running.pop(0).result()
            for task in running:
                task.result()
        return arrays

    def _unreadable(self, position: int, cause: Exception) -> InputError:
        return InputError(f"{self.ids[position]} cannot be read: {describe(cause)}")


def decode_sample(item: Any, spec: Input) -> np.ndarray:
    """Returns one item as its kind stores it. Raises ValueError if that has the wrong shape, or is not finite."""
    kind = spec.sample_kind
    stored = np.asarray(kind.decode(item, spec), kind.dtype)
    if stored.shape != spec.stored_shape:
        raise ValueError(f"it has the shape {stored.shape}, and the protocol's input has {spec.stored_shape}")
    if np.issubdtype(stored.dtype, np.floating) and not np.isfinite(stored).all():
        raise ValueError("it holds NaN or infinity")
    return stored


def kept_bytes(items: Any, count: int, spec: Input) -> int:
    """Returns the bytes that the cache keeps of so many items: none for a long list, which can be read in any order."""
    size = count * _bytes_per_sample(spec)
    return 0 if isinstance(items, list | tuple) and size > KEPT_BYTES else size


def _bytes_per_sample(spec: Input) -> int:
    return math.prod(spec.stored_shape) * np.dtype(spec.sample_kind.dtype).itemsize


def content_hash(raw: bytes) -> int:
    """Returns a hash of these bytes that fits an int64."""
    return int.from_bytes(hashlib.sha256(raw).digest()[:8], "little", signed=True)


def content_hashes(arrays: np.ndarray) -> np.ndarray:
    """Returns the hash of each decoded sample."""
    return np.array([content_hash(array.tobytes()) for array in arrays], np.int64)


def least_of_each_group(hashes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Gives each sample the least hash in its group, which names the group whatever the samples' order."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    least = np.full(len(distinct), np.iinfo(np.int64).max)
    np.minimum.at(least, group_of, hashes)
    return least[group_of]
