"""Gives the rows of a table or folder their labels, kinds of defect and masks from annotations.

An image has the classes that are marked in it, and perhaps a label of its own from its row or its folder. All of these
are words for the protocol's `good`, `bad` and `unlabelled`.
"""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from oodbench.data.labels import columns, words
from oodbench.data.labels.annotations.finding import Found, find_annotations
from oodbench.data.labels.annotations.formats import FORMATS
from oodbench.data.labels.annotations.shapes import Drawing, laid_over
from oodbench.data.labels.folders import Listing
from oodbench.data.sources.listing import storable_name
from oodbench.data.sources.tables import Table, normalise
from oodbench.errors import InputError
from oodbench.protocol.schema import LabelTable

UNANNOTATED = "unannotated"  # the label of an image about which nothing else is known


@dataclass(frozen=True)
class Annotated:
    """The annotations that a protocol reads, and the classes that it calls bad."""

    found: Found
    bad: set[str]
    unannotated: int  # images that count as good only because the protocol says so of those without an annotation

    def defect(self, image: Path) -> str:
        """Returns the kind of defect, such as `scratch` or `dent+scratch`; or nothing if none is marked."""
        return "+".join(name for name in self.found.classes(image) if name in self.bad)

    def drawings(self, image: Path) -> list[Drawing]:
        """Returns the outlines of an image's defects."""
        drawings = []
        for annotation in self.found.of_image.get(image, ()):
            shapes = [shape for shape in annotation.shapes if shape.label in self.bad and shape.kind != "tag"]
            if shapes:
                drawings.append(laid_over(image, annotation, shapes))
        return drawings


def annotate(listing: Listing, spec: LabelTable, images: Sequence[Path]) -> tuple[Table, Annotated | None]:
    """Returns the table with the labels that its annotations give. `images` has each row's file.

    A protocol that says nothing of annotations is refused if they mark a defect in a row that it calls good.
    """
    table = listing.table
    if spec.annotations == "none" or (not spec.annotations and spec.locates_features):
        return table, None
    folder = table.path if table.path.is_dir() else None
    formats = find_annotations(images, folder, spec.encoding, spec.annotations)
    if not spec.annotations:
        _refuse_unread_defects(table, spec, images, formats)
        return table, None
    found = formats.get(spec.annotations) or Found(FORMATS[spec.annotations])
    refuse_if_none_fits(found, table.path)

    judge = _Judge(spec, found, table)
    own = own_labels(listing, spec.label, judge.named)
    labels = [judge.label(row, image, own[row]) for row, image in enumerate(images)]
    assumed = labels.count(UNANNOTATED) if UNANNOTATED in judge.good else 0
    annotated = Annotated(found, judge.bad, assumed)
    table = _with_column(table, spec.label, labels)
    if folder:
        table = _without_stale_kinds(with_splits(table), own, [annotated.defect(image) for image in images])
    return table, annotated


def _without_stale_kinds(table: Table, own: Sequence[str], marked: Sequence[str]) -> Table:
    """A folder's name is a kind of defect only if it is a label, and no annotation names the kind."""
    rows = zip(table.text("defect", required=False), own, marked, strict=True)
    return _with_column(table, "defect", [kind if label and not defect else "" for kind, label, defect in rows])


def refuse_if_none_fits(found: Found, path: Path) -> None:
    """Refuses annotations that belong to none of the images, which would then all seem to be free of defects."""
    if found.of_image:
        return
    message = f"no image of {path} has an annotation in the format of {found.format.title}."
    if found.without_image:
        lost = found.without_image[0]
        message += f" {lost.file} is about {lost.image or lost.file.stem}, and there is no image file of that name."
    raise InputError(f"{message} To do without annotations, set `annotations` or --annotations to none.")


def own_labels(listing: Listing, column: str, named: Collection[str]) -> list[str]:
    """Returns each row's label apart from its annotations; or nothing, where its folders have names like `images`."""
    labels = columns.normalised(listing.table, column)
    if listing.table.path.is_file() or not listing.layout.own_labels:
        return labels
    own = []
    for label, file in zip(labels, listing.table.text("file"), strict=True):
        names = [label, *(normalise(storable_name(name)) for name in PurePosixPath(file).parent.parts)]
        telling = [name for name in names if name != words.LOOSE and (name in named or words.judges(name))]
        own.append(telling[0] if telling else "")
    return own


