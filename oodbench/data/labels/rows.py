"""Reads a table or folder of parts into `Labels`: every row is checked, and no image is decoded."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.data.images.image_files import upright_size
from oodbench.data.images.masks import read_mask, same_proportions
from oodbench.data.labels import boxes, columns, order, words
from oodbench.data.labels.annotations.labelling import Annotated, annotate
from oodbench.data.labels.annotations.shapes import Drawing
from oodbench.data.labels.folders import COLUMNS, Listing, list_folder
from oodbench.data.parts import part_names
from oodbench.data.parts.feature_rules import FeatureRules
from oodbench.data.sources.listing import storable_name
from oodbench.data.sources.tables import Table, normalise, read_table
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import LabelTable
from oodbench.set_names import BY, ORDER, VARIANT

# What a review may say of a row's label.
RIGHT = "right"
WRONG = "wrong"
UNSURE = "unsure"


@dataclass(frozen=True)
class Labels:
    """What a table or folder says about its labelled rows. A row is an image, or one feature of an image."""

    table: Table
    root: Path  # what the files' names are relative to
    layout: str  # the name of a folder's layout, if it is a known one
    ids: np.ndarray  # `file` or `file#feature`
    files: list[Path]
    is_bad: np.ndarray  # after any review
    marks: np.ndarray  # what a review says of the table's own label, or ""
    columns: dict[str, np.ndarray]  # any of group, feature, template, defect, split, category, variant and order
    by_columns: dict[str, np.ndarray]  # those that results are broken down by
    masks: Sequence[Sequence[Path | Drawing]] | None  # each row's files or outlines; None if nothing gives masks
    annotated: Annotated | None
    boxes: np.ndarray | None  # N×4
    scenes: dict[Path, np.ndarray]  # all the boxes of each image, each after the index of its feature
    unlabelled: list[str]  # images that are left out
    skipped: list[str]  # a folder's files that are not samples

    @property
    def was_bad(self) -> np.ndarray:
        """The table's own labels, before any review."""
        return self.is_bad ^ (self.marks == WRONG)

    @property
    def is_used(self) -> np.ndarray:
        """False for the rows that a review leaves out. They get a fold and are then dropped, so no other row moves."""
        return self.marks != UNSURE

    def file_names(self) -> list[str]:
        """Returns each row's file as the table names it."""
        if "feature" not in self.columns:
            return self.ids.tolist()
        features = self.columns["feature"]
        return [name.removesuffix(f"#{feature}") for name, feature in zip(self.ids, features, strict=True)]

    def names(self, key: str) -> tuple[str, ...]:
        """Returns the distinct values of one of `columns`, sorted; none if there is no such column."""
        return tuple(np.unique(self.columns.get(key, [])).tolist())

    def indices(self, key: str) -> np.ndarray:
        """Returns the position of each row's value in `names(key)`; zeros if there is no such column."""
        values = self.columns.get(key, np.zeros(len(self.ids)))
        return np.unique(values, return_inverse=True)[1]

    def sample_columns(self) -> dict[str, np.ndarray]:
        """Returns `Samples.columns`: the variants, the ranks in time, and what results are broken down by."""
        own = {key: self.columns[key] for key in (VARIANT, ORDER) if key in self.columns}
        return own | {f"{BY}{name}": values for name, values in self.by_columns.items()}

    def mask_files(self) -> list[Path]:
        """Returns the files of all the rows' masks, each once."""
        masks = itertools.chain.from_iterable(self.masks or ())
        return list(dict.fromkeys(mask for mask in masks if isinstance(mask, Path)))

    def annotation_files(self) -> list[Path]:
        """Returns the annotations that are read, each file once."""
        return self.annotated.found.files() if self.annotated else []

    def mask(self, row: int) -> np.ndarray | None:
        """Returns the union of the row's masks as H×W truth values, or None if it has none."""
        if not self.masks or not self.masks[row]:
            return None
        masks = [self._read_mask(row, mask) if isinstance(mask, Path) else mask.mask() for mask in self.masks[row]]
        if len(masks) == 1:
            return masks[0]
        height, width = max(mask.shape for mask in masks)
        resized = [Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST) for mask in masks]
        return np.any([np.asarray(image) for image in resized], axis=0)

    def _read_mask(self, row: int, file: Path) -> np.ndarray:
        try:
            mask = read_mask(file)
            image_size = upright_size(self.files[row])
        except Exception as error:
            raise self.table.error(row, f"the mask {file} cannot be read ({describe(error)})") from error
        height, width = mask.shape
        if not same_proportions((width, height), image_size):
            raise self.table.error(
                row,
                f"the mask {file} is {width}×{height}, and its image {self.files[row]} has other "
                f"proportions: {image_size[0]}×{image_size[1]}",
            )
        if mask.all() and not self.is_bad[row]:  # a good image's blank mask may be white
            return ~mask
        return mask

    def without_mask(self) -> np.ndarray:
        """Returns the bad rows that have no mask, if there is a column of masks."""
        if not self.masks:
            return np.empty(0, int)
        return np.flatnonzero(self.is_bad & self.is_used & [not files for files in self.masks])

    def annotation_notes(self) -> list[str]:
        """Returns sentences about images that are good for want of an annotation, and annotations without an image."""
        if not self.annotated:
            return []
        notes = []
        if self.annotated.unannotated:
            notes.append(f"{self.annotated.unannotated:,} images have no annotation, and are taken for good.")
        lost = self.annotated.found.without_image
        if lost:
            example = storable_name(lost[0].image or lost[0].file.name).replace("\\", "/").rpartition("/")[2]
            notes.append(f"{len(lost):,} annotations are left out, since their image is missing, such as {example}.")
        return notes

    def left_out_notes(self) -> list[str]:
        """Returns sentences about what is assumed of annotations, the unlabelled images and the skipped files."""
        notes = self.annotation_notes()
        if self.unlabelled:
            notes.append(f"left out {len(self.unlabelled):,} images that have no label, such as {self.unlabelled[0]}.")
        if self.skipped:
            notes.append(f"skipped {len(self.skipped):,} that are not samples ({', '.join(self.skipped[:5])}).")
        return notes


