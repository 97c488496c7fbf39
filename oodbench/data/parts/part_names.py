"""Decides which part each image shows, for `run`, `init`, `evaluate` and `update` alike."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from oodbench.data.parts.spelling import one_spelling
from oodbench.data.parts.view_marks import find_view_marks, without_marks
from oodbench.errors import InputError

PART_COLUMNS = ["group", "part", "part_id", "part_no", "part_number", "serial", "serial_number"]


class UnmatchedFile(InputError):
    """The `group_pattern` does not match the name of the file at `index`."""

    def __init__(self, index: int, pattern: str) -> None:
        super().__init__(f"the file's name does not match the group_pattern '{pattern}'")
        self.index = index


def name_parts(
    files: Sequence[str | PurePath],
    *,
    typed: Sequence[str] | None = None,
    pattern: str | None = None,
    marks: Sequence[str] | None = None,
) -> list[str]:
    """Returns the name of the part that each file shows, in one spelling for each part.

    The first of the keywords that is given decides. Without any, views are found by the files' names.

    Args:
        files: The images' paths.
        typed: The cells of a table's `group` column.
        pattern: The protocol's `group_pattern`. Its last group, or else its match, in a file's name is the part.
        marks: The protocol's `view_marks`. An empty list makes each file a part of its own.

    Raises:
        UnmatchedFile: If the pattern does not match a file's name.

    Example:
        >>> name_parts(["p1_view1.png", "p1_view2.png", "p2_view1.png"])
        ['p1', 'p1', 'p2']
        >>> name_parts(["G-001_a.png", "G001_b.png"], pattern="(.*)_")
        ['g-001', 'g-001']
    """
    if typed is not None:
        return one_spelling(typed)
    if pattern:
        return one_spelling(_matches(files, pattern))
    if marks is None:
        marks = find_view_marks(files)
    return without_marks(files, marks)


def _matches(files: Sequence[str | PurePath], pattern: str) -> list[str]:
    names = []
    for index, file in enumerate(files):
        found = re.search(pattern, PurePath(file).stem)
        if not found:
            raise UnmatchedFile(index, pattern)
        names.append(found[found.lastindex or 0])
    return names
