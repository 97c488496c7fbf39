"""Gives a frame its verdicts, unless it has had them under this name or another."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from oodbench.cache.digests import file_digest
from oodbench.line import clock
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.station import Station
from oodbench.line.station.watcher.backlog import Frame
from oodbench.line.station.watcher.judged_files import JudgedFile, JudgedFiles, Stamp, pixel_hash

OVERWRITTEN = "a frame was replaced or removed before it could be read; the watcher cannot keep up"
RUSHED = "frames are replacing each other too fast to be counted, so some may have no verdict"
STOPPED = "the frame was replaced or removed, and the watcher was stopped before its turn"


@dataclass
class Outcome:
    """What goes into the log for a frame."""

    verdicts: list[Verdict] = field(default_factory=list)  # none if it is no new part
    file: JudgedFile | None = None  # None if the file was never read
    is_unreadable: bool = False  # as a file is that is still being written
    moved_from: str | None = None  # the name under which it was judged


class Judge:
    """Judges frames with a station's bundle. It reads which files are known, and records nothing."""

    def __init__(self, station: Station, judged: JudgedFiles, variant_of: Callable[[Path], str | None]) -> None:
        """`variant_of` gives the variant of a file, or None if the bundle is to recognise it."""
        self._variant_of = variant_of
        self._station = station
        self._judged = judged

    def outcome(self, frame: Frame) -> Outcome:
        """Returns the frame's verdicts, or an error if it is no longer there to be read."""
        stamp = frame.stamp
        if stamp is None or (frame.content is None and not stamp.is_same_file(Stamp.of(frame.file))):
            return self.without_scoring(frame, OVERWRITTEN)
        digest = _digest(frame)
        known = self._already_judged(frame, stamp, digest)
        if known:
            return known

        image = frame.file if frame.content is None else frame.content
        with self._station.turn() as bundle:
            verdicts = list(bundle.stream([Part(image, name=str(frame.file))], self._variant_of(frame.file)))
        if frame.content is None and not stamp.is_same_file(Stamp.of(frame.file)):
            return self.without_scoring(frame, OVERWRITTEN)  # what was scored may be the next frame
        pixels = pixel_hash(verdicts)
        earlier = self._judged.get(frame.file)
        is_same_picture = pixels is not None and earlier is not None and earlier.pixels == pixels
        is_unreadable = all(verdict.pixels is None for verdict in verdicts) and not self._can_open(image)
        return Outcome([] if is_same_picture else verdicts, JudgedFile(stamp, digest, pixels), is_unreadable)

    def without_scoring(self, frame: Frame, cause: str) -> Outcome:
        """Returns an error for a frame that cannot be scored, unless it is known to need no verdict."""
        digest = None if frame.content is None else _digest(frame)
        known = self._already_judged(frame, frame.stamp, digest) if frame.stamp else None
        return known or Outcome([self._error(frame, cause)])

    def errors_for_unseen(self, frame: Frame) -> list[Verdict]:
        """Returns an error for each frame that this one has overwritten unseen, and one if a rush begins with it.

        Several writes to a name that was never used before are the pieces of one file.
        """
        causes = [RUSHED] if frame.rush_length == 1 else []
        if frame.writes > 1 and (frame.is_replacement or self._judged.get(frame.file)):
            causes += [OVERWRITTEN] * (frame.writes - 1)
        return [self._error(frame, cause) for cause in causes]

    def _already_judged(self, frame: Frame, stamp: Stamp, digest: str | None) -> Outcome | None:
        """Returns what to record of a file that has had its verdict, or None if it is a new part."""
        earlier = self._judged.get(frame.file)
        if earlier and earlier.has_same_bytes(stamp, digest):
            return Outcome(file=earlier._replace(stamp=stamp))
        if earlier and earlier.stamp == stamp and None in (digest, earlier.digest):
            return Outcome(file=earlier)
        old_name = self._judged.earlier_name(frame.file, stamp, digest) if digest else None
        moved = self._judged.get(old_name) if old_name else None
        if moved:
            return Outcome(file=JudgedFile(stamp, digest, moved.pixels), moved_from=old_name)
        return None

    def _can_open(self, image: object) -> bool:
        """Tells a damaged file from a sound one that gave no pixels, as when a locator finds nothing in it."""
        try:
            self._station.bundle.open(image)
        except Exception:
            return False
        return True

    def _error(self, frame: Frame, cause: str) -> Verdict:
        name = str(frame.file)
        return Verdict(name, error=cause, id=name, time=clock.now(), model=self._station.bundle.model)


def judged_bytes(frame: Frame, outcome: Outcome) -> bytes | None:
    """Returns the bytes that the outcome's verdicts are about, or None if they are gone."""
    if frame.content is not None or outcome.file is None:
        return frame.content
    try:
        content = frame.file.read_bytes()
    except OSError:
        return None
    return content if hashlib.sha256(content).hexdigest() == outcome.file.digest else None


def _digest(frame: Frame) -> str | None:
    """Returns the SHA-256 of the frame's bytes, or None if they cannot be read."""
    if frame.content is not None:
        return hashlib.sha256(frame.content).hexdigest()
    try:
        return file_digest(frame.file)
    except OSError:
        return None
