"""Fills the backlog, in a thread of its own so that no frame is overwritten while another is being scored.

Events tell what is new. The whole tree is also listed, for what arrived before the start and for network shares that
send no events. That goes in short slices between the events, so the size of the tree never delays a part.
"""

import contextvars
import itertools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

from oodbench.data.sources.listing import is_litter, is_run_directory
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.station import FolderState
from oodbench.line.station.watcher.backlog import Backlog
from oodbench.line.station.watcher.events import Changes, FolderEvents, is_below, is_frame
from oodbench.line.station.watcher.judged_files import JudgedFiles, Stamp

RESCAN = 10  # seconds from the end of one listing to the start of the next
FIRST_LISTING_SHARE = 0.5  # of all the time, which the listing after a start may take
LISTING_SHARE = 0.05  # and a later one
MOST_FOUND = 10_000  # new files that a listing gathers and sorts by age. It pauses while so many are waiting
_SLICE = 0.01  # seconds of listing between two looks at the events
_IDLE = 0.05  # seconds for which an event is waited for
_MEMORY_SHARE_OF_LISTINGS = 0.5  # of the backlog's. The rest is kept for frames that are just arriving
_RECENT = 1000  # verdicts whose folders are looked at first after a start

Listing = Iterator[bool]  # does a moment's work for each True that it yields


@contextmanager
def taking_in(root: Path, backlog: Backlog, log_file: Path, state: FolderState) -> Iterator[Callable[[], None]]:
    """Adds the folder's new frames to the backlog while the block runs. Yields a function that raises any failure."""
    stop = Event()
    with VerdictLog(log_file) as log, closing(open_events(root)) as events, ThreadPoolExecutor(1) as thread:
        intake = _Intake(root, backlog, log, events, state)
        running = thread.submit(contextvars.copy_context().run, intake.run, stop)

        def raise_failure() -> None:
            if running.done():
                running.result()

        try:
            yield raise_failure
        finally:
            stop.set()


def open_events(root: Path) -> FolderEvents:
    """Returns this system's reports of the changes in a folder."""
    if sys.platform == "linux":
        from oodbench.line.station.watcher.linux_events import LinuxEvents

        return LinuxEvents(root)
    from oodbench.line.station.watcher.portable_events import PortableEvents

    return PortableEvents(root)


