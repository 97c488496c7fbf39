"""Numbers the classes of a source whose samples are labelled by name."""

import re
from collections.abc import Sequence

from oodbench.data.sources.tables import normalise


def number_classes(names: Sequence[str] | None) -> tuple[list[int] | None, list[str]]:
    """Returns each sample's label, and the classes: in numeric order if all are numbers, otherwise alphabetical."""
    if names is None:
        return None, []
    classes = sorted(set(names))
    if all(re.fullmatch(r"-?\d+", name) for name in classes):
        classes.sort(key=int)
    label_of = {name: label for label, name in enumerate(classes)}
    return [label_of[name] for name in names], classes


def number_column(cells: Sequence[str], stated: Sequence[str] | None) -> tuple[list[int] | None, list[str]]:
    """Like `number_classes`, for labels in any spelling. `stated` are the names that the file gives to its numbers."""
    name_of = {cell: normalise(cell) for cell in set(cells)}
    if stated and all(name.isdecimal() and int(name) < len(stated) for name in name_of.values()):
        return [int(name_of[cell]) for cell in cells], [normalise(name) for name in stated]
    return number_classes([name_of[cell] for cell in cells])
