"""What the operating system reports about a watched folder, in one form for all systems."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from oodbench.data.images.formats import IMAGE_SUFFIXES
from oodbench.data.sources.listing import is_litter

# Pictures in formats that oodbench does not list. Each shows a part all the same, so it gets a verdict or an error.
_OTHER_PICTURES = (".avif", ".dib", ".exr", ".heic", ".heif", ".j2k", ".jp2", ".jxl", ".pbm", ".pnm", ".tga")
_FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *_OTHER_PICTURES)


def is_frame(name: str) -> bool:
    """Returns whether a file of this name is a picture that needs a verdict."""
    return name.lower().endswith(_FRAME_SUFFIXES) and not is_litter(Path(name))


@dataclass
class Changes:
    """What has happened since the last report."""

    files: dict[Path, int] = field(default_factory=dict)  # frames to look at, and how often each was written to its end
    moved_in: set[Path] = field(default_factory=set)  # those of them that were given their name by renaming
    renamed: dict[Path, int] = field(default_factory=dict)  # old names of frames that are still watched, as `files`
    renamed_folders: dict[Path, Path] = field(default_factory=dict)  # from the old name to the new
    new_folders: list[Path] = field(default_factory=list)
    has_gap: bool = False  # changes may have gone unreported, as before the start or after the folder was replaced


class FolderEvents(Protocol):
    """Reports the changes below one folder."""

    def read(self, seconds: float) -> Changes:
        """Returns the changes so far, and waits about so long if there are none."""

    def attend(self, folder: Path, is_active: bool) -> None:
        """Asks for a subfolder's changes. Where their number is limited, an active one displaces the quietest."""

    def close(self) -> None:
        """Ends the reports."""


def is_below(path: Path, folder: Path) -> bool:
    """Returns what `Path.is_relative_to` does, many times faster."""
    return f"{path}{os.sep}".startswith(f"{str(folder).rstrip(os.sep)}{os.sep}")
