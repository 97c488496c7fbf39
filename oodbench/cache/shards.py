"""Arrays on disk, filed by a 64-bit hash of what each was made from. Adding some rewrites none of the others."""

import tokenize
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from oodbench.cache.digests import digest
from oodbench.contract.spreading import in_threads
from oodbench.cores import team_folder
from oodbench.files.atomic import atomic, locked


class Shards:
    """A folder of .npy files of records, each file named with its checksum. The first column is the hash."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shards: list[Path] = []
        self.hashes = np.empty(0, np.int64)  # sorted, with the shard and row of each in `places`
        self.places = np.empty((0, 2), np.int32)
        self._unindexed: list[np.ndarray] = []  # the hashes of the last shards, which `hashes` still lacks
        self._headers: dict[Path, tuple[np.dtype, int]] = {}  # each shard's type of record, and where those start
        self.refresh()

    def refresh(self) -> None:
        """Takes in the shards that other processes have added. A damaged one is deleted."""
        files = sorted(set(self.folder.glob("[!.]*.npy")) - set(self.shards))
        for file, hashes in zip(files, in_threads(_hashes_if_whole, files), strict=True):
            if hashes is None:
                file.unlink(missing_ok=True)
            else:
                self.shards.append(file)
                self._unindexed.append(hashes)

    def missing(self, hashes: np.ndarray) -> np.ndarray:
        """Returns the positions of the hashes that are not stored, each hash once."""
        self._index()
        unique, first = np.unique(hashes, return_index=True)
        stored = np.searchsorted(self.hashes, unique, "right") > np.searchsorted(self.hashes, unique)
        return np.sort(first[~stored])

    @contextmanager
    def claim(self, hashes: np.ndarray) -> Iterator[np.ndarray]:
        """Yields what is `missing`, while no other process computes the same records.

        The workers of one run want subsets that overlap. They take turns, and lend their cores while they wait.
        """
        turn = "team" if team_folder() else zlib.crc32(hashes.tobytes()) % 256
        with locked(self.folder / f"pass-{turn}"):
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
        self.shards.append(file)
        self._unindexed.append(np.array(hashes))

    def read(self, hashes: np.ndarray, column: str) -> np.ndarray:
        """Returns the stored rows. Each shard is mapped anew, so that pages once read do not pile up in memory."""
        self._index()
        shards, rows = self.places[np.searchsorted(self.hashes, hashes)].T
        result = None
        for shard in np.unique(shards) if len(hashes) else [0]:
            stored = self._mapped(self.shards[shard])[column]
            if result is None:
                result = np.empty((len(hashes), *stored.shape[1:]), stored.dtype)
            result[shards == shard] = stored[rows[shards == shard]]
        return np.asarray(result)

    def _mapped(self, file: Path) -> np.ndarray:
        """Parses a header only once. That takes longer than reading the samples of a training step."""
        if file not in self._headers:
            records = np.load(file, mmap_mode="r")
            self._headers[file] = records.dtype, records.offset
        dtype, offset = self._headers[file]
        return np.memmap(file, dtype, "r", offset)

    def _index(self) -> None:
        """Sorts the new shards' hashes in. Doing so after each one would take quadratic time."""
        if not self._unindexed:
            return
        places = [self.places]
        for number, new in enumerate(self._unindexed, len(self.shards) - len(self._unindexed)):
            places.append(np.stack([np.full(len(new), number), np.arange(len(new))], axis=1).astype(np.int32))
        hashes = np.concatenate([self.hashes, *self._unindexed])
        order = np.argsort(hashes, kind="stable")
        self.hashes = hashes[order]
        self.places = np.concatenate(places)[order]
        self._unindexed = []


def _hashes_if_whole(file: Path) -> np.ndarray | None:
    """Returns a shard's hashes, unless it lacks the checksum that its name gives."""
    try:
        records = np.load(file, mmap_mode="r")
        is_whole = f"{zlib.crc32(records.data):08x}" == file.stem.rpartition("-")[2]
        return np.array(records["hash"]) if is_whole else None
    except (ValueError, FileNotFoundError, EOFError, SyntaxError, tokenize.TokenError):
        return None
