"""A folder's changes from inotify, which reports each finished write and so shows when a frame was never seen.

inotify watches single folders, and only so many. With a subfolder for each part, the active ones are watched, and the
others are left to the periodic listing.
"""

import errno
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from inotify_simple import Event, INotify, flags

from oodbench.data.sources.listing import is_litter
from oodbench.line.station.watcher.events import Changes, is_below, is_frame

MOST_FOLDERS = 4096  # half of what older kernels allow a user
_GATHER_MS = 2  # after the first event, in which the rest of a quick write arrives
_ARRIVED = flags.CREATE | flags.MOVED_TO
_REPORTED = _ARRIVED | flags.MODIFY | flags.CLOSE_WRITE | flags.MOVED_FROM | flags.DELETE
_MASK = _REPORTED | flags.ONLYDIR | flags.EXCL_UNLINK


class LinuxEvents:
    """The `FolderEvents` of Linux."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._inotify = INotify()
        self._root_watch: int | None = None
        self._watches: OrderedDict[Path, int] = OrderedDict()  # of the subfolders, the quietest first
        self._folders: dict[int, Path] = {}  # by their watch, with the root
        self._being_written: set[Path] = set()
        self._last_moved: tuple[int, Path] | None = None  # the first half of a renaming: its cookie and the old name

    def read(self, seconds: float) -> Changes:
        changes = Changes()
        for event in self._inotify.read(round(1000 * seconds), _GATHER_MS):
            self._take(event, changes)
        changes.has_gap |= self._follow_root()
        for folder in {file.parent for file in changes.files}:
            self._note_activity(folder)
        return changes

    def attend(self, folder: Path, is_active: bool) -> None:
        if folder == self._root or (not is_active and len(self._watches) >= MOST_FOLDERS):
            return
        if folder not in self._watches:
            self._watch(folder)
        if is_active and is_below(folder.parent, self._root):
            self.attend(folder.parent, is_active)
        if is_active:
            self._note_activity(folder)
        while len(self._watches) > MOST_FOLDERS:
            self._unwatch(next(iter(self._watches)))

    def close(self) -> None:
        self._inotify.close()

    def _take(self, event: Event, changes: Changes) -> None:
        folder = self._folders.get(event.wd)
        if event.mask & flags.Q_OVERFLOW:
            changes.has_gap = True
        elif folder is None:
            return
        elif event.mask & flags.IGNORED:  # the folder was deleted
            self._unwatch(folder)
        elif event.mask & flags.ISDIR:
            self._take_folder(event, folder / event.name, changes)
        elif is_frame(event.name):
            self._take_frame(event, folder / event.name, changes)

    def _take_folder(self, event: Event, folder: Path, changes: Changes) -> None:
        if is_litter(Path(folder.name)):
            return
        if event.mask & flags.MOVED_FROM:
            self._last_moved = (event.cookie, folder)
            self._unwatch_all_below(folder)
        if event.mask & _ARRIVED:
            self._unwatch(folder)  # a watch under this name is on an earlier folder
            changes.new_folders.append(folder)
        old = self._old_name(event)
        if old:
            changes.renamed_folders[old] = folder
            changes.files = {file: writes for file, writes in changes.files.items() if not is_below(file, old)}

    def _take_frame(self, event: Event, file: Path, changes: Changes) -> None:
        changes.files.setdefault(file, 0)
        if event.mask & flags.MODIFY:
            self._being_written.add(file)
            return
        is_written = event.mask & flags.CLOSE_WRITE and file in self._being_written  # `touch` closes it too
        self._being_written.discard(file)
        if is_written or event.mask & flags.MOVED_TO:
            changes.files[file] += 1
        if event.mask & flags.MOVED_TO:
            changes.moved_in.add(file)
        if event.mask & flags.MOVED_FROM:
            self._last_moved = (event.cookie, file)
        old = self._old_name(event)
        if old:
            changes.renamed.setdefault(old, changes.files.pop(old, 0))

    def _old_name(self, event: Event) -> Path | None:
        """Returns where something was moved from, if the event is the second half of a renaming within the tree."""
        if event.mask & flags.MOVED_TO and self._last_moved and self._last_moved[0] == event.cookie:
            return self._last_moved[1]
        return None

    def _follow_root(self) -> bool:
        """Watches the folder that has the root's name now. Returns whether that is another one than before."""
        try:
            watch = self._inotify.add_watch(self._root, _MASK)  # the same number for as long as it is the same folder
        except OSError:
            watch = None
        if watch == self._root_watch:
            return False
        for earlier in set(self._folders) - {watch}:
            with suppress(OSError):
                self._inotify.rm_watch(earlier)
        self._watches.clear()
        self._being_written.clear()
        self._folders = {} if watch is None else {watch: self._root}
        self._root_watch = watch
        return watch is not None

    def _watch(self, folder: Path) -> None:
        try:
            watch = self._inotify.add_watch(folder, _MASK)
        except OSError as error:
            if error.errno == errno.ENOSPC and self._watches:  # other programs have used up the user's watches
                self._unwatch(next(iter(self._watches)))
                self._watch(folder)
            return
        if watch != self._root_watch:
            self._watches.pop(self._folders.get(watch, folder), None)
            self._watches[folder] = watch
            self._folders[watch] = folder

    def _note_activity(self, folder: Path) -> None:
        while folder in self._watches:
            self._watches.move_to_end(folder)
            folder = folder.parent

    def _unwatch_all_below(self, top: Path) -> None:
        for folder in [folder for folder in self._watches if is_below(folder, top)]:
            self._unwatch(folder)

    def _unwatch(self, folder: Path) -> None:
        watch = self._watches.pop(folder, None)
        if watch is not None:
            del self._folders[watch]
            with suppress(OSError):  # the kernel ends the watch of a deleted folder by itself
                self._inotify.rm_watch(watch)
