"""The rows of a table of parts, checked but not decoded."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.data.images.image_files import upright_size
from oodbench.data.images.masks import read_mask, same_proportions
from oodbench.data.labels import boxes, words
from oodbench.data.labels.folders import COLUMNS, read_parts_folder
from oodbench.data.parts import part_names
from oodbench.data.parts.feature_rules import FeatureRules
from oodbench.data.sources.files import find_file, find_images, readable, refuse_dangling_links
from oodbench.data.sources.tables import Table, normalise, read_table
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import LabelTable

MOST_VALUES = 100  # of a column in `by`
SPLITS = {"train": "train", "val": "train", "valid": "train", "validation": "train", "test": "test"}


@dataclass
class Labels:
    table: Table
    ids: np.ndarray
    files: list[Path]
    is_bad: np.ndarray
    columns: dict[str, np.ndarray]  # text, by the key that names each, such as group or feature
    masks: list[Path | None] | None = None
    boxes: np.ndarray | None = None
    scenes: dict[Path, np.ndarray] = field(default_factory=dict)  # every labelled box of each image, with its feature
    skipped: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)  # images that are left out
    more_masks: dict[int, list[Path]] = field(default_factory=dict)  # of the rows that have several, beyond the first
    by_columns: dict[str, np.ndarray] = field(default_factory=dict)  # those that results are broken down by
    layout: str = ""  # of a folder, if it is a known one
    root: Path = Path()  # what the files are relative to

    def file_names(self) -> list[str]:
        """Returns each row's file as the table names it."""
        if "feature" not in self.columns:
            return self.ids.tolist()
        return [name.removesuffix(f"#{one}") for name, one in zip(self.ids, self.columns["feature"], strict=True)]

    def mask_files(self, row: int) -> list[Path]:
        first = self.masks[row] if self.masks else None
        return [first, *self.more_masks.get(row, ())] if first else []

    def mask(self, row: int) -> np.ndarray | None:
        """Returns the row's masks, joined, as H×W truth values; or None if it has none."""
        masks = [self._one_mask(row, file) for file in self.mask_files(row)]
        if len(masks) < 2:
            return masks[0] if masks else None
        size = max(mask.shape for mask in masks)[::-1]
        return np.any([np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)) for mask in masks], 0)

    def _one_mask(self, row: int, file: Path) -> np.ndarray:
        try:
            mask, size = read_mask(file), upright_size(self.files[row])
        except Exception as error:
            raise self.table.error(row, f"the mask {file} cannot be read ({describe(error)})") from error
        if not same_proportions(mask.shape[::-1], size):
            raise self.table.error(
                row,
                f"the mask {file} is {mask.shape[1]}×{mask.shape[0]}, and its image {self.files[row]} has other "
                f"proportions: {size[0]}×{size[1]}",
            )
        return ~mask if mask.all() and not self.is_bad[row] else mask  # a good image's blank mask may be white

    def without_mask(self) -> np.ndarray:
        """Returns the bad rows that have no mask, where others have."""
        return np.flatnonzero(self.is_bad & [mask is None for mask in self.masks]) if self.masks else np.empty(0, int)

    def by(self) -> np.ndarray | None:
        """Returns the columns that results are broken down by, as one array with a field for each."""
        if not self.by_columns:
            return None
        return np.rec.fromarrays(list(self.by_columns.values()), [(k, v.dtype) for k, v in self.by_columns.items()])

    def names(self, key: str) -> tuple[str, ...]:
        return tuple(map(str, np.unique(self.columns[key]))) if key in self.columns else ()

    def indices(self, key: str) -> np.ndarray:
        return np.unique(self.columns.get(key, np.zeros(len(self.ids))), return_inverse=True)[1]


def find_labels(spec: LabelTable, data: Path, generated: Path | None = None) -> Labels:
    """Reads the table from where the protocol says; with `generated`, the table lies in that folder."""
    root, box_labels = (locate(text, data) if text else None for text in (spec.root, spec.box_labels))
    return read_labels(spec, generated / spec.path if generated else locate(spec.path, data), root, box_labels)


