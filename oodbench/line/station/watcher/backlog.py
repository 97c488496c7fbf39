"""The frames that have arrived and have no verdict yet.

A frame is read into memory as soon as it is noticed, so it can be judged even if the camera saves the next one over it
or something removes it. It may be half written then. So a file's new content replaces the frame if it continues that
frame's bytes, and is otherwise the next frame.
"""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock

from oodbench.line.station.watcher.judged_files import Stamp

SETTLE = 0.5  # seconds for which a file must be unchanged before it is judged
PATIENCE = 30  # and before one that cannot be decoded gets the verdict error, since it may be half written
LONG_WRITE = 2  # seconds after its arrival from which a frame that is still incomplete is overdue
MOST_BYTES = 256_000_000  # of the frames in memory. Any further ones are read when their turn comes
# Linux merges the events of files that are moved onto one name from elsewhere before the first event has been read. So
# frames that follow each other within this many nanoseconds may have had others between them.
RUSH = 15_000_000
_LEAST_DELAY = 0.1  # seconds between two attempts to decode a frame
_PATCHED_LAST = 8  # bytes at the start of a TIFF or WebP file, which their writers fill in at the end


@dataclass(eq=False)
class Frame:
    """One picture that a camera has saved under a name."""

    file: Path
    stamp: Stamp | None  # None if the file was gone before it was seen
    content: bytes | None  # None if there was no room for it, or it could not be read
    writes: int  # times that the file was written to its end. All but one may be frames that were never seen
    is_replacement: bool = False  # it is known to be a new picture under its name, not a further piece of one
    is_open: bool = False  # it was seen while being written, so the event of its end is still to come
    rush_length: int = 0  # how many frames in a row, up to this one, were moved onto its name too fast to count
    is_final: bool = False  # its name now has another frame or no file, so waiting cannot complete it
    was_postponed: bool = False  # it could not be decoded at first
    arrived: float = field(default_factory=time.monotonic)  # when its first piece was seen
    since: float = field(default_factory=time.monotonic)  # and its last
    delay: float = field(default_factory=lambda: SETTLE)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.since >= self.delay

    @property
    def is_overdue(self) -> bool:
        """Whether it has been incomplete for longer than a write takes. Waiting for its turn does not count."""
        return min(time.monotonic(), self.since + self.delay) - self.arrived > LONG_WRITE

    def continues(self, earlier: "Frame") -> bool:
        """Returns whether this is the earlier frame, written further or just as it was."""
        if self.stamp is None or earlier.stamp is None:
            return False
        if earlier.content == b"":
            return True
        is_in_place = self.stamp.inode == earlier.stamp.inode
        if self.content is None or earlier.content is None:
            is_written_twice = self.writes and earlier.writes
            is_growing = is_in_place and self.stamp.size >= earlier.stamp.size and not earlier.is_due
            return not is_written_twice and (is_growing or self.stamp.is_same_file(earlier.stamp))
        if not is_in_place:
            return self.content == earlier.content
        written = earlier.content.rstrip(b"\0")  # some writers reserve the whole size first
        return self.content[_PATCHED_LAST:].startswith(written[_PATCHED_LAST:])


