"""Which files have been judged, and in what state. That tells a new part from one that was touched or moved."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from oodbench.data.sample_store import content_hash
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.log import VerdictLog

_MOST_COPIES = 100  # of one file under other names, which are looked at to see whether it was moved


class Stamp(NamedTuple):
    """What changes when a file is written or replaced. A program can set `modified` back, but not `changed`."""

    size: int
    modified: int  # in nanoseconds
    changed: int
    inode: int

    @classmethod
    def of(cls, file: Path | str) -> Self | None:
        """Returns the file's present stamp, or None if there is no such file."""
        try:
            status = os.stat(file)  # noqa: PTH116 (a listing has a million names, and no time to make a Path of each)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        numbers = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        return cls(*(number % 2**63 for number in numbers))  # SQLite holds no larger ones

    def is_same_file(self, other: "Stamp | None") -> bool:
        """Returns whether the other stamp differs at most as a new name or new permissions would make it."""
        return other is not None and self._replace(changed=0) == other._replace(changed=0)


class JudgedFile(NamedTuple):
    """A file as it was when it got its latest verdict."""

    stamp: Stamp
    digest: str | None  # of its bytes. None if it is known only from a table
    pixels: int | None  # from `pixel_hash`

    def has_same_bytes(self, stamp: Stamp, digest: str | None) -> bool:
        """Returns whether a file under this one's name is the same part again, as after it was touched or copied.

        A broken camera writes the same faulty file for part after part, so each time that is written counts.
        """
        is_written_anew = stamp.modified != self.stamp.modified
        return digest is not None and digest == self.digest and not (is_written_anew and self.pixels is None)


class JudgedFiles:
    """The log's table `files`."""

    def __init__(self, log: VerdictLog) -> None:
        self._log = log

    def get(self, file: Path | str) -> JudgedFile | None:
        """Returns what was last judged under this name."""
        statement = "SELECT size, modified, changed, inode, digest, pixels FROM files WHERE file = ?"
        for *stamp, digest, pixels in self._log.execute(statement, str(file)):
            return JudgedFile(Stamp(*stamp), digest, pixels)
        return None

    def has(self, file: Path | str, stamp: Stamp | None) -> bool:
        """Returns whether the file has been judged in this very state."""
        judged = self.get(file)
        return judged is not None and judged.stamp == stamp

    def earlier_name(self, file: Path, stamp: Stamp, digest: str) -> str | None:
        """Returns the name under which this very file was judged, if it has been moved or renamed since."""
        rows = self._log.execute(
            "SELECT file FROM files WHERE inode = ? AND modified = ? AND size = ? "
            f"AND coalesce(digest = ?, TRUE) AND file != ? LIMIT {_MOST_COPIES}",
            *(stamp.inode, stamp.modified, stamp.size, digest, str(file)),
        )
        for (name,) in rows:
            if not stamp.is_same_file(Stamp.of(name)):  # otherwise the new name is a link, made for a new part
                return name
        return None

    def forget(self, name: str) -> None:
        self._log.execute("DELETE FROM files WHERE file = ?", name)

    def put(self, file: Path | str, judged: JudgedFile) -> None:
        """Records that the file needs no further verdict in this state."""
        values = (str(file), *judged.stamp, judged.digest, judged.pixels)
        self._log.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", *values)


def pixel_hash(verdicts: Sequence[Verdict]) -> int | None:
    """Returns a hash of what the detector saw of a file, or None if all its verdicts are errors."""
    if all(verdict.error for verdict in verdicts):
        return None
    return content_hash(b"".join(verdict.pixels.tobytes() for verdict in verdicts if verdict.pixels is not None))
