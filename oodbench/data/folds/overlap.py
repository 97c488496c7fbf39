"""No sample may play two of a protocol's fixed roles. Much overlap is refused, and a little gets a note.

The roles are named by their keys in `Data.sources`.
"""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from oodbench.cache.digests import file_digest
from oodbench.contract.dataset import Records
from oodbench.data import decoding
from oodbench.data.folds.class_splits import class_splits
from oodbench.data.images import similar
from oodbench.data.parts.source_parts import copies_among, files_of, parts_of_source
from oodbench.data.samples import Samples
from oodbench.errors import InputError
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Data, Source

WHOLESALE_SHARE = 0.05  # of a set. Public sets share a few samples by accident; more is a mistake in the protocol
_DEVIATIONS = 3  # by which the share of common samples may exceed what chance explains
_PROBES = 200  # files of a set that stand for it, where a source is too large to be decoded for a check


def refuse_overlapping_slices(data: Data, records: Mapping[str, Records], data_folder: Path) -> None:
    """Refuses two roles that could draw the same sample from a sliced source, whatever their limits."""
    sources = data.sources()
    for first, second in _exclusive_pairs(records):
        one = sources[first]
        other = sources[second]
        common = _common_slice(one, other, data_folder)
        if not common:
            continue
        for each in class_splits(data, records):
            here = decoding.select(records[first], one, data.seed, each)
            there = decoding.select(records[second], other, data.seed, each)
            if len(np.intersect1d(here, there)):
                raise InputError(
                    f"data.{first} and data.{second} both take {one.label} from {common[0]:g} to {common[1]:g}. "
                    "Give them slices that do not overlap, such as `slice: [0, 0.1]` and `slice: [0.1, 1]`."
                )


def _common_slice(one: Source, other: Source, data_folder: Path) -> tuple[float, float] | None:
    """Returns the start and end of what two roles both take from one source, if at least one has a `slice`."""
    if not is_one_source(one, other, data_folder) or not (one.slice or other.slice):
        return None
    starts, stops = zip(one.slice or (0, 1), other.slice or (0, 1), strict=True)
    return (max(starts), min(stops)) if max(starts) < min(stops) else None


def is_one_source(one: Source, other: Source, data_folder: Path) -> bool:
    """Returns whether two roles draw on the same split or path, however that is spelt."""
    return _origin(one, data_folder) == _origin(other, data_folder)


def _origin(source: Source, data_folder: Path) -> Path | str:
    return locate(source.path, data_folder).resolve() if source.path else source.label


def shares_files(large: Records, others: Iterable[Records]) -> bool:
    """Returns whether another source has a file of the large one, or copies of many. It decodes none.

    Copies are looked for among a few files of each source, and only where their sizes agree.
    """
    files = set(_item_files(large))
    other_files = [its_files for its_files in map(_item_files, others) if its_files]
    if not (files and other_files):
        return False
    if any(not files.isdisjoint(its_files) for its_files in other_files):
        return True
    probes = [random.Random(0).sample(its_files, min(_PROBES, len(its_files))) for its_files in other_files]
    try:
        sizes = {file.stat().st_size for file in itertools.chain(*probes)}
        digests = {file_digest(file) for file in files if file.stat().st_size in sizes}
        copies = [[file_digest(file) in digests for file in some] for some in probes]
    except OSError:  # the large source is not all here, or loading another will name the file
        return False
    return any(_is_wholesale(sum(is_copy), len(is_copy)) for is_copy in copies)


def _item_files(records: Records) -> list[Path]:
    """Returns the file of each sample, if each has its own."""
    items = records.items if isinstance(records.items, list) else []
    return [item for item in items if isinstance(item, Path)]


