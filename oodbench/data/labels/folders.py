"""Lists a folder of labelled images as a table, by the rules of its layout. Every file in it is accounted for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from oodbench.data.images.masks import read_mask
from oodbench.data.labels import words
from oodbench.data.labels.layouts import LAYOUTS, PLAIN, Layout, PathRule
from oodbench.data.labels.mask_files import masks_beside, without_ending
from oodbench.data.sources.listing import find_images, no_images, refuse_dangling_links, storable_name
from oodbench.data.sources.tables import TABLE_SUFFIXES, Table, normalise, read_table
from oodbench.errors import InputError, describe

COLUMNS = ["file", "label", "defect", "mask", "split", "category", "part", "folder"]


@dataclass(frozen=True)
class Listing:
    """A table of images. For a folder, also its layout and the files that got no row.

    In a public set's layout the labels are good and bad; otherwise they are the names of subfolders.
    """

    table: Table
    layout: Layout = PLAIN
    unlabelled: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # hidden files, other types, and masks of no image


@dataclass(frozen=True)
class _Match:
    """An image file, the rule that covers it, and what the groups of that rule's pattern found in its path."""

    file: Path
    rule: PathRule
    kind: str
    name: str
    part: str
    batch: str

    @property
    def subfolders(self) -> list[str]:
        return self.name.split("/")[:-1]


