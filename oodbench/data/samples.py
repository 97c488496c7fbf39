"""Samples: their names, labels and groups in memory, and their decoded arrays on demand."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array, csgraph

from oodbench.cache.digests import digest
from oodbench.contract.kinds import SampleKind
from oodbench.data.images.kind import Images
from oodbench.data.labels.boxes import WHOLE
from oodbench.data.sample_store import SampleStore, least_of_each_group
from oodbench.set_names import ORDER, VARIANT


class OnDemand(Protocol):
    """A store that gives the decoded samples at some positions when they are asked for."""

    shape: tuple[int, ...]  # of one sample

    def __getitem__(self, positions: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Details:
    """What a table of parts says about each sample, beyond its image."""

    features: tuple[str, ...]
    templates: tuple[str, ...]
    feature: np.ndarray  # into `features`
    template: np.ndarray  # into `templates`
    box: np.ndarray  # N×4
    scenes: "Samples | None"  # the whole images, if the samples are crops

    @classmethod
    def blank(cls, count: int) -> "Details":
        """Returns the details of whole images that have no feature and no template."""
        zeros = np.zeros(count, np.int64)
        return cls((), (), zeros, zeros, np.tile(WHOLE, (count, 1)), None)

    def __getitem__(self, which: np.ndarray | slice) -> "Details":
        columns = {name: getattr(self, name)[which] for name in ("feature", "template", "box")}
        scenes = None if self.scenes is None else self.scenes[which]
        return dataclasses.replace(self, scenes=scenes, **columns)

    def digest(self) -> str:
        """Returns a digest of all that a detector can learn from these details."""
        columns = [column.tolist() for column in (self.feature, self.template, self.box.round(6))]
        scenes = None if self.scenes is None else self.scenes.digest()
        return digest(self.features, self.templates, columns, scenes)


@dataclass(frozen=True)
class KnownDefects:
    """What is known of the defects of bad samples that may be learnt from."""

    kinds: np.ndarray  # of each sample; "" where it has no name
    masks: "Samples | None" = None  # at the input's size
    tile_of: np.ndarray | None = None  # if the samples are tiles, the hash of each one's whole image

    @classmethod
    def blank(cls, count: int) -> "KnownDefects":
        """Returns the defects of samples that have neither kinds nor masks."""
        return cls(np.full(count, ""))

    def __getitem__(self, which: np.ndarray | slice) -> "KnownDefects":
        return KnownDefects(**{name: column[which] for name, column in vars(self).items() if column is not None})

    def digest(self) -> str:
        """Returns a digest of the kinds and the masks."""
        return digest(self.kinds.tolist(), None if self.masks is None else self.masks.digest())


@dataclass(frozen=True)
class Samples:
    """An ordered selection of samples. Indexing gives a smaller selection, and only `read` touches their content."""

    store: OnDemand | np.ndarray  # the stored arrays: decoded on demand, or in memory
    positions: np.ndarray  # the position of each sample among those arrays
    ids: np.ndarray
    hashes: np.ndarray  # int64, of each decoded sample
    labels: np.ndarray  # into `classes`
    classes: tuple[str, ...]
    groups: np.ndarray  # int64; samples of one group are never split between roles, and are resampled together
    details: Details | None = None
    kind: SampleKind = field(default_factory=Images)
    defects: KnownDefects | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # a table's VARIANT, ORDER and BY columns

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        arrays = {name: getattr(self, name)[which] for name in ("positions", "ids", "hashes", "labels", "groups")}
        columns = {name: column[which] for name, column in self.columns.items()}
        details = self.details and self.details[which]
        defects = self.defects and self.defects[which]
        return dataclasses.replace(self, details=details, defects=defects, columns=columns, **arrays)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one decoded sample."""
        return self.store.shape[1:] if isinstance(self.store, np.ndarray) else self.store.shape

    def read(self) -> np.ndarray:
        """Returns the decoded samples as one array, as their kind stores them."""
        return np.asarray(self.store[self.positions])

    def next_batch(self, batch: slice) -> "Samples":
        """Returns the samples of this batch, and starts decoding the batch after it."""
        if isinstance(self.store, SampleStore):
            size = batch.stop - batch.start
            self.store.read_ahead(self.positions[batch.stop : batch.stop + size])
        return self[batch]

    def digest(self) -> str:
        """Returns a digest of the samples' content, labels, details, variants and times, in their order."""
        content = hashlib.sha256(self.hashes.tobytes() + self.labels.astype(np.int64).tobytes()).hexdigest()
        details = [self.details.digest()] if self.details else []
        columns = [self.columns[name].tolist() for name in (VARIANT, ORDER) if name in self.columns]
        return digest(content, *details, *columns)


def variants_of(samples: Samples) -> np.ndarray:
    """Returns each sample's variant. Samples without variants are all of one, whose name is empty."""
    return samples.columns.get(VARIANT, np.full(len(samples), ""))


def spread(labels: np.ndarray, seed: int) -> np.ndarray:
    """Returns a seeded order of the samples, whose first n have the classes in proportion for any n."""
    return interleave(labels, np.random.default_rng(seed).permutation(len(labels)))


def interleave(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Returns an order whose first n have the classes in proportion for any n. Each class keeps its given `order`."""
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(position, kind="stable")]


def joined_groups(named: np.ndarray, hashes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Returns a group for each sample, given its named group (from 0), its hash, and pairs of samples that are copies.

    Samples that share a name, a hash or a pair, even through others, get one group.
    """
    count = len(named)
    # A graph has a node for each name, and after those one for each distinct content.
    _, content_of = np.unique(hashes, return_inverse=True)
    content_nodes = count + content_of
    edges = np.vstack([np.column_stack([named, content_nodes]), content_nodes[pairs]])
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(2 * count, 2 * count))
    _, component_of = csgraph.connected_components(graph, directed=False)
    return least_of_each_group(hashes, component_of[named])
