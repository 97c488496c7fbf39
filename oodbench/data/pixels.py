"""The decoded images, or sequences, of one source."""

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

SHARD_BYTES = 16_000_000  # of pixels in a shard, which is also the most that decoding holds in memory
KEPT_BYTES = 1_000_000_000  # a list of images that decodes to more is not kept on disk, but decoded whenever it is read
THREADS = 4  # each holds one image at its full size
THREADED_FROM = 96 * 96  # pixels; smaller images take less time to decode than to hand to a thread


class Pixels:
    """Reads like a uint8 array with a row for each chosen item, and holds none of them in memory.

    Folds and random draws depend on each sample's decoded content. So an item that the cache has never seen is decoded
    at once, for its hash in `hashes`; the cache files it by the item's own bytes, so the others are not touched.
    """

    def __init__(self, records: Records, chosen: np.ndarray, ids: np.ndarray, spec: Input, title: str) -> None:
        self.items, self.chosen, self.ids, self.spec = records.items, chosen, ids, spec
        self.kind = spec.sample_kind
        self.shape = spec.stored_shape
        self.kept = not len(chosen) or kept_bytes(records.items, len(chosen), spec) > 0
        self._ahead: dict[bytes, Future[np.ndarray]] = {}
        try:
            self._keys = keys.items(records, chosen)
        except OSError as error:
            raise InputError(f"{title} cannot be read: {describe(error)}") from error
        self._shards = Shards(cache_dir() / "samples" / keys.samples(spec, title, self.kept))
        if len(self._shards.missing(self._keys)):
            with self._shards.claim(self._keys) as missing:
                self._add(missing, title)
        self.hashes = self._shards.read(self._keys, "content")

    def __getstate__(self) -> dict[str, Any]:
        """A worker process is sent the items only if it has to decode them."""
        return {**vars(self), "items": None if self.kept else self.items, "_ahead": {}}

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if self.kept:
            return self._shards.read(self._keys[rows], "pixels")
        started = self._ahead.pop(rows.tobytes(), None)
        pixels = started.result() if started else self._decode(rows)
        if len(changed := rows[content_hashes(pixels) != self.hashes[rows]]):
            raise InputError(f"{self.ids[changed[0]]} has changed since the run began. Run it again.")
        return pixels

    def read_ahead(self, rows: np.ndarray) -> None:
        """Starts decoding rows that will be read soon, so that the network need not wait for them."""
        if self.kept or not len(rows):
            return
        background = ThreadPoolExecutor(1)
        self._ahead = dict(list(self._ahead.items())[-1:])  # the batch that is about to be read
        self._ahead[rows.tobytes()] = background.submit(self._decode, rows)
        background.shutdown(wait=False)

    def file_hashes(self) -> np.ndarray:
        """Returns a hash of each item's bytes, which `input` does not change. Items that decode alike share one."""
        contents, alike = np.unique(self.hashes, return_inverse=True)
        least = np.full(len(contents), np.iinfo(np.int64).max)
        np.minimum.at(least, alike, self._keys)
        return least[alike]

    def _add(self, rows: np.ndarray, title: str) -> None:
        size = max(1, SHARD_BYTES // math.prod(self.shape))
        with progress.task(f"decoding {title}", len(rows)) as advance:
            for start in range(0, len(rows), size):
                shard = rows[start : start + size]
                pixels = self._decode(shard)
                columns = {"content": content_hashes(pixels)}
                if self.kept:
                    columns["pixels"] = pixels
                self._shards.write(self._keys[shard], columns)
                advance(len(shard))

    def _decode(self, rows: np.ndarray) -> np.ndarray:
        """Items are fetched in order and a few at a time, as `Records` promises; only their decoding is spread out."""
        pixels = np.empty((len(rows), *self.shape), self.kind.dtype)

        def decode(position: int, item: Any) -> None:
            try:
                pixels[position] = decode_sample(item, self.spec)
            except Exception as error:
                raise InputError(f"{self.ids[rows[position]]} cannot be read: {describe(error)}") from error

        with ThreadPoolExecutor(THREADS) as threads:
            running: list[Future[None]] = []
            for position, row in enumerate(rows):
                item = self.item(row)
                if math.prod(self.shape[1:]) < THREADED_FROM:
                    decode(position, item)
                else:
                    running.append(threads.submit(decode, position, item))
                if len(running) > 2 * THREADS:
                    running.pop(0).result()
            for task in running:
                task.result()
        return pixels

    def item(self, row: int) -> Any:
        """Returns what a row is decoded from, such as a file's path."""
        try:
            return self.items[self.chosen[row]]
        except Exception as error:
            raise InputError(f"{self.ids[row]} cannot be read: {describe(error)}") from error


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
    size = count * math.prod(spec.stored_shape) * np.dtype(spec.sample_kind.dtype).itemsize
    return 0 if isinstance(items, list | tuple) and size > KEPT_BYTES else size


def content_hash(raw: bytes) -> int:
    return int.from_bytes(hashlib.sha256(raw).digest()[:8], "little", signed=True)


def content_hashes(arrays: np.ndarray) -> np.ndarray:
    return np.array([content_hash(array.tobytes()) for array in arrays], np.int64)
