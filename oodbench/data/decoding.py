"""Selects from a source and decodes the selection once."""

from collections.abc import Sequence

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.contract.kinds import SampleKind
from oodbench.data.images.kind import Images
from oodbench.data.parts.source_parts import with_views_joined
from oodbench.data.pixels import Pixels, content_hashes
from oodbench.data.samples import Details, Samples, spread
from oodbench.data.sources.files import readable
from oodbench.data.sources.slices import in_slice
from oodbench.data.sources.tables import normalise
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import EACH, Input, Source

NO_CLASS = "all"


def load(
    records: Records, source: Source, spec: Input, seed: int, each: str | None = None, keep_folds: bool = False
) -> Samples:
    labels, classes = _labels(records)
    chosen = select(records, source, seed, each)
    if source.limit:
        chosen = np.sort(chosen[spread(labels[chosen], seed)[: source.limit]])
    ids = np.array([readable(f"{source.label}/{records.ids[i] if records.ids else i}") for i in chosen], dtype=object)
    pixels = Pixels(records, chosen, ids, spec, source.label)
    groups = pixels.file_hashes() if keep_folds else pixels.hashes
    groups = with_views_joined(groups, records, chosen, source)
    return Samples(
        pixels, np.arange(len(chosen)), ids, pixels.hashes, labels[chosen], classes, groups, kind=pixels.kind
    )


def _labels(records: Records) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns each sample's label, and the names of the classes."""
    if records.labels is None:
        return np.zeros(len(records.items), np.int64), (NO_CLASS,)
    labels = np.asarray(records.labels, np.int64)
    return labels, tuple(records.classes or map(str, range(labels.max(initial=0) + 1)))


def select(records: Records, source: Source, seed: int, each: str | None) -> np.ndarray:
    """Returns the positions of the samples that are in the source's classes and its slice, before any `limit`."""
    if (source.classes or source.exclude) and records.labels is None:
        raise InputError(f"{source.label} has no labels to select classes by.")
    labels, classes = _labels(records)

    def find(name: str) -> int:
        """Returns the label of a class, given its name or else its number."""
        name = each if each and name == EACH else name
        name = {normalise(alias): known for alias, known in records.aliases.items()}.get(normalise(name), name)
        normalised = [normalise(known) for known in classes]
        if normalise(name) in normalised:
            return classes.index(name) if name in classes else normalised.index(normalise(name))
        if name.isdecimal() and int(name) < len(classes) and not any(known.isdecimal() for known in classes):
            return int(name)
        raise InputError(f"{source.label} has no class '{name}'. {suggest(name, classes)}")

    wanted = [find(name) for name in source.classes or ()]
    keep = ~np.isin(labels, [find(name) for name in source.exclude or ()])
    if wanted:
        keep &= np.isin(labels, wanted)
    chosen = np.flatnonzero(keep)
    if empty := sorted(set(wanted) - set(labels[chosen])):
        raise InputError(f"{source.label} has no samples of class '{classes[empty[0]]}'.")
    if not len(chosen):
        raise InputError(f"nothing is left of {source.label} after selecting classes.")
    sliced = chosen[in_slice(records, labels, source, seed)[chosen]]
    if not len(sliced):
        raise InputError(f"{source.title} holds none of the {len(chosen):,} samples. Widen its `slice`.")
    return sliced


def in_memory(
    arrays: np.ndarray, names: Sequence[str], details: Details | None = None, kind: SampleKind | None = None
) -> Samples:
    """Returns arrays that are already decoded as samples, by default images. They are not cached."""
    hashes, rows = content_hashes(arrays), np.arange(len(arrays))
    return Samples(
        arrays, rows, np.array(names, dtype=object), hashes, np.zeros_like(rows), (), hashes, details, kind or Images()
    )
