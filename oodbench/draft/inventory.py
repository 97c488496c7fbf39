"""Says what became of every file."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.data.labels.rows import Labels
from oodbench.data.sources.files import find_images, readable
from oodbench.data.sources.tables import normalise


def lines(labels: Labels, keys: Mapping[str, Any]) -> Iterator[str]:
    """`keys` are those of the drafted `data.table`."""
    is_table = labels.table.path.is_file()
    found = f"the layout of {labels.layout}" if labels.layout else "a folder of images"
    yield f"Found {'a label table' if is_table else found}: {readable(keys['path'])}"
    for side, rows in (("good", ~labels.is_bad), ("bad", labels.is_bad)):
        names = ", ".join(keys.get(side, ())).strip(".")
        yield _count(side if names in ("", side) else f"{side} ({names})", labels.ids[rows].tolist())
    masks = list(dict.fromkeys(file for row in range(len(labels.ids)) for file in labels.mask_files(row)))
    unlabelled, skipped = list(labels.unlabelled), list(labels.skipped)
    if is_table:
        images, others = _beside_the_table(labels, masks)
        unlabelled, skipped = list(dict.fromkeys(unlabelled + images)), skipped + others
    yield _count("masks", [_name(file, labels.root) for file in masks])
    yield _count("unlabelled, and left out", unlabelled)
    yield _count("skipped", skipped)
    for key in ("group", "feature", "template", "category"):
        if count := len(labels.names(key)):
            yield f"  {key} names: {count:,}"
    if "view_marks" in keys:
        parts = labels.columns["group"]
        largest = Counter(parts).most_common(1)[0][0]
        views = list(dict.fromkeys(np.array(labels.file_names())[parts == largest]))
        yield f"  the files' names show views or copies of one part, such as {' and '.join(views[:2])}"
    if extras := [key for key in ("split", "defect", "box") if key in keys]:
        yield f"  with {', '.join(extras)}"
    named = {normalise(str(keys[key])) for key in keys if key not in ("good", "bad")} | set(keys.get("box", ()))
    if is_table and (unused := [name for name in labels.table.header if name and name not in named]):
        yield f"  columns not used: {', '.join(unused)}. The key `by` breaks the results down by such columns."


def _beside_the_table(labels: Labels, masks: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Returns the images and the other files that the table does not list, in the folders of those that it does."""
    listed = {*labels.files, *masks, labels.table.path}
    folders = {file.parent for file in labels.files}
    images: list[str] = []
    others: list[str] = []
    for folder in sorted(folders):
        for found, paths in zip((images, others), find_images(folder, deep=False), strict=True):
            found += [_name(path, labels.root) for path in paths if path not in listed]
    return images, others


def _name(file: Path, root: Path) -> str:
    return readable((file.relative_to(root) if file.is_relative_to(root) else file).as_posix())


def _count(what: str, names: Sequence[str]) -> str:
    return f"  {len(names):,} {what}, such as {names[0]}" if names else f"  0 {what}"
