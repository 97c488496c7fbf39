"""Decodes the samples of one source, of any kind, and keeps them in the cache."""

import hashlib
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import entries, keys
from oodbench.cache.shards import Shards
from oodbench.contract.dataset import Records
from oodbench.contract.spreading import in_threads
from oodbench.errors import InputError, describe
from oodbench.files.atomic import cache_dir
from oodbench.protocol.schema import Input

SHARD_BYTES = 16_000_000  # of samples in a shard
ALWAYS_KEPT_BYTES = 1_000_000_000  # of one source's decoded samples
KEPT_SHARE = 0.5  # of the free disk space, which a larger source may take
PIECE_BYTES = 100_000  # that a thread decodes at a time. Small samples are not worth handing over singly

Decoded = tuple[np.ndarray, np.ndarray]  # samples, and the hash of each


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
        self._ahead: dict[bytes, Future[Decoded]] = {}
        try:
            self._item_keys = keys.items(records, chosen)
        except OSError as error:
            raise InputError(f"{title} cannot be read: {describe(error)}") from error
        self._shards = Shards(cache_dir() / "samples" / keys.samples(spec, title, kept=True))
        unseen = len(self._shards.missing(self._item_keys))
        self._keeps_arrays = not unseen or kept_bytes(records.items, unseen, spec) > 0
        if not self._keeps_arrays:
            self._shards = Shards(cache_dir() / "samples" / keys.samples(spec, title, kept=False))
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
        arrays, hashes = started.result() if started else self._decode(positions)
        changed = positions[hashes != self.hashes[positions]]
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
        written = 0
        shard: list[Decoded] = []
        count = 0
        with progress.task(f"decoding {title}", len(positions)) as advance:
            for piece in self._decoded_pieces(positions):
                shard.append(piece)
                count += len(piece[0])
                advance(len(piece[0]))
                if count * bytes_per_sample(self.spec) >= SHARD_BYTES or written + count == len(positions):
                    self._write_shard(positions[written : written + count], shard)
                    written += count
                    shard = []
                    count = 0

    def _write_shard(self, positions: np.ndarray, pieces: list[Decoded]) -> None:
        arrays, hashes = map(np.concatenate, zip(*pieces, strict=True))
        columns = {"content": hashes, "array": arrays} if self._keeps_arrays else {"content": hashes}
        self._shards.write(self._item_keys[positions], columns)

    def _decode(self, positions: np.ndarray) -> Decoded:
        pieces = list(self._decoded_pieces(positions)) or [self._decode_piece([])]
        arrays, hashes = map(np.concatenate, zip(*pieces, strict=True))
        return arrays, hashes

    def _decoded_pieces(self, positions: np.ndarray) -> Iterator[Decoded]:
        """Images are decoded on all cores."""
        return (in_threads if self.kind.is_image else map)(self._decode_piece, self._pieces(positions))

    def _pieces(self, positions: np.ndarray) -> Iterator[list[tuple[int, Any]]]:
        """Fetches the items in order, as `Records` promises. A piece is small both before and after decoding."""
        decoded_bytes = bytes_per_sample(self.spec)
        piece = []
        size = 0
        for position in positions.tolist():
            item = self.item(position)
            piece.append((position, item))
            size += max(decoded_bytes, _bytes_held(item))
            if size >= PIECE_BYTES:
                yield piece
                piece = []
                size = 0
        if piece:
            yield piece

    def _decode_piece(self, items: list[tuple[int, Any]]) -> Decoded:
        """Each item comes after its position."""
        arrays = np.empty((len(items), *self.shape), self.kind.dtype)
        for index, (position, item) in enumerate(items):
            try:
                arrays[index] = decode_sample(item, self.spec)
            except Exception as error:
                raise self._unreadable(position, error) from error
        return arrays, content_hashes(arrays)

    def _unreadable(self, position: int, cause: Exception) -> InputError:
        return InputError(f"{self.ids[position]} cannot be read: {describe(cause)}")


def _bytes_held(item: Any) -> int:
    """An item of unknown size fills a piece. It may be a picture that holds an open file."""
    if isinstance(item, bytes | str):
        return len(item)
    return 0 if isinstance(item, Path) else getattr(item, "nbytes", PIECE_BYTES)


def decode_sample(item: Any, spec: Input) -> np.ndarray:
    """Returns one item as its kind stores it. Raises ValueError if that has the wrong shape, or is not finite."""
    kind = spec.sample_kind
    stored = np.asarray(kind.decode(item, spec), kind.dtype)
    if stored.shape != kind.stored_shape(spec):
        raise ValueError(f"it has the shape {stored.shape}, and the protocol's input has {spec.stored_shape}")
    if stored.dtype.kind == "f" and not np.isfinite(stored).all():
        raise ValueError("it holds NaN or infinity")
    return stored


def kept_bytes(items: Any, count: int, spec: Input) -> int:
    """Returns the bytes that the cache keeps of so many items: all, unless they are a long list and there is no room.

    A list can be read in any order, so it can be decoded whenever it is read.
    """
    size = count * bytes_per_sample(spec)
    is_long_list = isinstance(items, list | tuple) and size > ALWAYS_KEPT_BYTES
    return 0 if is_long_list and size > KEPT_SHARE * entries.free_bytes() else size


def bytes_per_sample(spec: Input) -> int:
    """Returns the size of one decoded sample."""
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
