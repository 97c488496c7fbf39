"""Arrays on disk, filed by a 64-bit hash of what each was made from. Adding some rewrites none of the others."""

import tokenize
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from oodbench.cache.digests import digest
from oodbench.files.atomic import atomic, locked


class Shards:
    """A folder of .npy files of records, each file named with its checksum. The first column is the hash."""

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
        """Returns the positions of the hashes that are not stored, each hash once."""
        unique, first = np.unique(hashes, return_index=True)
        stored = np.searchsorted(self.hashes, unique, "right") > np.searchsorted(self.hashes, unique)
        return np.sort(first[~stored])

    @contextmanager
    def claim(self, hashes: np.ndarray) -> Iterator[np.ndarray]:
        """Yields what is `missing`, while no other process computes the same records."""
        with locked(self.folder / f"pass-{zlib.crc32(hashes.tobytes()) % 256}"):
            self.refresh()
            yield self.missing(hashes)

    def write(self, hashes: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        """Adds one shard. Each column has a row for each hash."""
        columns = {"hash": hashes, **columns}
        records = np.empty(len(hashes), [(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
        for name, column in columns.items():
            records[name] = column
        file = self.folder / f"{digest(hashes.tolist())}-{zlib.crc32(records.data):08x}.npy"
        with atomic(file) as partial:
            np.save(partial, records)
        self._index(file)

    def read(self, hashes: np.ndarray, column: str) -> np.ndarray:
        """Returns the stored rows. Each shard is mapped anew, so that pages once read do not pile up in memory."""
        shards, rows = self.places[np.searchsorted(self.hashes, hashes)].T
        result = None
        for shard in np.unique(shards) if len(hashes) else [0]:
            stored = np.load(self.shards[shard], mmap_mode="r")[column]
            if result is None:
                result = np.empty((len(hashes), *stored.shape[1:]), stored.dtype)
            result[shards == shard] = stored[rows[shards == shard]]
        return np.asarray(result)

    def _index(self, file: Path) -> None:
        new = np.array(np.load(file, mmap_mode="r")["hash"])
        places = np.stack([np.full(len(new), len(self.shards)), np.arange(len(new))], axis=1).astype(np.int32)
        self.shards.append(file)
        hashes = np.concatenate([self.hashes, new])
        order = np.argsort(hashes, kind="stable")
        self.hashes = hashes[order]
        self.places = np.concatenate([self.places, places])[order]


def _checksum(file: Path) -> str | None:
    try:
        return f"{zlib.crc32(np.load(file, mmap_mode='r').tobytes()):08x}"
    except (ValueError, FileNotFoundError, EOFError, SyntaxError, tokenize.TokenError):
        return None
