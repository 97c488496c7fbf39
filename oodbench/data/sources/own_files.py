"""Reads the source that a protocol gives as a `path`: a folder of images, a table, a list, Parquet or arrays."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.data.labels.mask_files import masks_beside
from oodbench.data.sources.classes import number_classes
from oodbench.data.sources.listing import find_file, find_images, no_images, refuse_dangling_links, storable_name
from oodbench.data.sources.parquet_files import read_parquet
from oodbench.data.sources.tables import TABLE_SUFFIXES, normalise, read_table, read_text
from oodbench.errors import InputError
from oodbench.protocol import archives_and_videos

Formats = Mapping[str, Callable[[], Callable[[Path], Records]]]  # for a suffix, what loads a plugin's reader


def read_path(path: Path, root: Path, encoding: str | None, formats: Formats) -> Records:
    """Reads a file or folder by its suffixes. The paths in a table or list are relative to `root`."""
    members = _visible_members(path) if path.is_dir() else [path]
    parquet_files = [file for file in members if file.suffix.lower() == ".parquet"]
    if parquet_files:
        return read_parquet(parquet_files)
    plugins_suffixes = {file.suffix.lower() for file in members} & set(formats)
    if plugins_suffixes:
        reader = formats[min(plugins_suffixes)]()
        return reader(path)
    if path.is_dir():
        return read_folder(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return read_npz(path)
    if suffix == ".txt":
        return read_image_list(path, root, encoding)
    if suffix in TABLE_SUFFIXES:
        return read_image_table(path, root, encoding)
    archives_and_videos.refuse(path)
    known = [*sorted([".npz", ".parquet", ".txt", *TABLE_SUFFIXES]), *formats]
    raise InputError(f"{path} should be a folder or one of: {', '.join(known)}.")


def _visible_members(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if not file.name.startswith("."))


def read_folder(folder: Path) -> Records:
    """Reads a folder of images. If every image lies in a subfolder, the first level of subfolders names the classes."""
    found, others = find_images(folder)
    refuse_dangling_links([*found, *others])
    masks = masks_beside(found)
    images = [image for image in found if image not in masks]
    skipped = [*masks, *others]
    if not images:
        raise no_images(folder, skipped)
    relative = [image.relative_to(folder) for image in images]
    has_classes = all(len(path.parts) > 1 for path in relative)
    labels, classes = number_classes([storable_name(path.parts[0]) for path in relative] if has_classes else None)
    ids = [path.as_posix() for path in relative]
    skipped_names = [storable_name(path.relative_to(folder).as_posix()) for path in skipped]
    return Records(images, ids, labels, classes, skipped=skipped_names)


def read_image_table(path: Path, root: Path, encoding: str | None) -> Records:
    """Reads a table that has a column `file`, and perhaps `label`."""
    table = read_table(path, ["file"], encoding)
    names = [name.replace("\\", "/") for name in table.text("file")]
    files = [find_file(root, name) for name in names]
    if None in files:
        index = files.index(None)
        raise table.error(index, f"there is no file {root / names[index]}")
    class_names = [normalise(label) for label in table.text("label")] if "label" in table else None
    labels, classes = number_classes(class_names)
    return Records(files, names, labels, classes)


def read_image_list(path: Path, root: Path, encoding: str | None) -> Records:
    """Reads OpenOOD's lines of `relative/path label`. A list whose labels are all -1 has no classes."""
    names = []
    class_names = []
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        if not line.strip():
            continue
        match = re.fullmatch(r"(.+?)\s+(-?\d+)", line.strip())
        if not match:
            raise InputError(f"{path}, line {number}: expected a path, a space and a class number.")
        name = match[1].replace("\\", "/")
        if not (root / name).is_file():
            keys = "`root`" if name.isascii() else "`root`, and its `encoding`,"
            raise InputError(f"{path}, line {number}: there is no file {root / name}. Is {keys} right?")
        names.append(name)
        class_names.append(str(int(match[2])))
    labels, classes = number_classes(None if set(class_names) <= {"-1"} else class_names)
    return Records([root / name for name in names], names, labels, classes)


def read_npz(path: Path) -> Records:
    """Reads NumPy's arrays `images`, and perhaps `labels`."""
    with np.load(path, allow_pickle=False) as arrays:
        if "images" not in arrays:
            raise InputError(f"{path} has no array 'images'; it has {', '.join(arrays) or 'none'}.")
        images = arrays["images"]
        class_names = [str(label) for label in arrays["labels"].ravel()] if "labels" in arrays else None
    if images.ndim not in (3, 4):
        raise InputError(f"{path}: 'images' should be N×H×W or N×H×W×C, not of shape {images.shape}.")
    labels, classes = number_classes(class_names)
    return Records(images, labels=labels, classes=classes, files=[path])
