"""Decoded samples, backed by a file in the cache."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench.store.keys import digest


@dataclass(frozen=True)
class Samples:
    file: Path  # a .npy of uint8 arrays
    rows: np.ndarray  # in that file
    ids: np.ndarray
    hashes: np.ndarray  # int64, of each decoded sample
    labels: np.ndarray  # into `classes`
    classes: tuple[str, ...]
    groups: np.ndarray  # int64; samples of one group are never split between roles, and are resampled together

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        columns = {name: getattr(self, name)[which] for name in ("rows", "ids", "hashes", "labels", "groups")}
        return dataclasses.replace(self, **columns)

    def read(self) -> np.ndarray:
        """The file is mapped anew each time, so that pages once read do not pile up in the process."""
        return np.asarray(np.load(self.file, mmap_mode="r")[self.rows])

    def digest(self) -> str:
        return digest(hashlib.sha256(self.hashes.tobytes() + self.labels.astype(np.int64).tobytes()).hexdigest())


def spread(labels: np.ndarray, seed: int) -> np.ndarray:
    """A seeded order in which every beginning has the classes in proportion."""
    order = np.random.default_rng(seed).permutation(len(labels))
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(position, kind="stable")]
