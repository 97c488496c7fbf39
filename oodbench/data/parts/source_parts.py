"""Parts among a user's own image files that play fixed roles, where no table says which part each shows."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.data.folds.splits import WHOLESALE_SHARE
from oodbench.data.images import similar
from oodbench.data.parts.view_marks import find_view_marks, without_marks
from oodbench.data.pixels import Pixels
from oodbench.data.samples import Samples, joined_groups
from oodbench.errors import InputError
from oodbench.protocol.schema import Source

MOST_FILES = 10_000  # of a source. Larger ones are public sets, in which the search would take long


def are_own_files(source: Source, items: Sequence[Any]) -> bool:
    """Returns whether these items of a source are image files, and few enough to look for parts among."""
    return bool(source.path) and isinstance(items, list) and 0 < len(items) <= MOST_FILES and isinstance(items[0], Path)


def with_views_joined(hashes: np.ndarray, records: Records, chosen: np.ndarray, source: Source) -> np.ndarray:
    """Returns the hashes of the chosen items, with one value for all that are named like views of one part."""
    if not (records.ids and are_own_files(source, records.items)):
        return hashes
    named = np.unique(np.array(_part_names(records.ids, source))[chosen], return_inverse=True)[1]
    return joined_groups(named, hashes, np.empty((0, 2), np.int64))


def with_copies_joined(samples: Samples) -> Samples:
    """Returns the samples with each re-saved copy in the group of its original."""
    assert isinstance(samples.file, Pixels)
    copies = similar.CopyFinder(_files(samples), samples.file.spec).copies(similar.near_duplicates(samples))
    if not len(copies):
        return samples
    named = np.unique(samples.groups, return_inverse=True)[1]
    return dataclasses.replace(samples, groups=joined_groups(named, samples.groups, copies))


def _part_names(files: Sequence[str | Path], source: Source) -> list[str]:
    """A source's folders are its classes, so unlike a table's they are never taken for parts."""
    marks = find_view_marks(files, folders_may_be_parts=False) if source.view_marks is None else source.view_marks
    return without_marks(files, marks)


def _files(samples: Samples) -> list[Path]:
    assert isinstance(samples.file, Pixels)
    return [samples.file.item(row) for row in samples.rows]


def check_unseen(train: Samples, other: Samples, role: str, source: Source) -> list[str]:
    """Refuses a role many of whose files are views or re-saved copies of training images. Describes a few such.

    `source` is that of the training images.
    """
    assert isinstance(train.file, Pixels)
    files = _files(train) + _files(other)
    parts = _part_names(files, source)
    trained_row = {part: row for row, part in enumerate(parts[: len(train)])}
    twins = {row: trained_row[parts[row]] for row in range(len(train), len(files)) if parts[row] in trained_row}
    is_by_name = bool(twins)
    pairs = similar.near_duplicates(train, other)
    across = pairs[(pairs[:, 1] < len(train)) & (pairs[:, 0] >= len(train))]
    twins |= dict(similar.CopyFinder(files, train.file.spec).copies(across).tolist())
    twins = {row: twin for row, twin in twins.items() if other.hashes[row - len(train)] != train.hashes[twin]}
    if not twins:
        return []
    row, twin = next(iter(twins.items()))
    found = (
        f"{len(twins):,} of data.{role} are other views or re-saved copies of data.train, such as {files[row]} of "
        f"{files[twin]}."
    )
    if len(twins) > max(WHOLESALE_SHARE * len(other), 1):
        unless = " If they only have such names, add `view_marks: []` to data.train." if is_by_name else ""
        raise InputError(f"{found} A part may have only one role: remove them from one side.{unless}")
    return [found]
