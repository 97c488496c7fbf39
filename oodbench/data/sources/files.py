"""Sources made of image files: folders, tables and OpenOOD's lists."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from oodbench.contract.dataset import Records
from oodbench.data.labels.mask_files import masks_beside
from oodbench.data.sources.tables import normalise, read_table, read_text
from oodbench.errors import InputError
from oodbench.protocol import file_kinds

IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})

# What operating systems and network drives keep beside a user's files: thumbnails, deleted files and snapshots.
_LITTER = re.compile(
    r"\..*|__MACOSX|@eaDir|@__thumb|@Recycle|@Recently-Snapshot|@Transcode|@tmp|#recycle|[#~]snapshot|\$RECYCLE\.BIN"
    r"|RECYCLER|System Volume Information|lost\+found|Network Trash Folder|Temporary Items|_?thumbnails|_thumbs"
    r"|SYNO(PHOTO|FILE)[_:]THUMB.*|AlbumArt.*\.jpg",
    re.IGNORECASE,
)


def find_images(folder: Path, deep: bool = True) -> tuple[list[Path], list[Path]]:
    """Returns the images below `folder` in a fixed order, and the files that are not images or are litter."""
    images: list[Path] = []
    skipped: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if deep and Path(parent, name).resolve() not in visited)
        folders[:] = [name for name in folders if not Path(parent, name, "cells", "origin.json").is_file()]  # our runs
        for path in (Path(parent, name) for name in sorted(names)):
            (images if is_image(path.relative_to(folder)) else skipped).append(path)
    return images, skipped


def is_image(relative: Path) -> bool:
    """Returns whether a path within a folder has an image's suffix, and is no litter."""
    return relative.suffix.lower() in IMAGE_SUFFIXES and not is_litter(relative)


def is_litter(relative: Path) -> bool:
    """Returns whether a path within a folder is hidden, or was put there by a system and not by a user."""
    return any(map(_LITTER.fullmatch, relative.parts))


def refuse_dangling_links(paths: Iterable[Path]) -> None:
    for path in paths:
        if not is_litter(Path(path.name)) and path.is_symlink() and not path.exists():
            raise InputError(f"{readable(str(path))} is a link to {path.readlink()}, which does not exist.")


def no_images(folder: Path, others: Iterable[Path]) -> InputError:
    """Returns the error for a folder without images, which names an archive or a video among its other files."""
    message = f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})."
    for file in others:
        if not is_litter(file.relative_to(folder)) and (kind := file_kinds.of_file(file)):
            return InputError(f"{message} {readable(file.name)} is {kind}.")
    return InputError(message)


def readable(name: str) -> str:
    r"""Returns a file's name as text that can be stored. A byte that is not UTF-8 is spelt out, as in \xe4."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def read_folder(folder: Path) -> Records:
    """If every image lies in a subfolder, the first level of subfolders names the classes."""
    images, skipped = find_images(folder)
    refuse_dangling_links([*images, *skipped])
    masks = masks_beside(images)
    images, skipped = [image for image in images if image not in masks], [*masks, *skipped]
    if not images:
        raise no_images(folder, skipped)
    relative = [image.relative_to(folder) for image in images]
    names = [readable(path.parts[0]) for path in relative] if all(len(path.parts) > 1 for path in relative) else None
    ids = [path.as_posix() for path in relative]
    return Records(
        images, ids, *encode(names), skipped=[readable(path.relative_to(folder).as_posix()) for path in skipped]
    )


def read_image_table(path: Path, root: Path, encoding: str | None = None) -> Records:
    """Reads a table that has a column `file`, and perhaps `label`."""
    table = read_table(path, ["file"], encoding)
    names = [name.replace("\\", "/") for name in table.text("file")]
    files = [find_file(root, name) for name in names]
    if None in files:
        raise table.error(files.index(None), f"there is no file {root / names[files.index(None)]}")
    return Records(
        files, names, *encode([normalise(label) for label in table.text("label")] if "label" in table else None)
    )


def read_image_list(path: Path, root: Path, encoding: str | None = None) -> Records:
    """OpenOOD's `relative/path label` lines. A list of -1 labels has no classes."""
    names, labels = [], []
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        if not line.strip():
            continue
        if not (match := re.fullmatch(r"(.+?)\s+(-?\d+)", line.strip())):
            raise InputError(f"{path}, line {number}: expected a path, a space and a class number.")
        names.append(match[1].replace("\\", "/"))
        labels.append(str(int(match[2])))
        if not (root / names[-1]).is_file():
            keys = "`root`" if names[-1].isascii() else "`root`, and its `encoding`,"
            raise InputError(f"{path}, line {number}: there is no file {root / names[-1]}. Is {keys} right?")
    return Records([root / name for name in names], names, *encode(None if set(labels) <= {"-1"} else labels))


def find_file(root: Path, name: str) -> Path | None:
    """Accented letters are spelt in two ways in Unicode, and a table need not use the file system's."""
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((root / spelling for spelling in spellings if (root / spelling).is_file()), None)


def encode(names: Sequence[str] | None) -> tuple[list[int] | None, list[str]]:
    """Returns labels and class names: in numeric order if all the names are numbers, otherwise alphabetical."""
    if names is None:
        return None, []
    classes = sorted(set(names))
    if all(re.fullmatch(r"-?\d+", name) for name in classes):
        classes.sort(key=int)
    index = {name: label for label, name in enumerate(classes)}
    return [index[name] for name in names], classes
