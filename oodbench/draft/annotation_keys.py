"""Works out the keys of `data.table` for annotated images: the format, and what its classes and its silence mean."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oodbench.data.labels import words
from oodbench.data.labels.annotations.finding import Found, find_annotations
from oodbench.data.labels.annotations.formats import FORMATS
from oodbench.data.labels.annotations.labelling import UNANNOTATED, own_labels, refuse_if_none_fits
from oodbench.data.labels.folders import Listing
from oodbench.data.sources.tables import Table, normalise
from oodbench.draft.good_and_bad import label_keys
from oodbench.draft.options import LabelOptions
from oodbench.errors import InputError, suggest


def annotation_keys(listing: Listing, column: str, images: Sequence[Path], options: LabelOptions) -> dict[str, Any]:
    """Returns `annotations`, `good`, `bad` and `unlabelled`; or nothing, if no annotations are to be read.

    `column` holds the rows' labels, and `images` has each row's file.
    """
    path = listing.table.path
    name, found = _choose_format(path, images, options)
    if not found:
        return {}
    refuse_if_none_fits(found, path)
    named = {normalise(label) for label in [*options.good, *options.bad, *options.unlabelled]}
    left_out = {normalise(label) for label in options.unlabelled}
    labels = _labels_of_images(images, own_labels(listing, column, named), found, left_out)

    rows = [[label] for label in itertools.chain.from_iterable(labels.values())]
    plainly_good = sorted({label for (label,) in rows if label in words.GOOD} - named)
    options = dataclasses.replace(options, good=[*options.good, *plainly_good])
    if [UNANNOTATED] in rows and UNANNOTATED not in named:
        options = _with_unannotated(options, labels, found, path)
    keys = label_keys(Table(path, ["label"], rows, []), "label", options, has_classes=True)
    encoding = {"encoding": options.encoding} if options.encoding else {}
    return {"annotations": name, **encoding, **keys}


def _labels_of_images(
    images: Sequence[Path], own: Sequence[str], found: Found, left_out: set[str]
) -> dict[Path, list[str]]:
    """Returns each image's own label and its classes. The classes in an image that is left out do not matter."""
    labels: dict[Path, list[str]] = {}
    for image, label in zip(images, own, strict=True):
        said = labels.setdefault(image, [])
        if label:
            said.append(label)
        if label not in left_out:
            said += found.classes(image)
        if not said:
            said.append("good" if image in found.of_image else UNANNOTATED)
    return labels


def _choose_format(path: Path, images: Sequence[Path], options: LabelOptions) -> tuple[str, Found | None]:
    chosen = options.annotations
    if chosen == "none":
        return chosen, None
    if chosen and chosen not in FORMATS:
        raise InputError(f"--annotations {chosen} is unknown. {suggest(chosen, [*FORMATS, 'none'])}")
    formats = find_annotations(images, path if path.is_dir() else None, options.encoding, chosen)
    if chosen:
        return chosen, formats.get(chosen) or Found(FORMATS[chosen])
    fitting = [name for name, found in formats.items() if found.of_image]
    if len(fitting) > 1:
        raise InputError(f"{path} is annotated as {' and as '.join(fitting)}. Choose one with --annotations.")
    name = next(iter(fitting or formats), "none")
    return name, formats.get(name)


def _with_unannotated(options: LabelOptions, labels: dict[Path, list[str]], found: Found, path: Path) -> LabelOptions:
    """Calls the images without an annotation good or unlabelled, or asks the user which they are."""
    unannotated = [image for image, some in labels.items() if some == [UNANNOTATED]]
    good = {normalise(label) for label in options.good}
    known_good = sum(good.issuperset(some) for some in labels.values())
    if known_good >= len(unannotated):  # good images are marked as such here, so these are yet to be looked at
        return dataclasses.replace(options, unlabelled=[*options.unlabelled, UNANNOTATED])
    doubt = f"{known_good:,} others are marked as good" if known_good else _doubt(unannotated, found, path)
    if doubt:
        raise InputError(
            f"Are the {len(unannotated):,} images without an annotation good? They may not have been looked at: "
            f"{doubt}. Say --good {UNANNOTATED} or --unlabelled {UNANNOTATED}; subfolders can be named likewise."
        )
    return dataclasses.replace(options, good=[*options.good, UNANNOTATED])


def _doubt(unannotated: Sequence[Path], found: Found, path: Path) -> str | None:
    """Returns why the lack of an annotation may not mean good here."""
    if not found.format.omits_good:
        return f"{found.format.title} also records images in which nothing is marked"
    if normalise(path.resolve().name) in words.BAD:
        return f"the name of {path} says that its images are bad"
    if found.without_image:
        return f"{found.without_image[0].file} has no image, and may be about one of them"
    untouched = {image.parent for image in unannotated} - {image.parent for image in found.of_image}
    return f"nothing in {min(untouched)} is annotated" if untouched else None