def with_splits(table: Table) -> Table:
    """Fills a folder's column `split` from subfolders such as `valid` or `train2017`, at any depth."""
    splits = []
    for split, file in zip(table.text("split", required=False), table.text("file"), strict=True):
        names = [re.sub(r"\d+$", "", normalise(name)) for name in PurePosixPath(file).parent.parts]
        splits.append(split or next((name for name in names if name in words.SPLITS), ""))
    return _with_column(table, "split", splits)


def contrary_annotation(images: Sequence[Path], given_as: str, good: Collection[str]) -> str | None:
    """Says why annotations forbid taking all these images for `given_as`, which is good or bad; or returns None.

    `good` has the user's own labels and classes that mean good.
    """
    first_contrary = _first_defect if given_as == "good" else _first_good
    for found in find_annotations(images).values():
        reason = first_contrary(found, images, good)
        if reason:
            return reason
    return None


def _first_good(found: Found, images: Sequence[Path], good: Collection[str]) -> str | None:
    for image in images:
        if image not in found.of_image:
            if UNANNOTATED in good and not words.means_bad(normalise(image.parent.name)):
                return f"{image} has no annotation, unlike others, which means good"
        elif words.GOOD.issuperset(found.classes(image)):
            return f"{found.of_image[image][0].file} marks no defect in {image}"
    return None


def plain_defect(images: Sequence[Path]) -> str | None:
    """Says which annotation marks a class that can only mean a defect, for images that may be of any subject."""
    with suppress(InputError):  # nothing else is read from these annotations, so a faulty one does no harm
        for found in find_annotations(images).values():
            defect = _first_marked(found, images, words.means_bad)
            if defect:
                return defect
    return None


def _first_defect(found: Found, images: Sequence[Path], good: Collection[str]) -> str | None:
    harmless = words.GOOD | _normalised(good)
    return _first_marked(found, images, lambda name: name not in harmless)


def _first_marked(found: Found, images: Sequence[Path], is_sought: Callable[[str], bool]) -> str | None:
    for image in images:
        for name in filter(is_sought, found.classes(image)):
            return f"{found.of_image[image][0].file} marks '{name}' in {image}"
    return None


def _refuse_unread_defects(table: Table, spec: LabelTable, images: Sequence[Path], formats: dict[str, Found]) -> None:
    good = _normalised(spec.good)
    labels = columns.normalised(table, spec.label)
    good_images = [image for image, label in zip(images, labels, strict=True) if label in good]
    for name, found in formats.items():
        defect = _first_defect(found, good_images, good)
        if defect:
            raise InputError(
                f"{defect}, which would be taken for good. Add `annotations: {name}` to read such files as labels, "
                "as `oodbench init` does; or `annotations: none` if they mark no defects."
            )


class _Judge:
    """Picks, of all that is said about an image, the label that decides."""

    def __init__(self, spec: LabelTable, found: Found, table: Table) -> None:
        self.good = _normalised(spec.good)
        self.bad = _normalised(spec.bad)
        self.named = self.good | self.bad | _normalised(spec.unlabelled)
        self._left_out = (words.UNLABELLED | self.named) - self.good - self.bad
        self._nothing_marked = min(self.good - {UNANNOTATED}, default=UNANNOTATED)
        self._found = found
        self._table = table

    def label(self, row: int, image: Path, own: str) -> str:
        """A defect counts before an undecided class, and that before a good one."""
        if own in self._left_out:
            return own
        labels = self._labels(row, image, own)
        defects = [label for label in labels if label in self.bad]
        if defects and own in self.good:
            file = self._found.of_image[image][0].file
            remedy = "Correct one of the two, or call that class good"
            raise self._table.error(row, f"it is labelled '{own}', and {file} marks '{defects[0]}' in it. {remedy}")
        undecided = [label for label in labels if label in self._left_out]
        return (defects or undecided or labels)[0]

    def _labels(self, row: int, image: Path, own: str) -> list[str]:
        """Returns the image's own label and its classes, all of which the protocol must know."""
        labels = [own, *self._found.classes(image)] if own else self._found.classes(image)
        if not labels:
            labels = [self._nothing_marked if image in self._found.of_image else UNANNOTATED]
        for label in labels:
            if label not in self.named | self._left_out:
                raise self._table.error(row, f"list its label '{label}' under `good`, `bad` or `unlabelled`")
        return labels


def _normalised(labels: Iterable[str] | None) -> set[str]:
    return {normalise(label) for label in labels or ()}


def _with_column(table: Table, column: str, cells: Sequence[str]) -> Table:
    index = table.header.index(normalise(column))
    rows = [[*row[:index], cell, *row[index + 1 :]] for row, cell in zip(table.rows, cells, strict=True)]
    return dataclasses.replace(table, rows=rows)
