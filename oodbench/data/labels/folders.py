"""A folder of labelled images, read as a table. Every file in it is accounted for."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from oodbench.data.images.masks import read_mask
from oodbench.data.labels import words
from oodbench.data.labels.layouts import LAYOUTS, PLAIN, Layout, Rule
from oodbench.data.labels.mask_files import masks_beside, without_ending
from oodbench.data.sources.files import find_images, no_images, readable, refuse_dangling_links
from oodbench.data.sources.tables import Table, normalise, read_table
from oodbench.errors import InputError, describe

COLUMNS = ["file", "label", "defect", "mask", "split", "category", "part"]
MASK_SEPARATOR = "|"  # between the masks of one image


@dataclass
class Folder:
    """In a public set's layout the labels are good and bad; otherwise they are the names of subfolders."""

    table: Table
    layout: Layout
    unlabelled: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # hidden files, other types, and masks of no image


@dataclass(frozen=True)
class _Image:
    file: Path
    rule: Rule
    groups: Mapping[str, str]  # of the rule's pattern

    @property
    def key(self) -> tuple[str, str]:
        return self.groups.get("kind", ""), self.groups.get("name", "")


def read_parts_folder(folder: Path, good: Sequence[str] = ("good",)) -> Folder:
    """Reads it in the first of `LAYOUTS` that it or its subfolders are in, and that can give the `good` labels."""
    images, skipped = find_images(folder)
    refuse_dangling_links([*images, *skipped])
    if not images:
        raise no_images(folder, skipped)
    layout, categories = _recognise(folder, images, _layouts_for(folder, good))
    result = Folder(Table(folder, COLUMNS, [], []), layout, skipped=skipped)
    for category, files in categories.items():
        _add_category(result, category, files)
    result.unlabelled += sorted(set(images).difference(*categories.values()))
    if not result.table.rows:
        raise InputError(f"{folder} holds no labelled images.")
    return result


def _layouts_for(folder: Path, good: Sequence[str]) -> Sequence[Layout]:
    names = set(map(normalise, good))
    if "good" in names:
        return LAYOUTS
    if names & {normalise(path.name) for path in folder.iterdir()}:
        return ()
    return [layout for layout in LAYOUTS if layout.own_labels]


def _recognise(
    folder: Path, images: Sequence[Path], layouts: Sequence[Layout]
) -> tuple[Layout, dict[Path, Sequence[Path]]]:
    """Returns the layout, and the images of each category."""
    places: dict[Path, list[Path]] = {folder: list(images)}
    for image in images:
        if image.parent != folder:
            places.setdefault(folder / image.relative_to(folder).parts[0], []).append(image)
    names = {place: [_name(file, place) for file in files] for place, files in places.items()}
    for layout in layouts:
        signs = [re.compile(sign, re.IGNORECASE) for sign in layout.signs]
        found = [place for place in places if all(any(map(sign.match, names[place])) for sign in signs)]
        if found:
            return layout, {place: places[place] for place in ([folder] if folder in found else found)}
    return PLAIN, {folder: images}


def _name(file: Path, category: Path) -> str:
    return file.relative_to(category).with_suffix("").as_posix()


def _add_category(result: Folder, category: Path, files: Sequence[Path]) -> None:
    beside = masks_beside(files)
    photographs: list[_Image] = []
    masks: list[_Image] = []
    for file in (file for file in files if file not in beside):
        image = _matched(file, category, result.layout)
        if image is None or image.rule.role == "unlabelled":
            result.unlabelled.append(file)
        elif image.rule.role == "skipped":
            result.skipped.append(file)
        else:
            (masks if image.rule.role == "mask" else photographs).append(image)
    owners, masks_of = beside | _owners(masks, photographs), defaultdict(list)
    for mask, owner in owners.items():
        masks_of[owner].append(mask)
    folder, splits = result.table.path, _splits(category, result.layout)
    for image in photographs:
        own = masks_of.pop(image.file, [])
        label = _label(image, own, result.layout)
        split = image.rule.split if splits is None else splits.get(image.file)
        if label is None or split is None:
            result.unlabelled.append(image.file)
            result.skipped += own
            continue
        mask_names = MASK_SEPARATOR.join(mask.relative_to(folder).as_posix() for mask in own)
        label, defect, name = map(readable, (label, _defect(image), category.resolve().name))
        file_name, part = image.file.relative_to(folder).as_posix(), image.groups.get("group", "")
        result.table.rows.append([file_name, label, defect, mask_names, split, name, part])
    result.skipped += [mask.file for mask in masks if mask.file not in owners]
    result.skipped += [mask for unused in masks_of.values() for mask in unused]


