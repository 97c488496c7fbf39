"""Numbers the classes of a source whose samples are labelled by name."""

import re
from collections.abc import Sequence


def number_classes(names: Sequence[str] | None) -> tuple[list[int] | None, list[str]]:
    """Returns each sample's label, and the classes: in numeric order if all are numbers, otherwise alphabetical."""
    if names is None:
        return None, []
    classes = sorted(set(names))
    if all(re.fullmatch(r"-?\d+", name) for name in classes):
        classes.sort(key=int)
    label_of = {name: label for label, name in enumerate(classes)}
    return [label_of[name] for name in names], classes