def read_labels(spec: LabelTable, path: Path, root: Path | None, box_labels: Path | None) -> Labels:
    """With `box_labels` None, the boxes come from the table's columns, if it has any."""
    keys = [key for key in ("group", "feature", "template", "defect", "split", "category") if getattr(spec, key)]
    wanted = [
        spec.file,
        spec.label,
        *(getattr(spec, key) for key in keys),
        *filter(None, [spec.mask]),
        *(spec.box or ()),
        *(spec.by or ()),
    ]
    folder = None
    if path.is_dir():
        folder = read_parts_folder(path, spec.good)
        table = folder.table
        if missing := [name for name in wanted if name not in table]:
            raise InputError(f"a folder has no column '{missing[0]}'. {suggest(missing[0], COLUMNS)}")
    elif path.exists():
        table = read_table(path, wanted, spec.encoding, spec.header)
    elif path.is_symlink():
        raise InputError(f"{path} is a link to {path.readlink()}, which does not exist.")
    else:
        raise InputError(f"{path} does not exist. {spec.by_hand}".strip())
    table, unlabelled = _labelled_rows(table, spec)
    is_bad = _is_bad(table, spec)
    given_root = root or (path if path.is_dir() else path.parent)
    root = _images(table, spec.file, given_root)
    files = [file for file in find_files(table, spec.file, root, required=True) if file]
    columns = {
        key: np.array([normalise(cell) for cell in table.text(getattr(spec, key), key != "defect")]) for key in keys
    }
    if spec.feature:
        columns |= _features(table, spec.feature, FeatureRules(spec.model_dump()))
    names = [readable(name.replace("\\", "/")) for name in table.text(spec.file)]
    if spec.group:
        columns["group"] = np.array(part_names.one_spelling(table.text(spec.group)))
    elif spec.group_pattern:
        columns["group"] = groups_by_pattern(table, spec.group_pattern, files)
    elif spec.view_marks:
        columns["group"] = np.array(part_names.without_marks(names, spec.view_marks))
    if spec.split:
        columns["split"] = _splits(table, spec.split)
    ids = np.array(names, dtype=object)
    labels = Labels(table, ids + "#" + columns["feature"] if spec.feature else ids, files, is_bad, columns, root=root)
    labels.unlabelled, labels.by_columns = unlabelled, _by_columns(table, spec)
    if folder:
        labels.layout = folder.layout.name
        labels.skipped = [readable(file.relative_to(path).as_posix()) for file in folder.skipped]
        labels.unlabelled += [readable(file.relative_to(path).as_posix()) for file in folder.unlabelled]
    if spec.mask:
        masks = _masks(table, spec.mask, [given_root, root])
        labels.masks = [own[0] if own else None for own in masks]
        labels.more_masks = {row: own[1:] for row, own in enumerate(masks) if len(own) > 1}
    if box_labels:
        features = labels.columns["feature"].tolist()
        labels.boxes, labels.scenes = boxes.from_labels(table, box_labels, files, features, labels.names("feature"))
    elif spec.box:
        labels.boxes = boxes.from_columns(table, spec, files)
        for file, row in zip(files, np.column_stack([labels.indices("feature"), labels.boxes]), strict=True):
            labels.scenes[file] = np.vstack([labels.scenes.get(file, np.empty((0, 5))), row])
    return labels


def _labelled_rows(table: Table, spec: LabelTable) -> tuple[Table, list[str]]:
    """Returns the table without its unlabelled rows, and the files of those."""
    sorted_labels = {normalise(label) for label in (*spec.good, *(spec.bad or ()))}
    left_out = (words.UNLABELLED | {normalise(label) for label in spec.unlabelled or ()}) - sorted_labels
    is_kept = [normalise(label) not in left_out for label in table.text(spec.label)]
    names = [readable(name) for name, kept in zip(table.text(spec.file), is_kept, strict=True) if not kept]
    rows, numbers = list(itertools.compress(table.rows, is_kept)), list(itertools.compress(table.numbers, is_kept))
    return dataclasses.replace(table, rows=rows, numbers=numbers), names


def _images(table: Table, column: str, root: Path) -> Path:
    """Returns the folder that the files are relative to: `root`, or else its folder `images`, or the one above it."""
    names = [name.replace("\\", "/") for name in table.text(column)]
    places = root, root / "images", root.absolute().parent
    return next((place for place in places if any(find_file(place, name) for name in names)), root)


def _splits(table: Table, column: str) -> np.ndarray:
    """Validation rows are trained on if others are tested, and are otherwise the ones to test."""
    cells = [normalise(cell) for cell in table.text(column)]
    sides = SPLITS if "test" in cells else dict.fromkeys(SPLITS, "test") | {"train": "train"}
    splits = [sides.get(cell) for cell in cells]
    if None in splits:
        row = splits.index(None)
        raise table.error(row, f"'{column}' should be train or test, not '{table.text(column)[row]}'")
    return np.array(splits)


