"""A folder's changes from watchfiles, for Windows and macOS. They watch a whole tree at once, and count no writes."""

import time
from collections.abc import Generator
from pathlib import Path

import watchfiles

from oodbench.data.sources.listing import is_litter
from oodbench.line.station.watcher.events import Changes, is_below, is_frame

_STEP_MS = 10  # without a further event, after which those so far are reported
_LONGEST_MS = 20  # for which events are gathered or waited for


class PortableEvents:
    """The `FolderEvents` of systems other than Linux."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._identity: tuple[float, ...] | None = None
        self._batches: Generator[set[tuple[watchfiles.Change, str]], None, None] | None = None

    def read(self, seconds: float) -> Changes:
        changes = Changes()
        identity = _identity_of(self._root)
        if identity != self._identity:
            self.close()
            self._identity = identity
        if identity is None:
            time.sleep(seconds)
            return changes
        if self._batches is None:
            changes.has_gap = True
            self._batches = watchfiles.watch(
                self._root,
                watch_filter=None,
                step=_STEP_MS,
                debounce=_LONGEST_MS,
                rust_timeout=_LONGEST_MS,
                yield_on_timeout=True,
            )
        try:
            batch = next(self._batches)
        except (RuntimeError, OSError):  # as when a file's name is not UTF-8, or the folder has just gone
            self.close()
            time.sleep(seconds)
            return changes
        for change, name in sorted(batch, key=lambda event: event[0] != watchfiles.Change.deleted):
            self._take(change, Path(name), changes)
        return changes

    def attend(self, folder: Path, is_active: bool) -> None:
        """Does nothing, since every subfolder is watched."""

    def close(self) -> None:
        if self._batches:
            self._batches.close()
        self._batches = None

    def _take(self, change: watchfiles.Change, path: Path, changes: Changes) -> None:
        if not is_below(path, self._root) or is_litter(path.relative_to(self._root)):
            return
        if change == watchfiles.Change.deleted and path == self._root:
            self.close()
        elif change == watchfiles.Change.added and path.is_dir():
            changes.new_folders.append(path)
        elif is_frame(path.name):
            changes.files[path] = 0


def _identity_of(folder: Path) -> tuple[float, ...] | None:
    """Returns what differs for another folder of the same name, or None if there is no folder."""
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, getattr(status, "st_birthtime", 0)