def check_identical(by_key: Mapping[str, Samples]) -> list[str]:
    """Refuses roles that have many identical samples. Returns a note for each pair that has a few.

    Unlike images, rows and sentences may recur. Two roles may share as many as their own repeats lead one to expect.
    """
    notes = []
    for first, second in _exclusive_pairs(by_key):
        one = by_key[first]
        other = by_key[second]
        common, here, there = np.intersect1d(one.hashes, other.hashes, return_indices=True)
        if not len(common):
            continue
        noun = "samples" if len(common) > 1 else "sample"
        found = (
            f"data.{first} and data.{second} share {len(common):,} identical {noun}, "
            f"such as {one.ids[here[0]]} and {other.ids[there[0]]}."
        )
        smaller = min(len(np.unique(one.hashes)), len(np.unique(other.hashes)))
        is_much = _is_wholesale(len(common), smaller) or len(common) == smaller
        are_listed_twice = _is_wholesale(np.sum(one.ids[here] == other.ids[there]), smaller)
        if is_much and (one.kind.is_image or are_listed_twice or not _meet_by_chance(one.hashes, other.hashes)):
            raise InputError(f"{found} A sample may have only one role: remove them from one side.")
        notes.append(found)
    return notes


def _meet_by_chance(one: np.ndarray, other: np.ndarray) -> bool:
    """Returns whether two sets of hashes share no more than independent draws from one population would."""
    is_a_copy = np.array_equal(np.sort(one), np.sort(other))
    return not (is_a_copy or _finds_too_many(one, other) or _finds_too_many(other, one))


def _finds_too_many(sought: np.ndarray, among: np.ndarray) -> bool:
    """By Good and Turing, a new draw is in a set about as often as one of its samples is among its others."""
    _, counts = np.unique(among, return_counts=True)
    chance = (counts[counts > 1].sum() + 2) / (len(among) + 4)  # never 0 or 1, which a small set cannot vouch for
    deviation = np.sqrt(chance * (1 - chance) * (1 / len(sought) + 2 / len(among)))  # repeats come in pairs
    return np.isin(sought, among).mean() > chance + _DEVIATIONS * deviation


def check_same_parts(train: Samples, source: Source, other: Samples, key: str) -> list[str]:
    """Refuses a role with many views or re-saved copies of training images. Returns a note if it has a few.

    Both roles are the user's own image files. `source` is that of `train`, and `key` names `other`.
    """
    files = files_of(train) + files_of(other)
    views = _views_of_training_images(parts_of_source(files, source), len(train))
    pairs = similar.near_duplicates(train, other)  # each is a later and an earlier position in `files`
    across = pairs[(pairs[:, 0] >= len(train)) & (pairs[:, 1] < len(train))]
    copies = dict(copies_among(across, files, train).tolist())

    hashes = np.concatenate([train.hashes, other.hashes])
    twins = [pair for pair in (views | copies).items() if hashes[pair[0]] != hashes[pair[1]]]  # see `check_identical`
    if not twins:
        return []
    image, trained_image = twins[0]
    found = (
        f"{len(twins):,} of data.{key} are other views or re-saved copies of data.train, such as {files[image]} of "
        f"{files[trained_image]}."
    )
    if _is_wholesale(len(twins), len(other)):
        unless = " If they only have such names, add `view_marks: []` to data.train." if views else ""
        raise InputError(f"{found} A part may have only one role: remove them from one side.{unless}")
    return [found]


def _views_of_training_images(parts: list[str], trained: int) -> dict[int, int]:
    """Maps the position of each later image to that of an image of the same part among the first `trained`."""
    positions = {part: position for position, part in enumerate(parts[:trained])}
    return {position: positions[part] for position, part in enumerate(parts[trained:], trained) if part in positions}


def _is_wholesale(shared: int, size: int) -> bool:
    return shared > max(WHOLESALE_SHARE * size, 1)


def _exclusive_pairs(keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields the pairs of roles that must not share samples."""
    for first, second in itertools.combinations(keys, 2):
        if first.startswith("ood.") and second.startswith("ood."):
            continue
        if first.startswith(("test", "shifted.")) and second.startswith("shifted."):
            continue  # a mild shift leaves some images as they were
        yield first, second