def find_labels(spec: LabelTable, data: Path, generated: Path | None = None) -> Labels:
    """Reads the table or folder that a protocol names.

    Args:
        spec: The protocol's `data.table`.
        data: The folder that `$DATA` stands for.
        generated: The folder that `spec.generator` has made, in which the table then lies.
    """
    path = generated / spec.path if generated else locate(spec.path, data)
    root = locate(spec.root, data) if spec.root else None
    box_labels = locate(spec.box_labels, data) if spec.box_labels else None
    return read_labels(spec, path, root, box_labels)


def read_labels(spec: LabelTable, path: Path, root: Path | None, box_labels: Path | None) -> Labels:
    """Reads a table or folder. The three paths are those that `spec` names, as they are found on this machine."""
    listing = _open(spec, path)
    root = root or (path if path.is_dir() else path.parent)
    image_folder = columns.image_folder(listing.table, spec.file, root)
    table, annotated = annotate(listing, spec, columns.expected_files(listing.table, spec.file, image_folder))
    table, unlabelled = _without_unlabelled(table, spec)
    is_bad = columns.is_bad(table, spec)

    files = columns.files(table, spec.file, image_folder)
    names = [storable_name(name) for name in columns.paths(table, spec.file)]

    text = _text_columns(table, spec, names, files)
    masks = columns.masks(table, spec.mask, [root, image_folder]) if spec.mask else None
    if annotated:
        text |= _kinds_of_defect(annotated, files, text.get("defect"))
    ids = np.array(names, dtype=object)
    if spec.feature:
        ids = ids + "#" + text["feature"]
    own_boxes, scenes = boxes.read(table, spec, files, text.get("feature"), box_labels)
    return Labels(
        table=table,
        root=image_folder,
        layout=listing.layout.name,
        ids=ids,
        files=files,
        is_bad=is_bad,
        marks=np.full(len(ids), "", dtype=object),
        columns=text,
        by_columns=columns.breakdowns(table, spec),
        masks=_with_outlines(masks, annotated, files),
        annotated=annotated,
        boxes=own_boxes,
        scenes=scenes,
        unlabelled=unlabelled + _relative_names(listing.unlabelled, path),
        skipped=_relative_names(_unread(listing.skipped, annotated), path),
    )


