"""Paths in a protocol are kept as typed, so that a run records no folder of the machine it ran on."""

from pathlib import Path
from typing import Self

DATA = "$DATA"


class RelativePath(str):
    """Text that remembers the folder of the file it came from."""

    folder: Path

    @classmethod
    def at(cls, text: str, folder: Path) -> Self:
        located = cls(text)
        located.folder = folder
        return located


def locate(text: str | Path, data: Path) -> Path:
    """Resolves a path against its protocol file, or against the data folder if it starts with $DATA."""
    path = Path(str(text).replace("\\", "/"))
    if path.parts[:1] == (DATA,):
        return data.joinpath(*path.parts[1:])
    return getattr(text, "folder", Path()) / path.expanduser()
