"""Turns a source's records into `Samples`: selects by class, slice and limit, and decodes the selection."""

from collections.abc import Mapping, Sequence

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.contract.kinds import SampleKind
from oodbench.data.images.kind import Images
from oodbench.data.parts.source_parts import with_views_joined
from oodbench.data.sample_store import SampleStore, content_hashes
from oodbench.data.samples import Details, Samples, spread
from oodbench.data.sources.listing import storable_name
from oodbench.data.sources.slices import in_slice
from oodbench.data.sources.tables import normalise
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import EACH, Input, Source

NO_CLASS = "all"  # the one class of a source without labels


def load(
    records: Records, source: Source, spec: Input, seed: int, each: Sequence[str] = (), keep_folds: bool = False
) -> Samples:
    """Returns the samples that a source selects. `each` has the classes that `$each` stands for.

    With `keep_folds`, groups follow from the files' bytes, so that another `input` gives the same folds.
    """
    labels, classes = _labels(records)
    chosen = _within_limit(records, source, seed, each)
    names = records.ids or range(len(labels))
    ids = np.array([storable_name(f"{source.label}/{names[position]}") for position in chosen], dtype=object)
    store = SampleStore(records, chosen, ids, spec, source.label)
    contents = store.file_hashes() if keep_folds else store.hashes
    groups = with_views_joined(contents, records, chosen, source)
    return Samples(store, np.arange(len(chosen)), ids, store.hashes, labels[chosen], classes, groups, kind=store.kind)


def selected_classes(records: Records, source: Source, seed: int) -> tuple[str, ...]:
    """Returns the classes of the samples that `load` would give, and decodes none."""
    labels, classes = _labels(records)
    return tuple(classes[label] for label in np.unique(labels[_within_limit(records, source, seed, ())]))


def _within_limit(records: Records, source: Source, seed: int, each: Sequence[str]) -> np.ndarray:
    chosen = select(records, source, seed, each)
    if not source.limit:
        return chosen
    labels, _ = _labels(records)
    return np.sort(chosen[spread(labels[chosen], seed)[: source.limit]])


def select(records: Records, source: Source, seed: int, each: Sequence[str]) -> np.ndarray:
    """Returns the positions of the samples that are in the source's classes and its slice, before any `limit`."""
    chosen = _in_classes(records, source, each)
    labels, _ = _labels(records)
    is_in_slice = in_slice(records, labels, source, seed)
    sliced = chosen[is_in_slice[chosen]]
    if not len(sliced):
        raise InputError(f"{source.title} holds none of the {len(chosen):,} samples. Widen its `slice`.")
    return sliced


def classes_in(records: Records) -> list[str]:
    """Returns the names of the classes that have samples, in the order of their labels."""
    labels, classes = _labels(records)
    return list(dict.fromkeys(classes[label] for label in np.unique(labels)))


def in_memory(
    arrays: np.ndarray, names: Sequence[str], details: Details | None = None, kind: SampleKind | None = None
) -> Samples:
    """Returns arrays that are already decoded as samples, by default images. They are not cached."""
    hashes = content_hashes(arrays)
    positions = np.arange(len(arrays))
    ids = np.array(names, dtype=object)
    labels = np.zeros_like(positions)
    return Samples(arrays, positions, ids, hashes, labels, (), groups=hashes, details=details, kind=kind or Images())


def _labels(records: Records) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns each sample's label, and the names of the classes."""
    if records.labels is None:
        return np.zeros(len(records.items), np.int64), (NO_CLASS,)
    labels = np.asarray(records.labels, np.int64)
    return labels, tuple(records.classes or map(str, range(labels.max(initial=0) + 1)))


def _in_classes(records: Records, source: Source, each: Sequence[str]) -> np.ndarray:
    """Returns the positions of the samples that `classes` and `exclude` leave."""
    if (source.classes or source.exclude) and records.labels is None:
        raise InputError(f"{source.label} has no labels to select classes by.")
    labels, classes = _labels(records)

    def labels_of(names: Sequence[str] | None) -> list[int]:
        filled_in = [name for name in names or () if name != EACH]
        if names and EACH in names:
            filled_in += each
        return [_label_of(name, classes, records.aliases, source) for name in filled_in]

    wanted = labels_of(source.classes)
    is_kept = ~np.isin(labels, labels_of(source.exclude))
    if wanted:
        is_kept &= np.isin(labels, wanted)
    empty = set(wanted) - set(labels[is_kept])
    if empty:
        raise InputError(f"{source.label} has no samples of class '{classes[min(empty)]}'.")
    if not is_kept.any():
        raise InputError(f"nothing is left of {source.label} after selecting classes.")
    return np.flatnonzero(is_kept)


def _label_of(name: str, classes: tuple[str, ...], aliases: Mapping[str, str], source: Source) -> int:
    """Returns the label of a class, given its name in any spelling, or else its number."""
    official_names = {normalise(alias): official for alias, official in aliases.items()}
    name = official_names.get(normalise(name), name)
    if name in classes:
        return classes.index(name)
    normalised = [normalise(known) for known in classes]
    if normalise(name) in normalised:
        return normalised.index(normalise(name))
    names_are_numbers = any(known.isdecimal() for known in classes)
    if name.isdecimal() and int(name) < len(classes) and not names_are_numbers:
        return int(name)
    raise InputError(f"{source.label} has no class '{name}'. {suggest(name, classes)}")
