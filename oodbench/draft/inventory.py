"""Tells the user what became of every file and column."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.data.labels.annotations.labelling import UNANNOTATED
from oodbench.data.labels.rows import Labels
from oodbench.data.labels.words import LOOSE
from oodbench.data.sources.listing import find_images, storable_name
from oodbench.data.sources.tables import normalise


def lines(labels: Labels, keys: Mapping[str, Any]) -> Iterator[str]:
    """Yields the lines that `init` prints first. `keys` are those of the drafted `data.table`."""
    yield f"Found {_what_it_is(labels)}: {storable_name(keys['path'])}"
    yield from _files(labels, keys)
    yield from _columns(labels, keys)
    yield from _assumptions(labels, keys)


def _assumptions(labels: Labels, keys: Mapping[str, Any]) -> Iterator[str]:
    """Says what became of the images without an annotation, and how to say otherwise."""
    for note in labels.annotation_notes():
        yield f"Note: {note}"
    if UNANNOTATED in keys["good"]:
        yield f"If the images without an annotation were not all looked at, say --unlabelled {UNANNOTATED}."
    elif UNANNOTATED in keys.get("unlabelled", ()):
        yield f"Images without an annotation are left out. If they are good, say --good {UNANNOTATED}."


def _what_it_is(labels: Labels) -> str:
    if labels.table.path.is_file():
        return "a label table"
    return f"the layout of {labels.layout}" if labels.layout else "a folder of images"


def _files(labels: Labels, keys: Mapping[str, Any]) -> Iterator[str]:
    """Counts every file as good, bad, a mask, unlabelled or skipped."""
    for side, rows in (("good", ~labels.is_bad), ("bad", labels.is_bad)):
        names = ", ".join(keys.get(side, ())).strip(LOOSE)
        title = side if names in ("", side) else f"{side} ({names})"
        yield _count(title, labels.ids[rows].tolist())
    if labels.annotated:
        annotations = [_name(file, labels.root.absolute()) for file in labels.annotation_files()]
        yield _count(f"{labels.annotated.found.format.title} files, whose outlines are the masks", annotations)
    if labels.mask_files() or not labels.annotated:
        yield _count("masks", [_name(file, labels.root) for file in labels.mask_files()])
    images, others = _unlisted_files(labels)
    yield _count("unlabelled, and left out", list(dict.fromkeys(labels.unlabelled + images)))
    yield _count("skipped", labels.skipped + others)


def _unlisted_files(labels: Labels) -> tuple[list[str], list[str]]:
    """Returns the images and the other files that a table does not list, in the folders of those that it does."""
    if labels.table.path.is_dir():
        return [], []
    listed = {*labels.files, *labels.mask_files(), labels.table.path}
    annotations = set(labels.annotation_files())
    unlisted_images = []
    unlisted_others = []
    for folder in sorted({file.parent for file in labels.files}):
        images, others = find_images(folder, deep=False)
        unlisted_images += [_name(file, labels.root) for file in images if file not in listed]
        others = [file for file in others if file.absolute() not in annotations]
        unlisted_others += [_name(file, labels.root) for file in others if file not in listed]
    return unlisted_images, unlisted_others


def _columns(labels: Labels, keys: Mapping[str, Any]) -> Iterator[str]:
    for key in ("group", "feature", "template", "category"):
        if key in labels.columns:
            yield f"  {key} names: {len(labels.names(key)):,}"
    if "variant" in keys:
        names = labels.names("variant")
        source = "their folders" if labels.table.path.is_dir() else f"the column '{keys['variant']}'"
        yield (
            f"  {len(names)} products, such as {names[0]}, named by {source}. Each is a variant with a threshold of "
            "its own. If they are one product, say --variant-column none."
        )
    elif "folder" in keys.get("by", ()):
        yield "  the folders are taken for lots of one product. For several products, say --variant-column folder."
    if "order" in keys:
        first, last = labels.ids[np.argsort(labels.columns["order"], kind="stable")[[0, -1]]]
        yield (
            f"  in order of '{' and '.join(keys['order'])}', from {first} to {last}. If that is not how they were "
            "made, say --order-column none."
        )
    if "view_marks" in keys:
        views = _views_of_largest_part(labels)
        yield f"  the files' names show views or copies of one part, such as {' and '.join(views[:2])}"
    extras = [key for key in ("split", "defect", "box") if key in keys]
    if extras:
        yield f"  with {', '.join(extras)}"
    unused = _unused_columns(labels, keys)
    if unused:
        yield f"  columns not used: {', '.join(unused)}. --by breaks the results down by such columns."


def _views_of_largest_part(labels: Labels) -> list[str]:
    parts = labels.columns["group"]
    largest, _ = Counter(parts).most_common(1)[0]
    files = np.array(labels.file_names())[parts == largest]
    return list(dict.fromkeys(files))


def _unused_columns(labels: Labels, keys: Mapping[str, Any]) -> list[str]:
    if labels.table.path.is_dir():
        return []
    used = {normalise(value) for value in keys.values() if isinstance(value, str)}
    used.update(normalise(name) for key in ("box", "order", "by") for name in keys.get(key, ()))
    return [name for name in labels.table.header if name and name not in used]


def _name(file: Path, root: Path) -> str:
    if file.is_relative_to(root):
        file = file.relative_to(root)
    return storable_name(file.as_posix())


def _count(what: str, names: Sequence[str]) -> str:
    return f"  {len(names):,} {what}, such as {names[0]}" if names else f"  0 {what}"
