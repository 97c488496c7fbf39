"""Finds image files in folders, among the other things that lie there."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from oodbench.data.images.formats import IMAGE_SUFFIXES
from oodbench.errors import InputError
from oodbench.protocol import archives_and_videos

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
        unvisited = [name for name in sorted(folders) if Path(parent, name).resolve() not in visited]
        folders[:] = [name for name in unvisited if deep and not is_run_directory(Path(parent, name))]
        for name in sorted(names):
            path = Path(parent, name)
            if is_image(path.relative_to(folder)):
                images.append(path)
            else:
                skipped.append(path)
    return images, skipped


def is_run_directory(folder: Path) -> bool:
    """A run's figures are images too, and must not become samples of the next run."""
    return (folder / "cells" / "origin.json").is_file()


def is_image(relative: Path) -> bool:
    """Returns whether a path within a folder has an image's suffix, and is no litter."""
    return relative.suffix.lower() in IMAGE_SUFFIXES and not is_litter(relative)


def is_litter(relative: Path) -> bool:
    """Returns whether a path within a folder is hidden, or was put there by a system and not by a user."""
    return any(map(_LITTER.fullmatch, relative.parts))


def refuse_dangling_links(paths: Iterable[Path]) -> None:
    """Raises an `InputError` for a link whose target is missing, which would otherwise be skipped in silence."""
    for path in paths:
        if not is_litter(Path(path.name)) and path.is_symlink() and not path.exists():
            raise InputError(f"{storable_name(str(path))} is a link to {path.readlink()}, which does not exist.")


def no_images(folder: Path, others: Iterable[Path]) -> InputError:
    """Returns the error for a folder without images, which names an archive or a video among its other files."""
    message = f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)})."
    for file in others:
        kind = "" if is_litter(file.relative_to(folder)) else archives_and_videos.of_file(file)
        if kind:
            return InputError(f"{message} {storable_name(file.name)} is {kind}.")
    return InputError(message)


def storable_name(name: str) -> str:
    r"""Returns a file's name as text that can be stored. A byte that is not UTF-8 is spelt out, as in \xe4."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def find_file(root: Path, name: str) -> Path | None:
    """Returns the file of this name below `root`, in either of Unicode's spellings of accented letters, or None."""
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((root / spelling for spelling in spellings if (root / spelling).is_file()), None)