def _by_columns(table: Table, spec: LabelTable) -> dict[str, np.ndarray]:
    named = {"category": spec.category} if spec.category else {}
    columns = {}
    for name, column in (named | {normalise(column): column for column in spec.by or ()}).items():
        columns[name] = np.array([normalise(cell) or "(empty)" for cell in table.text(column, required=False)])
        if name not in named and (count := len(set(columns[name]))) > MOST_VALUES:
            raise InputError(f"`by`: the column '{column}' has {count:,} values, and the limit is {MOST_VALUES}.")
    return columns


def _masks(table: Table, column: str, roots: Sequence[Path]) -> list[list[Path]]:
    """A cell names a mask, several with | or ; between them, or a folder of them. A row that lacks one has none."""
    cells = [cell.replace("\\", "/") for cell in table.text(column, required=False)]

    def find(name: str) -> list[Path]:
        for root in roots:
            refuse_dangling_links([root / name])
            if file := find_file(root, name):
                return [file]
            if (root / name).is_dir():
                return find_images(root / name)[0]
        return []

    masks = []
    for cell in cells:
        names = [name.strip() for name in re.split("[|;]", cell) if name.strip()]
        found = [find(name) for name in names]
        if len(names) > 1 and not all(found) and "|" not in cell:
            found = [find(cell)]  # one name that holds a semicolon
        masks.append([file for files in found for file in files] if all(found) else [])
    if any(cells) and not any(masks):
        row = next(index for index, cell in enumerate(cells) if cell)
        raise table.error(row, f"there is no file {roots[0] / cells[row]}, and no other mask is found")
    return masks


def _features(table: Table, column: str, rules: FeatureRules) -> dict[str, np.ndarray]:
    """Returns the columns `feature`, and `template` if the protocol lists templates."""
    features = [rules.name(cell) for cell in table.text(column)]
    known = set(features).union(*rules.templates.values())
    if unknown := sorted(set(rules.pads) - known):
        raise InputError(f"`feature_pad` names '{unknown[0]}', which no row has. {suggest(unknown[0], known)}")
    if not rules.templates:
        return {"feature": np.array(features)}
    templates = [rules.template(feature) for feature in features]
    if None in templates:
        row = templates.index(None)
        raise table.error(row, f"none of `templates` holds the feature '{features[row]}'")
    return {"feature": np.array(features), "template": np.array(templates)}


def _is_bad(table: Table, spec: LabelTable) -> np.ndarray:
    """Without `bad`, a third label could as well be a misspelt good one, so it is not guessed at."""
    labels = [normalise(label) for label in table.text(spec.label)]
    good = {normalise(label) for label in spec.good}
    if not good & set(labels):
        known = f"{suggest(spec.good[0], set(labels))}{table.doubt(''.join(labels))}"
        raise InputError(f"no row of {table.path} has the label '{spec.good[0]}'. {known}")
    others = Counter(label for label in labels if label not in good)
    bad = {normalise(label) for label in spec.bad or ()}
    if not bad:
        candidates = [label for label, _ in others.most_common() if not words.is_undecided(label)]
        bad = set(candidates[:1])
    for index, label in enumerate(labels):
        if label not in good | bad:
            known = f"neither good ({', '.join(sorted(good))}) nor bad ({', '.join(sorted(bad)) or 'none'})"
            remedy = "correct it, or list it under `good`, `bad` or `unlabelled`"
            raise table.error(index, f"the label '{label}' is {known}; {remedy}")
    return np.array([label not in good for label in labels])


def groups_by_pattern(table: Table, pattern: str, files: list[Path]) -> np.ndarray:
    """Returns each row's part, as the regular expression finds it in its file's name."""
    found = [part_names.by_pattern(file, pattern) for file in files]
    if None in found:
        raise table.error(found.index(None), f"the file's name does not match the group_pattern '{pattern}'")
    return np.array(part_names.one_spelling([name for name in found if name is not None]))


def find_files(table: Table, column: str, root: Path, required: bool) -> list[Path | None]:
    files = []
    for index, name in enumerate(table.text(column, required)):
        files.append(find_file(root, name.replace("\\", "/")) if name else None)
        if name and not files[-1]:
            refuse_dangling_links([root / name])
            raise table.error(index, f"there is no file {root / name}")
    return files
