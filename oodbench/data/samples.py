"""Samples: their names, labels and groups in memory, and their pixels on demand."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array, csgraph

from oodbench.cache.digests import digest
from oodbench.contract.kinds import SampleKind
from oodbench.data.images.kind import Images
from oodbench.data.labels.boxes import WHOLE
from oodbench.data.pixels import Pixels


class OnDemand(Protocol):
    """Gives the uint8 arrays of some rows when they are asked for."""

    shape: tuple[int, ...]  # of one row

    def __getitem__(self, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Details:
    """What a table of parts says about each row, beyond its pixels."""

    features: tuple[str, ...]
    templates: tuple[str, ...]
    feature: np.ndarray  # into `features`
    template: np.ndarray
    box: np.ndarray  # N×4
    scenes: "Samples | None"  # the whole images, if the rows are crops

    @classmethod
    def blank(cls, count: int) -> "Details":
        """Returns the details of whole images that have no feature and no template."""
        zeros = np.zeros(count, np.int64)
        return cls((), (), zeros, zeros, np.tile(WHOLE, (count, 1)), None)

    def __getitem__(self, which: np.ndarray | slice) -> "Details":
        columns = {name: getattr(self, name)[which] for name in ("feature", "template", "box")}
        return dataclasses.replace(self, scenes=None if self.scenes is None else self.scenes[which], **columns)

    def digest(self) -> str:
        columns = [column.tolist() for column in (self.feature, self.template, self.box.round(6))]
        return digest(self.features, self.templates, columns, None if self.scenes is None else self.scenes.digest())


@dataclass(frozen=True)
class Samples:
    file: OnDemand | np.ndarray  # the stored arrays: decoded on demand, or in memory
    rows: np.ndarray  # in that file
    ids: np.ndarray
    hashes: np.ndarray  # int64, of each decoded sample
    labels: np.ndarray  # into `classes`
    classes: tuple[str, ...]
    groups: np.ndarray  # int64; samples of one group are never split between roles, and are resampled together
    details: Details | None = None
    kind: SampleKind = field(default_factory=Images)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        columns = {name: getattr(self, name)[which] for name in ("rows", "ids", "hashes", "labels", "groups")}
        return dataclasses.replace(self, details=self.details and self.details[which], **columns)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one decoded sample."""
        return self.file.shape[1:] if isinstance(self.file, np.ndarray) else self.file.shape

    def read(self) -> np.ndarray:
        """Returns the decoded samples as one array, as their kind stores them."""
        return np.asarray(self.file[self.rows])

    def next_batch(self, part: slice) -> "Samples":
        """Returns these samples, while threads decode as many of those that follow them."""
        if isinstance(self.file, Pixels):
            self.file.read_ahead(self.rows[part.stop : 2 * part.stop - part.start])
        return self[part]

    def digest(self) -> str:
        content = hashlib.sha256(self.hashes.tobytes() + self.labels.astype(np.int64).tobytes()).hexdigest()
        return digest(content, self.details.digest()) if self.details else digest(content)


def spread(labels: np.ndarray, seed: int) -> np.ndarray:
    """Returns a seeded order in which every beginning has the classes in proportion."""
    order = np.random.default_rng(seed).permutation(len(labels))
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(position, kind="stable")]


def joined_groups(named: np.ndarray, hashes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Rows that share a group, an image or a pair, even through others, get one number, whatever their order."""
    images = np.unique(hashes, return_inverse=True)[1] + len(named)
    ends = np.vstack([np.column_stack([named, images]), images[pairs]])
    links = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(2 * len(named),) * 2)
    components = csgraph.connected_components(links, directed=False)[1][named]
    least = np.full(components.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(least, components, hashes)
    return least[components]