def _open(spec: LabelTable, path: Path) -> Listing:
    """Opens a table or lists a folder, which must have every column that `spec` names."""
    optional = [spec.group, spec.feature, spec.template, spec.defect, spec.split, spec.category, spec.mask]
    optional += [spec.variant, *(spec.box or ()), *(spec.by or ()), *(spec.order or ())]
    wanted = [spec.file, spec.label, *filter(None, optional)]
    if path.is_dir():
        listing = list_folder(path, spec.good)
        for name in wanted:
            if name not in listing.table:
                raise InputError(f"a folder has no column '{name}'. {suggest(name, COLUMNS)}")
        return listing
    if path.exists():
        return Listing(read_table(path, wanted, spec.encoding, spec.header))
    if path.is_symlink():
        raise InputError(f"{path} is a link to {path.readlink()}, which does not exist.")
    raise InputError(f"{path} does not exist. {spec.by_hand}".strip())


def _without_unlabelled(table: Table, spec: LabelTable) -> tuple[Table, list[str]]:
    """Returns the table without its unlabelled rows, and the files of those."""
    unlabelled = words.UNLABELLED | {normalise(label) for label in spec.unlabelled or ()}
    unlabelled -= {normalise(label) for label in [*spec.good, *(spec.bad or ())]}
    is_kept = [label not in unlabelled for label in columns.normalised(table, spec.label)]
    left_out = [storable_name(name) for name, kept in zip(table.text(spec.file), is_kept, strict=True) if not kept]
    rows = list(itertools.compress(table.rows, is_kept))
    numbers = list(itertools.compress(table.numbers, is_kept))
    return dataclasses.replace(table, rows=rows, numbers=numbers), left_out


def _text_columns(table: Table, spec: LabelTable, names: Sequence[str], files: Sequence[Path]) -> dict[str, np.ndarray]:
    """Returns `Labels.columns`. `names` are the files as the table names them."""
    text = {}
    rules = FeatureRules(spec.model_dump())
    if spec.feature:
        text["feature"] = columns.features(table, spec.feature, rules)
    if spec.template:
        text["template"] = columns.normalised(table, spec.template)
    elif spec.templates:
        text["template"] = columns.templates(table, text["feature"], rules)
    if spec.group or spec.group_pattern or spec.view_marks:
        text["group"] = _part_names(table, spec, names, files)
    if spec.defect:
        text["defect"] = columns.normalised(table, spec.defect, required=False)
    if spec.split:
        text["split"] = columns.splits(table, spec.split)
    if spec.category:
        text["category"] = columns.normalised(table, spec.category)
    if spec.variant:
        text[VARIANT] = columns.normalised(table, spec.variant)
    if spec.order:
        text[ORDER] = order.ranks(table, spec.order, spec.file).tolist()
    return {key: np.array(cells) for key, cells in text.items()}


def _part_names(table: Table, spec: LabelTable, names: Sequence[str], files: Sequence[Path]) -> list[str]:
    typed = table.text(spec.group) if spec.group else None
    paths = files if spec.group_pattern else names  # marks apply to the whole path, so it must not have the root
    try:
        return part_names.name_parts(paths, typed=typed, pattern=spec.group_pattern, marks=spec.view_marks)
    except part_names.UnmatchedFile as error:
        raise table.error(error.index, str(error)) from error


def _kinds_of_defect(annotated: Annotated, files: Sequence[Path], column: np.ndarray | None) -> dict[str, np.ndarray]:
    """Returns the column `defect`, whose empty cells get the annotations' classes; or nothing for a single kind."""
    kinds = np.array([annotated.defect(file) for file in files])
    if column is not None:
        return {"defect": np.where(column == "", kinds, column)}
    return {"defect": kinds} if len(set(kinds) - {""}) > 1 else {}


def _with_outlines(
    masks: list[list[Path]] | None, annotated: Annotated | None, files: Sequence[Path]
) -> Sequence[Sequence[Path | Drawing]] | None:
    """Returns each row's mask files, or else the outlines of its defects."""
    if not annotated:
        return masks
    own_files = masks or [[]] * len(files)
    found = [own or annotated.drawings(file) for own, file in zip(own_files, files, strict=True)]
    return found if any(found) else masks


def _unread(files: Sequence[Path], annotated: Annotated | None) -> list[Path]:
    read = {file.resolve() for file in annotated.found.files()} if annotated else set()
    return [file for file in files if not read or file.resolve() not in read]


def _relative_names(files: Sequence[Path], folder: Path) -> list[str]:
    return [storable_name(file.relative_to(folder).as_posix()) for file in files]
