"""Decoded samples, backed by a file in the cache."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench.store.keys import digest


@dataclass(frozen=True)
class Details:
    """What a table of parts says about each row, beyond its pixels."""

    features: tuple[str, ...]
    templates: tuple[str, ...]
    feature: np.ndarray  # into `features`
    template: np.ndarray
    box: np.ndarray  # N×4
    scenes: "Samples | None"  # the whole images, if the rows are crops

    def __getitem__(self, which: np.ndarray | slice) -> "Details":
        columns = {name: getattr(self, name)[which] for name in ("feature", "template", "box")}
        return dataclasses.replace(self, scenes=None if self.scenes is None else self.scenes[which], **columns)

    def digest(self) -> str:
        columns = [column.tolist() for column in (self.feature, self.template, self.box.round(6))]
        return digest(self.features, self.templates, columns, None if self.scenes is None else self.scenes.digest())


@dataclass(frozen=True)
class Samples:
    file: Path | np.ndarray  # a .npy of uint8 arrays, or the arrays themselves
    rows: np.ndarray  # in that file
    ids: np.ndarray
    hashes: np.ndarray  # int64, of each decoded sample
    labels: np.ndarray  # into `classes`
    classes: tuple[str, ...]
    groups: np.ndarray  # int64; samples of one group are never split between roles, and are resampled together
    details: Details | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        columns = {name: getattr(self, name)[which] for name in ("rows", "ids", "hashes", "labels", "groups")}
        return dataclasses.replace(self, details=self.details and self.details[which], **columns)

    def read(self) -> np.ndarray:
        """The file is mapped anew each time, so that pages once read do not pile up in the process."""
        return np.asarray((np.load(self.file, mmap_mode="r") if isinstance(self.file, Path) else self.file)[self.rows])

    def digest(self) -> str:
        content = hashlib.sha256(self.hashes.tobytes() + self.labels.astype(np.int64).tobytes()).hexdigest()
        return digest(content, self.details.digest()) if self.details else digest(content)


def spread(labels: np.ndarray, seed: int) -> np.ndarray:
    """A seeded order in which every beginning has the classes in proportion."""
    order = np.random.default_rng(seed).permutation(len(labels))
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(position, kind="stable")]