class Backlog:
    """The frames in the order of their arrival. One thread adds them while another judges them."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._frames: dict[Frame, None] = {}  # a set that keeps its order
        self._latest: dict[Path, Frame] = {}  # the frame that each name had when it was last looked at
        self._removed: dict[int, Frame] = {}  # by inode: those whose file is gone, and may only have been renamed
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._frames)

    def look(self, file: Path, writes: int | None = None, was_moved_in: bool = False, memory_share: float = 1) -> None:
        """Takes in the present state of a file.

        Args:
            file: One that may be new, changed or gone.
            writes: How often it was written to its end since the last look. None if no event is about it.
            was_moved_in: Whether a whole file was given this name.
            memory_share: It is read now only if that keeps the frames in memory within this share of the limit.
        """
        with self._lock:
            stamp = Stamp.of(file)
            earlier = self._latest.get(file)
            if stamp is None:
                self._note_removal(file, earlier, writes or 0)
                return
            if earlier and earlier.stamp == stamp and not earlier.is_final and not writes:
                return
            has_room = self._bytes + stamp.size <= memory_share * MOST_BYTES
            content = _read(file) if has_room else None
            frame = Frame(file, stamp, content, writes or 0, is_replacement=was_moved_in, is_open=writes == 0)
            if earlier:
                self._add_after(earlier, frame)
            else:
                self._drop_under_old_name(frame)
                self._add(frame)

    def note_renaming(self, old: Path, writes: int) -> None:
        """Drops the frame of a file that will be found under its new name. `writes` is as for `look`."""
        with self._lock:
            frame = self._latest.get(old)
            if frame and frame.writes + writes <= 1:  # otherwise a later frame was renamed
                self.remove(frame)

    def note_renamed_folder(self, old: Path, new: Path) -> None:
        """Drops the frames of the files that a folder has taken along, which will be found under their new names."""
        start = f"{old}{os.sep}"
        with self._lock:
            for file, frame in list(self._latest.items()):
                if str(file).startswith(start) and Stamp.of(new / file.relative_to(old)):
                    self.remove(frame)

    def next_due(self) -> Frame | None:
        """Returns the oldest frame that has been unchanged for long enough. It stays until it is removed."""
        with self._lock:
            return next((frame for frame in self._frames if frame.is_due), None)

    def overdue(self) -> dict[Path, float]:
        """Returns the files of the overdue frames, each with the time of its arrival."""
        with self._lock:
            return {frame.file: frame.arrived for frame in self._frames if frame.is_overdue}

    def is_current(self, frame: Frame) -> bool:
        """Looks at the frame's file once more, and returns whether the frame is still what is to be judged."""
        with self._lock:
            if not frame.is_final:
                self.look(frame.file)
            return frame in self._frames

    def postpone(self, frame: Frame) -> bool:
        """Gives a frame that cannot be decoded more time to be completed. Returns False if it has had enough."""
        with self._lock:
            if frame.is_final or frame.delay >= PATIENCE:
                return False
            waited = time.monotonic() - frame.since
            frame.delay = min(2 * waited + _LEAST_DELAY, PATIENCE)
            frame.was_postponed = True
            return True

    def final_frames(self) -> list[Frame]:
        """Returns the frames that are no longer in the folder, so that a later start would not find them."""
        with self._lock:
            return [frame for frame in self._frames if frame.is_final]

    def remove(self, frame: Frame) -> None:
        with self._lock:
            if frame not in self._frames:
                return
            del self._frames[frame]
            self._bytes -= len(frame.content or b"")
            if self._latest.get(frame.file) is frame:
                del self._latest[frame.file]
            if frame.stamp and self._removed.get(frame.stamp.inode) is frame:
                del self._removed[frame.stamp.inode]

    def _add(self, frame: Frame) -> None:
        self._frames[frame] = None
        self._latest[frame.file] = frame
        self._bytes += len(frame.content or b"")

    def _add_after(self, earlier: Frame, frame: Frame) -> None:
        """Adds the new state of a name that has a frame waiting."""
        is_unchanged = frame.stamp == earlier.stamp and (earlier.content is None or frame.content == earlier.content)
        if is_unchanged:  # the events are about what an earlier look has already seen
            earlier.writes += frame.writes
            earlier.is_replacement |= frame.is_replacement
            earlier.is_final = False
            return
        if not earlier.is_final and frame.continues(earlier):
            was_emptied = earlier.content == b""  # which is how the next frame begins, so both counts stand
            frame.writes = earlier.writes + frame.writes if was_emptied else max(earlier.writes, min(frame.writes, 1))
            frame.is_replacement |= earlier.is_replacement
            frame.rush_length = earlier.rush_length
            frame.arrived = earlier.arrived
            frame.was_postponed = earlier.was_postponed
            self.remove(earlier)
        else:
            if earlier.is_open and not earlier.writes and frame.writes:  # the first of them ended the earlier frame
                frame.writes -= 1
                frame.is_open = not frame.writes
            if frame.is_replacement and _is_right_after(frame, earlier):
                frame.rush_length = earlier.rush_length + 1
            frame.is_replacement = True
            earlier.is_final = True
            earlier.delay = 0
        self._add(frame)

    def _note_removal(self, file: Path, frame: Frame | None, writes: int) -> None:
        if frame is None and not writes:
            return
        if frame is None:
            frame = Frame(file, stamp=None, content=None, writes=0)
            self._add(frame)
        frame.writes += writes
        frame.is_final = True
        frame.delay = min(frame.delay, SETTLE)
        if frame.stamp:
            self._removed[frame.stamp.inode] = frame

    def _drop_under_old_name(self, frame: Frame) -> None:
        """Finds a renamed file by its inode, for systems that report only a removal and an arrival."""
        assert frame.stamp
        removed = self._removed.get(frame.stamp.inode)
        if not removed or not removed.content or not frame.continues(removed):
            return
        is_copy = frame.content == removed.content and not frame.stamp.is_same_file(removed.stamp)  # inodes are reused
        if not is_copy:
            self.remove(removed)


def _is_right_after(frame: Frame, earlier: Frame) -> bool:
    if frame.stamp is None or earlier.stamp is None:
        return False
    return frame.stamp.changed - earlier.stamp.changed < RUSH


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None
