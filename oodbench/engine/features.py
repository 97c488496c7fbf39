"""A backbone's outputs on disk, filed by each sample's content. No sample passes through a backbone twice."""

import tokenize
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from oodbench.store.files import atomic, locked
from oodbench.store.keys import digest

SHARD_SAMPLES = 4096


class FeatureCache:
    """Shards are .npy files of records: hash, seconds, features and logits. Each is named with its checksum."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shards: list[Path] = []
        self.hashes = np.empty(0, np.int64)  # sorted, with the shard and row of each in `places`
        self.places = np.empty((0, 2), np.int32)
        self.refresh()

    def refresh(self) -> None:
        """Takes in the shards that other processes have added. A damaged one is deleted."""
        for file in sorted(set(self.folder.glob("[!.]*.npy")) - set(self.shards)):
            if _checksum(file) == file.stem.rpartition("-")[2]:
                self._index(file)
            else:
                file.unlink(missing_ok=True)

    def missing(self, hashes: np.ndarray) -> np.ndarray:
        """The positions of the hashes that are not stored, each hash once."""
        unique, first = np.unique(hashes, return_index=True)
        stored = np.searchsorted(self.hashes, unique, "right") > np.searchsorted(self.hashes, unique)
        return np.sort(first[~stored])

    @contextmanager
    def claim(self, hashes: np.ndarray) -> Iterator[np.ndarray]:
        """`missing`, while no other process computes the same samples."""
        with locked(self.folder / f"pass-{zlib.crc32(hashes.tobytes()) % 256}"):
            self.refresh()
            yield self.missing(hashes)

    def add(self, hashes: np.ndarray, features: np.ndarray, logits: np.ndarray, seconds: float) -> None:
        columns = [("hash", "i8"), ("seconds", "f4"), ("features", "f4", features.shape[1:])]
        records = np.empty(len(hashes), [*columns, ("logits", "f4", logits.shape[1:])])
        records["hash"], records["seconds"] = hashes, seconds / len(hashes)
        records["features"], records["logits"] = features, logits
        header = np.lib.format.header_data_from_array_1_0(records)
        name = f"{digest(hashes.tolist(), repr(header))}-{zlib.crc32(records.tobytes()):08x}.npy"
        with atomic(self.folder / name) as partial:
            np.save(partial, records)
        self._index(self.folder / name)

    def read(self, hashes: np.ndarray, column: str) -> np.ndarray:
        shards, rows = self.places[np.searchsorted(self.hashes, hashes)].T
        parts = [
            np.load(self.shards[shard], mmap_mode="r")[column][rows[shards == shard]] for shard in np.unique(shards)
        ]
        result = np.empty((len(hashes), *parts[0].shape[1:]), np.float32)
        for shard, part in zip(np.unique(shards), parts, strict=True):
            result[shards == shard] = part
        return result

    def _index(self, file: Path) -> None:
        new = np.array(np.load(file, mmap_mode="r")["hash"])
        places = np.stack([np.full(len(new), len(self.shards)), np.arange(len(new))], axis=1).astype(np.int32)
        self.shards.append(file)
        hashes = np.concatenate([self.hashes, new])
        order = np.argsort(hashes, kind="stable")
        self.hashes, self.places = hashes[order], np.concatenate([self.places, places])[order]


def _checksum(file: Path) -> str | None:
    try:
        return f"{zlib.crc32(np.load(file, mmap_mode='r').tobytes()):08x}"
    except (ValueError, OSError, EOFError, SyntaxError, tokenize.TokenError):
        return None