def find_table(path: Path) -> Path | None:
    """Returns the label table that `path` is or holds, or None for a folder without one."""
    if path.is_file():
        return path
    candidates = [file for file in sorted(path.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES]
    tables = [file for file in candidates if normalise(file.stem) in words.LABEL_TABLES]
    if len(tables) > 1:
        raise InputError(f"{path} has both {tables[0].name} and {tables[1].name}. Give the one to use in its place.")
    return tables[0] if tables else None


def list_folder(folder: Path, good: Sequence[str]) -> Listing:
    """Lists a folder in the first layout that it or its subfolders are in, and that can give the `good` labels."""
    images, skipped = find_images(folder)
    refuse_dangling_links([*images, *skipped])
    if not images:
        raise no_images(folder, skipped)
    layout, categories = _recognise(folder, images, _layouts_for(folder, good))
    listing = Listing(Table(folder, COLUMNS, [], []), layout, skipped=skipped)
    for category, files in categories.items():
        _add_category(listing, category, files)
    in_no_category = set(images).difference(*categories.values())
    listing.unlabelled.extend(sorted(in_no_category))
    if not listing.table.rows:
        raise InputError(f"{folder} holds no labelled images.")
    return listing


def _layouts_for(folder: Path, good: Sequence[str]) -> Sequence[Layout]:
    """Returns the layouts that can give these labels. None can if they are the folder's own subfolders."""
    names = {normalise(name) for name in good}
    if "good" in names:
        return LAYOUTS
    if any(normalise(path.name) in names for path in folder.iterdir()):
        return ()
    return [layout for layout in LAYOUTS if layout.own_labels]


def _recognise(folder: Path, images: list[Path], layouts: Sequence[Layout]) -> tuple[Layout, dict[Path, list[Path]]]:
    """Returns the layout and the images of each category, which is the folder itself or one of its subfolders.

    If a subfolder is called good, the subfolders are labels. Names further down, as in scratch/normal or
    archive/2025/good, then make no batches, unless the batches have bad folders too and lie in the folder itself.
    """
    candidates = defaultdict(list, {folder: images})
    for image in images:
        if image.parent != folder:
            subfolder = folder / image.relative_to(folder).parts[0]
            candidates[subfolder].append(image)
    paths = {}
    for category, files in candidates.items():
        paths[category] = [_path_within(category, file) for file in files]
    has_good_subfolder = any(normalise(subfolder.name) in words.GOOD for subfolder in candidates.keys() - {folder})
    for layout in layouts:
        if has_good_subfolder and layout.least_folders > 1:
            continue
        if _has_signs(layout, paths[folder]):
            return layout, {folder: images}
        if has_good_subfolder and layout.own_labels:
            continue
        categories = {category: files for category, files in candidates.items() if _has_signs(layout, paths[category])}
        if categories:
            return layout, categories
    return PLAIN, {folder: images}


def _has_signs(layout: Layout, paths: Sequence[str]) -> bool:
    for sign in layout.signs:
        matching = filter(re.compile(sign, re.IGNORECASE).match, paths)
        if len({path.partition("/")[0] for path in matching}) < layout.least_folders:
            return False
    return True


def _path_within(category: Path, file: Path) -> str:
    """Returns what a layout's patterns are matched against."""
    return file.relative_to(category).with_suffix("").as_posix()


def _add_category(listing: Listing, category: Path, files: Sequence[Path]) -> None:
    """Gives each of a category's files a row, or a place among a row's masks, the unlabelled or the skipped."""
    image_of_mask = masks_beside(files)
    photographs, masks = _by_role(listing, category, [file for file in files if file not in image_of_mask])
    image_of_mask |= _images_of_masks(masks, photographs)
    masks_of_image = defaultdict(list)
    for mask, image in image_of_mask.items():
        masks_of_image[image].append(mask)

    listed_splits = _listed_splits(category, listing.layout)
    category_name = category.resolve().name
    for photograph in photographs:
        own_masks = masks_of_image.pop(photograph.file, [])
        label = _label(photograph, own_masks, listing.layout)
        split = photograph.rule.split if listed_splits is None else listed_splits.get(photograph.file)
        if label is None or split is None:
            listing.unlabelled.append(photograph.file)
            listing.skipped.extend(own_masks)
        else:
            listing.table.rows.append(_row(listing.table.path, photograph, label, own_masks, split, category_name))

    listing.skipped.extend(mask.file for mask in masks if mask.file not in image_of_mask)
    for unused in masks_of_image.values():
        listing.skipped.extend(unused)


def _by_role(listing: Listing, category: Path, files: Sequence[Path]) -> tuple[list[_Match], list[_Match]]:
    """Returns the photographs and the masks, and enters the other files in the listing."""
    photographs = []
    masks = []
    for file in files:
        match = _first_match(file, category, listing.layout)
        if match is None or match.rule.role == "unlabelled":
            listing.unlabelled.append(file)
        elif match.rule.role == "skipped":
            listing.skipped.append(file)
        elif match.rule.role == "mask":
            masks.append(match)
        else:
            photographs.append(match)
    return photographs, masks


def _first_match(file: Path, category: Path, layout: Layout) -> _Match | None:
    path = _path_within(category, file)
    for rule in layout.rules:
        match = re.fullmatch(rule.pattern, path, re.IGNORECASE)
        if match:
            groups = match.groupdict(default="")
            return _Match(file, rule, *(groups.get(name, "") for name in ("kind", "name", "part", "batch")))
    return None


def _images_of_masks(masks: Sequence[_Match], photographs: Sequence[_Match]) -> dict[Path, Path]:
    """Returns each mask's image. A mask has its name, perhaps with an ending, or lies in a folder of that name."""
    by_kind_and_name = defaultdict(list)
    for photograph in photographs:
        for kind in {photograph.kind, ""}:  # a mask of no kind may belong to an image of any
            by_kind_and_name[kind, photograph.name].append(photograph)
    images = {}
    for mask in masks:
        folder = mask.name.rpartition("/")[0]
        for name in filter(None, (mask.name, without_ending(mask.name), folder)):
            namesakes = _likeliest_to_have_a_mask(by_kind_and_name[mask.kind, name])
            if len(namesakes) == 1:
                images[mask.file] = namesakes[0].file
                break
    return images


def _likeliest_to_have_a_mask(namesakes: list[_Match]) -> list[_Match]:
    """Narrows down images of one name in several folders: masks are for those that are tested, and for bad ones."""
    if len(namesakes) > 1:
        namesakes = [image for image in namesakes if image.rule.split != "train"]
    if len(namesakes) > 1:
        namesakes = [image for image in namesakes if normalise(image.kind) not in words.GOOD]
    return namesakes


def _listed_splits(category: Path, layout: Layout) -> dict[Path, str] | None:
    """Returns the split of each image that the layout's table lists, or None if there is no such table."""
    file = category.resolve().parent / layout.split_table
    if not layout.split_table or not file.is_file():
        return None
    table = read_table(file, ["image", "split"])
    prefix = f"{category.resolve().name}/"
    rows = zip(table.text("image"), table.text("split"), strict=True)
    return {category / name.removeprefix(prefix): split for name, split in rows if name.startswith(prefix)}


def _label(image: _Match, masks: Sequence[Path], layout: Layout) -> str | None:
    """Returns a photograph's label, or None if it has none."""
    if image.rule.role == "by_mask":
        return "bad" if any(map(_marks_anything, masks)) else "good"
    if image.rule.role != "named":
        return image.rule.role
    folder = image.kind or words.LOOSE
    for subfolder in image.subfolders:
        if words.contradicts(normalise(subfolder), normalise(folder)):
            return f"{folder}/{subfolder}"  # a label of its own, which the user must call good or bad
    if layout.own_labels:
        return folder
    return _label_in_public_set(folder, image.rule.split)


def _label_in_public_set(folder: str, split: str) -> str | None:
    """Returns good, bad or None; or the folder's name if that may mean either, so that the user must say which."""
    name = normalise(folder)
    if name in words.UNLABELLED:
        return None
    if name in words.GOOD:
        return "good"
    if words.means_bad(name):
        return "bad"
    if words.is_undecided(name) or words.may_mean_good(name):
        return folder
    return "bad" if split == "test" else folder  # these sets name their defects among the tested only


def _marks_anything(mask: Path) -> bool:
    try:
        return bool(read_mask(mask).any())
    except (OSError, ValueError) as error:
        raise InputError(f"the mask {mask} cannot be read ({describe(error)}).") from error


def _row(folder: Path, image: _Match, label: str, masks: Sequence[Path], split: str, category: str) -> list[str]:
    """Returns the cells of `COLUMNS`."""
    file = image.file.relative_to(folder).as_posix()
    mask_names = "|".join(mask.relative_to(folder).as_posix() for mask in masks)
    return [
        file,
        storable_name(label),
        storable_name(_defect(image)),
        mask_names,
        split,
        storable_name(category),
        image.part,
        storable_name(image.batch),
    ]


def _defect(image: _Match) -> str:
    """Returns the kind of defect, which the innermost folder names."""
    if image.rule.role == "by_mask":
        return ""
    return image.subfolders[-1] if image.subfolders else image.kind
