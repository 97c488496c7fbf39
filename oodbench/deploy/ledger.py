"""The table of a watched folder, which only grows, and from which a killed watcher goes on.

Beside the table lies a journal with a line of JSON for each file: its size, time and pixels when it was judged, and how
many rows the table then has for it. That line is written first, and counts only if the table has those rows. The
journal serves to tell a file that was replaced from one that is listed.
"""

import csv
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from oodbench.data.pixels import content_hash
from oodbench.deploy.rows import Verdict
from oodbench.deploy.verdicts import csv_line
from oodbench.errors import InputError


class Stamp(NamedTuple):
    size: int
    modified: int  # in nanoseconds

    @classmethod
    def of(cls, file: Path) -> "Stamp | None":
        """Returns None unless it is a file."""
        try:
            found = file.stat()
        except OSError:
            return None
        return cls(found.st_size, found.st_mtime_ns) if file.is_file() else None


class Ledger:
    def __init__(self, table: Path, columns: Sequence[str]) -> None:
        self._table, self._journal, self._columns = table, table.with_name(f".{table.name}.journal"), list(columns)
        self._listed: Counter[str] = Counter()  # rows, by the file's name
        self._stamps: dict[str, tuple[Stamp, int]] = {}  # with the hash of its pixels
        self._read_table()
        for line in _whole_lines(self._journal):
            name, size, modified, pixels, rows = json.loads(line)
            if rows <= self._listed[name]:
                self._stamps[name] = Stamp(size, modified), pixels
        self.rows = self._listed.total()

    def _read_table(self) -> None:
        header = csv_line(self._columns)
        if self._table.is_file():
            with self._table.open("rb") as file:
                first = file.readline()
            if first != header and not header.startswith(first):
                raise InputError(
                    f"{self._table} does not begin with this command's columns ({header.decode().strip()}), so no row "
                    "can be added to it. Choose another --out."
                )
        for row in csv.DictReader(_whole_lines(self._table)):
            self._listed[_name(Path(row["file"].removeprefix("'")))] += 1
        if not self._listed:
            self._journal.unlink(missing_ok=True)

    def lists(self, file: Path, stamp: Stamp) -> bool:
        """Returns whether the table has the file in this state. One that a plain `score` listed is taken to be so."""
        name = _name(file)
        return self._stamps[name][0] == stamp if name in self._stamps else self._listed[name] > 0

    def is_repeat(self, file: Path, verdicts: Sequence[Verdict]) -> bool:
        """Returns whether the file is listed with the same pixels, as after it was touched or copied again."""
        return _name(file) in self._stamps and self._stamps[_name(file)][1] == _pixel_hash(verdicts)

    def add(self, file: Path, stamp: Stamp, verdicts: Sequence[Verdict], as_rows: bool = True) -> None:
        name, pixels = _name(file), _pixel_hash(verdicts)
        lines = [csv_line([getattr(verdict, column) for column in self._columns]) for verdict in verdicts if as_rows]
        self._listed[name] += len(lines)
        self._stamps[name] = stamp, pixels
        self.rows += len(lines)
        _append(self._journal, json.dumps([name, *stamp, pixels, self._listed[name]]).encode() + b"\n")
        self.append(b"".join(lines))

    def append(self, lines: bytes) -> None:
        """Adds lines to the table, after the header if it is new or was moved away."""
        is_new = not self._table.exists() or not self._table.stat().st_size
        _append(self._table, csv_line(self._columns) + lines if is_new else lines)


@contextmanager
def open_ledger(table: Path, columns: Sequence[str]) -> Iterator[Ledger]:
    """One watcher at a time holds a table. The system lets go of the lock when its holder dies."""
    table.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(table.with_name(f".{table.name}.lock")).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another watcher is writing to {table}. Stop it, or choose another --out.") from error
    with lock:
        ledger = Ledger(table, columns)
        ledger.append(b"")
        yield ledger


def _name(file: Path) -> str:
    """Returns one spelling for a file, as the table can hold it. A link keeps its own name."""
    whole = file.parent.resolve() / file.name
    return str(whole).encode("utf-8", "backslashreplace").decode()


def _pixel_hash(verdicts: Sequence[Verdict]) -> int:
    return content_hash(b"".join(verdict.pixels.tobytes() for verdict in verdicts if verdict.pixels is not None))


def _whole_lines(file: Path) -> Iterator[str]:
    """Yields a file's lines, and cuts off a last one that a kill has left unfinished."""
    if not file.is_file():
        return
    with file.open("r+b") as opened:
        for line in iter(opened.readline, b""):
            if line.endswith(b"\n"):
                yield line.decode("utf-8", "replace")
            else:
                opened.truncate(opened.tell() - len(line))


def _append(file: Path, content: bytes) -> None:
    with file.open("ab") as opened:
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())
