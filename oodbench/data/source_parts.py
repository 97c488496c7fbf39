"""Parts among a user's own image files that play fixed roles, where no table says which part each shows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.data import similar
from oodbench.data.part_names import parts_of_files
from oodbench.data.pixels import Pixels
from oodbench.data.samples import Samples, joined_groups
from oodbench.data.splits import WHOLESALE_SHARE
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
    named = np.unique(np.array(parts_of_files(records.ids))[chosen], return_inverse=True)[1]
    return joined_groups(named, hashes, np.empty((0, 2), np.int64))


def check_unseen(train: Samples, other: Samples, role: str) -> list[str]:
    """Refuses a role many of whose files are views or re-saved copies of training images. Describes a few such."""
    assert isinstance(train.file, Pixels) and isinstance(other.file, Pixels)
    files = [train.file.item(row) for row in train.rows] + [other.file.item(row) for row in other.rows]
    parts = parts_of_files(files)
    trained_row = {part: row for row, part in enumerate(parts[: len(train)])}
    twins = {row: trained_row[parts[row]] for row in range(len(train), len(files)) if parts[row] in trained_row}
    for later, earlier in similar.near_duplicates(train, other):
        if not earlier < len(train) <= later:
            continue
        if similar.difference(files[later], files[earlier], train.file.spec) <= similar.RESAVED_DIFFERENCE:
            twins[later] = earlier
    twins = {row: twin for row, twin in twins.items() if other.hashes[row - len(train)] != train.hashes[twin]}
    if not twins:
        return []
    row, twin = next(iter(twins.items()))
    found = (
        f"{len(twins):,} of data.{role} are other views or re-saved copies of data.train, such as {files[row]} of "
        f"{files[twin]}."
    )
    if len(twins) > max(WHOLESALE_SHARE * len(other), 1):
        raise InputError(f"{found} A part may have only one role: remove them from one side.")
    return [found]
