"""The original files of recent rejects, within a limit on their size, each with the operator's mark."""

import glob
import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from oodbench.data.images.formats import FORMATS
from oodbench.errors import InputError, describe
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.log import IN_LIST, Mark, VerdictLog
from oodbench.line.station.station import JudgedPart
from oodbench.line.station.unattended import LastingFault

REJECTED = ("bad", "review")
MOST_FILES = 1000
SPARED_SHARE = 0.5  # of the limit, within which marked rejects outlast newer ones
_OWN_FILE = re.compile(r"\d+-[0-9a-f]{8}\.\w+")


@dataclass(frozen=True)
class Reject:
    """A verdict of `bad` or `review` whose image file is kept."""

    number: int  # in the log
    verdict: Verdict
    mark: Mark | None
    file: Path
    digest: str  # of the bytes that were judged
    template: str | None
    box: list[float] | None

    @property
    def name(self) -> str:
        """What an update calls it. A serial number alone may have several rejects."""
        return f"{self.verdict.id} (verdict {self.number})"

    def part(self) -> Part | None:
        """Returns the part as it was judged, or None if its file is gone or is no longer those very bytes."""
        try:
            content = self.file.read_bytes()
        except OSError:
            return None
        if hashlib.sha256(content).hexdigest() != self.digest:
            return None
        feature = self.verdict.feature or None
        return Part(content, feature, self.template, self.box, self.name, variant=self.verdict.variant or None)


def rejects_folder(log: Path) -> Path:
    """Returns the folder beside a log that holds its rejects' files, such as line-rejects for line.db."""
    return log.with_name(f"{log.stem}-rejects")


@contextmanager
def holding_to_limit(log: Path, most_bytes: int) -> Iterator[None]:
    """Refuses a limit while a server with another one runs on the same log, since one would remove the other's files.

    Each server holds a lock whose name has its limit. One that keeps nothing removes nothing, and needs none.
    """
    if not most_bytes:
        yield
        return
    start = f".{rejects_folder(log).name}.limit-"
    for file in log.parent.glob(f"{glob.escape(start)}*"):
        limit = int(file.name.removeprefix(start).partition("-")[0])
        try:
            with FileLock(file, timeout=0):
                pass
            file.unlink(missing_ok=True)  # its server was killed
        except Timeout as error:
            if limit != most_bytes:
                raise InputError(
                    f"Another server keeps the rejects of {log} with --keep-mb {limit / 1e6:g}. "
                    "Give this one the same, or 0, or its own --log."
                ) from error
    own = log.with_name(f"{start}{most_bytes}-{uuid.uuid4().hex}")
    try:
        with FileLock(own):
            yield
    finally:
        own.unlink(missing_ok=True)


class Rejects:
    """Keeps the files, and finds them. A file is listed in the log before it is written, so a kill leaves no stray."""

    def __init__(self, log: VerdictLog, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.fault = LastingFault()
        self._log = log
        self._folder = rejects_folder(log.path)
        if most_bytes:  # otherwise any files are another server's, or from an earlier start
            self._remove_unlisted()
            self._make_room(0)

    def keep(self, judged: JudgedPart) -> None:
        """Keeps a part's file for each verdict that rejects it. A failure to do so does not stop the line."""
        content = judged.part.image
        numbers = [entry.number for entry in judged.entries if entry.verdict.verdict in REJECTED]
        if not numbers or not self.most_bytes or content is None:
            return
        try:
            for number in numbers:
                if not self.get(number):  # a client may ask again for a recorded verdict
                    self._write(number, judged.part)
        except (OSError, InputError) as error:
            self.fault.begin(f"Pictures of rejects are not being kept ({describe(error)}).")
        else:
            self.fault.end("Pictures of rejects are kept again.")

    def latest(self, models: list[str], count: int = MOST_FILES) -> list[Reject]:
        """Returns the last rejects of these models, the newest first."""
        return self._select(f"model {IN_LIST} ORDER BY number DESC LIMIT ?", models, count)

    def marked(self, models: list[str], mark: Mark) -> list[Reject]:
        """Returns the rejects of these models that have a mark, the newest first."""
        return self._select(f"model {IN_LIST} AND mark = ? ORDER BY number DESC", models, mark)

    def get(self, number: int) -> Reject | None:
        """Returns the reject with this number in the log, if its file is kept."""
        return next(iter(self._select("number = ?", number)), None)

    def _select(self, clauses: str, *values: object) -> list[Reject]:
        rows = self._log.execute(
            "SELECT number, mark, kept_as, digest, template, box "
            f"FROM rejects CROSS JOIN verdicts USING (number) LEFT JOIN marks USING (number) WHERE {clauses}",
            *values,
        )
        verdicts = dict(self._log.entries(f"number {IN_LIST}", [row[0] for row in rows]))
        return [
            Reject(number, verdicts[number], mark, self._folder / name, digest, template, json.loads(box))
            for number, mark, name, digest, template, box in rows
        ]

    def _write(self, number: int, part: Part) -> None:
        size = len(part.image)
        if size > self.most_bytes:
            raise InputError(f"one of {size:,} bytes is larger than --keep-mb")
        suffix = next((known.suffixes[0] for known in FORMATS if part.image.startswith(known.signatures)), ".image")
        name = f"{number}-{hashlib.sha256(part.image).hexdigest()[:8]}{suffix}"
        with self._log.transaction():
            self._make_room(self._charge(size))
            box = json.dumps(part.box)
            self._log.execute("INSERT INTO rejects VALUES (?, ?, ?, ?, ?)", number, name, size, part.template, box)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (self._folder / name).write_bytes(part.image)

    def _make_room(self, needed: float) -> None:
        """Removes the oldest files until so many bytes are free. Marked ones are spared, and false alarms first."""
        rows = self._log.execute(
            "SELECT number, kept_as, size, mark FROM rejects LEFT JOIN marks USING (number) "
            "ORDER BY mark IS NOT 'false_alarm', number DESC"
        )
        spared = set()
        room = SPARED_SHARE * self.most_bytes
        for number, _, size, mark in rows:
            if mark and self._charge(size) <= room:
                spared.add(number)
                room -= self._charge(size)

        room = self.most_bytes - needed
        for number, name, size, _ in sorted(rows, key=lambda row: (row[0] not in spared, -row[0])):
            room -= self._charge(size)
            if room < 0:
                (self._folder / Path(name).name).unlink(missing_ok=True)
                self._log.execute("DELETE FROM rejects WHERE number = ?", number)

    def _charge(self, size: int) -> float:
        """A small file counts for more than its size, which also limits the number of files."""
        return max(size, self.most_bytes / MOST_FILES)

    def _remove_unlisted(self) -> None:
        """Removes what an earlier log of the same name has left, which would else stay beyond the limit."""
        files = [file for file in self._folder.glob("*") if _OWN_FILE.fullmatch(file.name)]
        listed = {name for (name,) in self._log.execute("SELECT kept_as FROM rejects")}
        for file in files:
            if file.name not in listed:
                file.unlink(missing_ok=True)
