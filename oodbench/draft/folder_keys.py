"""Works out the keys of `data.table` for a folder of images."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oodbench.data.labels import columns, words
from oodbench.data.labels.annotations.labelling import with_splits
from oodbench.data.labels.folders import Listing, list_folder
from oodbench.data.sources.listing import is_litter
from oodbench.data.sources.tables import Table, normalise
from oodbench.draft.annotation_keys import annotation_keys
from oodbench.draft.good_and_bad import label_keys
from oodbench.draft.options import LabelOptions
from oodbench.errors import InputError

# What the files of other labelling tools hold, such as CVAT, VIA and Label Studio; or boxes in pixels.
_TEXT_SUFFIXES = (".csv", ".json", ".jsonl", ".txt", ".xml")
_GEOMETRY = re.compile(
    rb'"(points|coordinates|bbox|polygon|rectanglelabels)"|shape_attributes|\bx_?min\b|<(box|polygon) '
    rb"|^\d+( [\d.]+){4}\r?$",
    re.MULTILINE,
)


def folder_keys(folder: Path, options: LabelOptions) -> dict[str, Any]:
    """Returns which labels are good and bad, and which of the folder's columns are worth using."""
    listing = _listing(folder, options.good)
    keys = annotation_keys(listing, "label", columns.expected_files(listing.table, "file", folder), options)
    if keys:
        return keys | _annotated_column_keys(listing, keys)
    labels = columns.normalised(listing.table, "label")
    if not listing.layout.own_labels:
        options = _for_public_set(options, set(labels))
    elif words.LOOSE in labels and not options.good:
        _check_loose_images_are_good(folder, labels)
        if options.annotations != "none":
            _refuse_unknown_annotations(folder, listing.skipped)
        options = dataclasses.replace(options, good=[words.LOOSE])
    keys = label_keys(listing.table, "label", options)
    return keys | _column_keys(listing.table, keys["good"])


def _listing(folder: Path, good: Sequence[str]) -> Listing:
    """Lists the folder in its layout; or by its subfolders, if the user calls one good and no split is lost."""
    listing = list_folder(folder, ["good"])
    labels = set(columns.normalised(listing.table, "label"))
    other_subfolders = {normalise(path.name) for path in folder.iterdir()} - labels
    names_a_subfolder = any(normalise(name) in other_subfolders for name in good)
    has_public_split = not listing.layout.own_labels and any(listing.table.text("split", required=False))
    if names_a_subfolder and not has_public_split:
        return list_folder(folder, [name for name in good if normalise(name) != "good"])
    return listing


def _for_public_set(options: LabelOptions, labels: set[str]) -> LabelOptions:
    """Drops the names that the layout has already turned into good or bad."""

    def remaining(names: Sequence[str]) -> list[str]:
        return [name for name in names if normalise(name) in labels]

    return dataclasses.replace(
        options,
        good=["good", *remaining(options.good)],
        bad=remaining(options.bad),
        unlabelled=remaining(options.unlabelled),
    )


def _check_loose_images_are_good(folder: Path, labels: Sequence[str]) -> None:
    """Images that lie in the folder itself are good if there are no others, and its name does not say otherwise."""
    loose = labels.count(words.LOOSE)
    if loose < len(labels):
        raise InputError(
            f"{folder} has images both in it and in subfolders. Move the {loose} loose ones, or name "
            f"the good subfolders with --good ('{words.LOOSE}' stands for the loose images)."
        )
    if normalise(folder.resolve().name) in words.BAD:
        raise InputError(f"The name of {folder} says that its images are bad. Give the folder that has good ones too.")


def _refuse_unknown_annotations(folder: Path, files: Sequence[Path]) -> None:
    for file in files:
        is_candidate = file.suffix.lower() in _TEXT_SUFFIXES and not is_litter(file.relative_to(folder))
        if is_candidate and _GEOMETRY.search(file.read_bytes()):
            raise InputError(
                f"{file} seems to outline something, and is not LabelMe, COCO, Pascal VOC or YOLO. Export it as one "
                "of those; or, if all the images are good, say --annotations none."
            )


def _annotated_column_keys(listing: Listing, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Annotations give the kinds of defect, so the column for those is of use only if some folders are bad."""
    column_keys = _column_keys(with_splits(listing.table), keys["good"])
    if set(columns.normalised(listing.table, "label")).isdisjoint(keys.get("bad", ())):
        column_keys.pop("defect", None)
    return column_keys


def _column_keys(table: Table, good: Sequence[str]) -> dict[str, Any]:
    """Returns the keys for those columns of a folder's table that say something."""
    has_split = columns.has_both_sides(table, "split")
    rows = zip(table.text("defect", required=False), columns.normalised(table, "label"), strict=True)
    defects = {defect for defect, label in rows if defect and label not in good}
    keys: dict[str, Any] = {}
    if any(table.text("mask", required=False)):
        keys["mask"] = "mask"
    if len(defects) > 1 or (defects and has_split):
        keys["defect"] = "defect"
    if all(table.text("part", required=False)):
        keys["group"] = "part"
    if has_split:
        keys["split"] = "split"
    if len(set(table.text("category", required=False))) > 1:
        keys |= {"category": "category"} if has_split else {"by": ["category"]}
    return keys