def _matched(file: Path, category: Path, layout: Layout) -> _Image | None:
    for rule in layout.rules:
        if match := rule.match(_name(file, category)):
            return _Image(file, rule, {name: text for name, text in match.groupdict().items() if text})
    return None


def _owners(masks: Sequence[_Image], photographs: Sequence[_Image]) -> dict[Path, Path]:
    """A mask has its image's name, perhaps with an ending, or lies in a folder of that name."""
    by_key: dict[tuple[str, str], list[_Image]] = defaultdict(list)
    for image in photographs:
        for key in {image.key, ("", image.key[1])}:
            by_key[key].append(image)
    owners = {}
    for mask in masks:
        kind, name = mask.key
        for candidate in (name, without_ending(name), name.rpartition("/")[0]):
            images = by_key.get((kind, candidate), []) if candidate else []
            if len(images) > 1:  # names repeat between folders, and masks are for tested and for bad images
                images = [one for one in images if one.rule.split != "train"]
            if len(images) > 1:
                images = [one for one in images if normalise(one.key[0]) not in words.GOOD]
            if len(images) == 1:
                owners[mask.file] = images[0].file
                break
    return owners


def _splits(category: Path, layout: Layout) -> dict[Path, str] | None:
    """Returns the split of each image that the layout's table lists, or None if there is no such table."""
    if not layout.split_table or not (file := category.resolve().parent / layout.split_table).is_file():
        return None
    table, prefix = read_table(file, ["image", "split"]), f"{category.resolve().name}/"
    rows = zip(table.text("image"), table.text("split"), strict=True)
    return {category / name.removeprefix(prefix): split for name, split in rows if name.startswith(prefix)}


def _label(image: _Image, masks: Sequence[Path], layout: Layout) -> str | None:
    """Returns None for an image without a label. A name that may or may not mean good is left as it is."""
    role, kind = image.rule.role, image.groups.get("kind", words.LOOSE)
    if role == "by_mask":
        return "bad" if any(map(_marks_anything, masks)) else "good"
    if role != "named":
        return role
    for subfolder in image.groups.get("name", "").split("/")[:-1]:
        if words.contradicts(normalise(subfolder), normalise(kind)):
            return f"{kind}/{subfolder}"  # a label of its own, which the user must call good or bad
    if layout.own_labels:
        return kind
    if normalise(kind) in words.UNLABELLED:
        return None
    if normalise(kind) in words.GOOD:
        return "good"
    if words.means_bad(normalise(kind)):
        return "bad"
    is_in_doubt = words.is_undecided(normalise(kind)) or words.may_mean_good(normalise(kind), ["good"])
    return "bad" if image.rule.split == "test" and not is_in_doubt else kind  # these layouts name defects only there


def _marks_anything(mask: Path) -> bool:
    try:
        return bool(read_mask(mask).any())
    except (OSError, ValueError) as error:
        raise InputError(f"the mask {mask} cannot be read ({describe(error)}).") from error


def _defect(image: _Image) -> str:
    """Returns the last folder that is named for the kind of defect."""
    if image.rule.role == "by_mask":
        return ""
    *subfolders, _ = image.groups.get("name", "").split("/")
    return subfolders[-1] if subfolders else image.groups.get("kind", "")