class _Intake:
    def __init__(self, root: Path, backlog: Backlog, log: VerdictLog, events: FolderEvents, state: FolderState) -> None:
        self._root = root
        self._backlog = backlog
        self._log = log
        self._judged = JudgedFiles(log)
        self._events = events
        self._missing_folder = state.missing
        self._unreadable_folder = state.unreadable
        self._has_met_unreadable = False  # in the present listing of the whole tree
        self._of_new_folders: deque[Listing] = deque()
        self._of_whole_tree = self._list(self._walk(root))
        self._share = FIRST_LISTING_SHARE
        self._next_slice = 0.0

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            self._take(self._events.read(self._seconds_to_spare()))
            self._list_new_folders()
            if not _is_folder(self._root):
                self._missing_folder.begin(f"The folder {self._root} is gone. Parts are judged once it is back.")
                self._next_slice = time.monotonic() + _IDLE
                continue
            self._missing_folder.end(f"{self._root} is back.")
            self._list_whole_tree()

    def _seconds_to_spare(self) -> float:
        if self._of_new_folders:
            return 0
        return min(max(self._next_slice - time.monotonic(), 0), _IDLE)

    def _take(self, changes: Changes) -> None:
        for old, writes in changes.renamed.items():
            self._backlog.note_renaming(old, writes)
        for old, new in changes.renamed_folders.items():
            self._backlog.note_renamed_folder(old, new)
        for file, writes in changes.files.items():
            self._backlog.look(file, writes, was_moved_in=file in changes.moved_in)
        self._of_new_folders += [self._list(self._walk(folder, is_new=True)) for folder in changes.new_folders]
        if changes.has_gap:
            self._of_whole_tree = itertools.chain(self._list(self._walk_recent()), self._list(self._walk(self._root)))
            self._share = FIRST_LISTING_SHARE
            self._next_slice = 0

    def _list_new_folders(self) -> None:
        deadline = time.monotonic() + _SLICE
        while self._of_new_folders and time.monotonic() < deadline:
            listing = self._of_new_folders.popleft()
            if not _finishes(listing, deadline):
                self._of_new_folders.append(listing)

    def _list_whole_tree(self) -> None:
        start = time.monotonic()
        if start < self._next_slice:
            return
        if len(self._backlog) >= MOST_FOUND:
            self._next_slice = start + _IDLE
        elif _finishes(self._of_whole_tree, start + _SLICE):
            if not self._has_met_unreadable:
                self._unreadable_folder.end(f"All of {self._root} can be read again.")
            self._has_met_unreadable = False
            self._of_whole_tree = self._list(self._walk(self._root))
            self._share = LISTING_SHARE
            self._next_slice = time.monotonic() + RESCAN
        else:
            self._next_slice = start + (time.monotonic() - start) / self._share

    def _list(self, walk: Iterable[str]) -> Listing:
        """Adds the frames of a walk that have not been judged, the oldest first."""
        found: list[tuple[int, str]] = []
        for file in walk:
            stamp = Stamp.of(file) if file else None
            if stamp and not self._judged.has(file, stamp):
                found.append((stamp.modified, file))
            if len(found) >= MOST_FOUND:
                yield from self._add(found)
                found = []
            yield True
        yield from self._add(found)

    def _add(self, found: list[tuple[int, str]]) -> Listing:
        for _, name in sorted(found):
            file = Path(name)
            if not self._judged.has(file, Stamp.of(file)):  # an event may have led to its verdict meanwhile
                self._events.attend(file.parent, is_active=True)
                self._backlog.look(file, memory_share=_MEMORY_SHARE_OF_LISTINGS)
            yield True

    def _walk_recent(self) -> Iterator[str]:
        """Walks what has changed around the latest parts. In a large tree, that finds the next ones much sooner."""
        entries = self._log.entries("source = 'watch'", after=self._log.last_number() - _RECENT)
        files = [Path(entry.verdict.file) for entry in entries]
        changed_since = min((judged.stamp.changed for judged in map(self._judged.get, files) if judged), default=0)
        parents = dict.fromkeys(folder for file in files for folder in file.parents)
        folders = [folder for folder in parents if is_below(folder, self._root)]
        for folder in folders:
            self._events.attend(folder, is_active=True)
        for folder in folders:
            yield from self._walk(folder, changed_since=changed_since)

    def _walk(
        self, folder: Path, is_new: bool = False, changed_since: int = 0, above: tuple[Path, ...] = ()
    ) -> Iterator[str]:
        """Yields the path of each frame below a folder, and an empty text for anything else.

        Args:
            folder: Where to begin.
            is_new: Whether the folder has just arrived, so that it is watched even if there are many.
            changed_since: Files and subfolders that were last changed before this time are passed over.
            above: The folders that led here, to which a link must not lead back.
        """
        with self._passing_over_if_unreadable(folder):
            if folder in above or (folder != self._root and is_run_directory(folder)):
                return
            self._events.attend(folder, is_active=is_new)  # first, so that no file arrives unseen in between
            with os.scandir(folder) as entries:
                for entry in entries:
                    if changed_since and _last_change(entry) < changed_since:
                        yield ""
                    elif not _is_folder(entry):
                        yield entry.path if is_frame(entry.name) else ""
                    elif not is_litter(Path(entry.name)):
                        yield ""
                        inner = Path(entry.path).resolve() if entry.is_symlink() else Path(entry.path)
                        yield from self._walk(inner, is_new, changed_since, (*above, folder))

    @contextmanager
    def _passing_over_if_unreadable(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):  # it was removed meanwhile
            pass
        except OSError as error:
            self._has_met_unreadable = True
            self._unreadable_folder.begin(
                f"The folder {folder} cannot be read ({error.strerror}), so its parts get no verdict."
            )


def _is_folder(entry: os.DirEntry[str] | Path) -> bool:
    """A link that cannot be followed is none, and must not end the walk."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def _last_change(entry: os.DirEntry[str]) -> int:
    """Returns when a file or folder was made, written or renamed, in nanoseconds; or 0 if it is gone."""
    try:
        return entry.stat().st_ctime_ns
    except OSError:
        return 0


def _finishes(listing: Listing, deadline: float) -> bool:
    """Goes on with a listing until the deadline, and returns whether it has ended."""
    return all(time.monotonic() < deadline for _ in listing)
