"""The table of a watched folder, which only grows, and from which a killed watcher goes on.

Beside the table lies a journal with a line of JSON for each file that was judged. That line is written before the
file's rows, and counts only if the table has them. The journal serves to tell a replaced file from a listed one.
"""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from oodbench import progress
from oodbench.data.pixels import content_hash
from oodbench.errors import InputError
from oodbench.line.judging.decoding import Verdict
from oodbench.line.station.verdicts import csv_line, journal_of

_MOVED = "table_moved_away"  # a journal's line with this key says that all earlier rows are in another file now


@dataclass(frozen=True)
class Stamp:
    """What changes when a file is written."""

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


@dataclass(frozen=True)
class _Entry:
    """A line of the journal."""

    file: str
    size: int
    modified: int
    pixels: int | None  # their hash, unless a plain `score` listed the file
    rows: int  # that the table has for this file, once the new ones are written


class Ledger:
    """`rows` counts all rows so far, also those of tables that were moved away."""

    def __init__(self, table: Path, columns: Sequence[str]) -> None:
        self._table, self._journal, self._columns = table, journal_of(table), list(columns)
        if not table.exists():
            self._journal.unlink(missing_ok=True)
        self._read()

    def _read(self) -> None:
        self._listed = Counter(_name(Path(file.removeprefix("'"))) for file in self._files_in_table())
        self._entries: dict[str, _Entry] = {}
        self.rows = self._listed.total()
        entries: list[_Entry] = []
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError):  # a line that a kill has cut short
                fields = json.loads(line)
                if _MOVED in fields:
                    self.rows += fields[_MOVED]
                    self._entries |= {entry.file: entry for entry in entries}
                    entries = []
                else:
                    entries.append(_Entry(**fields))
        self._entries |= {entry.file: entry for entry in entries if entry.rows <= self._listed[entry.file]}
        self._read_at = Stamp.of(self._table)
        self._write_rows(b"")

    def _files_in_table(self) -> list[str]:
        """Returns the table's first column. A last row that a kill has cut short is removed from the file."""
        content = self._table.read_bytes() if self._table.exists() else b""
        header, (whole, _, last) = csv_line(self._columns), content.rpartition(b"\n")
        if not header.startswith(content) and _cells(content.partition(b"\n")[0]) != [self._columns]:
            raise InputError(
                f"{self._table} does not begin with this command's columns ({header.decode().strip()}), so no row can "
                "be added to it. If a spreadsheet has saved it, or it is another table, move it away or change --out."
            )
        if last and [len(row) for row in _cells(last)] == [len(self._columns)] and whole:
            _append(self._table, b"\n")
        elif last:
            content = content[: -len(last)]
            os.truncate(self._table, len(content))
        return [row[0] for row in _cells(content)[1:] if row and row[0]]

    def follow_changes(self) -> bool:
        """Takes note of what another program has done to the table. Returns whether rows may have gone missing."""
        now = Stamp.of(self._table)
        if now == self._written:
            return False
        if now is None:
            progress.say(f"{self._table} was moved away. A new one begins, for the files from now on.")
            self._write_journal({_MOVED: self._listed.total()})
        else:
            progress.warn(f"Another program has changed {self._table}. Files that it no longer lists are judged again.")
        self._read()
        return now is not None

    def lists(self, file: Path, stamp: Stamp) -> bool:
        """Returns whether the table has the file in this state."""
        name = _name(file)
        if name not in self._entries and self._listed[name]:  # by a plain `score`, which keeps no journal
            if self._read_at is None or stamp.modified > self._read_at.modified:
                return False
            self._enter(_Entry(name, stamp.size, stamp.modified, None, self._listed[name]))
        entry = self._entries.get(name)
        return entry is not None and Stamp(entry.size, entry.modified) == stamp

    def is_repeat(self, file: Path, verdicts: Sequence[Verdict]) -> bool:
        """Returns whether the file is listed with the same pixels, as after it was touched or copied again."""
        entry = self._entries.get(_name(file))
        return entry is not None and entry.pixels == _pixel_hash(verdicts)

    def add(self, file: Path, stamp: Stamp, verdicts: Sequence[Verdict]) -> None:
        """Records that the file was judged in this state, with a row for each verdict unless it is a repeat."""
        name, new = _name(file), () if self.is_repeat(file, verdicts) else verdicts
        self._listed[name] += len(new)
        self.rows += len(new)
        self._enter(_Entry(name, stamp.size, stamp.modified, _pixel_hash(verdicts), self._listed[name]))
        self._write_rows(b"".join(csv_line([getattr(verdict, key) for key in self._columns]) for verdict in new))

    def _enter(self, entry: _Entry) -> None:
        self._entries[entry.file] = entry
        self._write_journal(asdict(entry))

    def _write_journal(self, fields: dict[str, object]) -> None:
        _append(self._journal, b"\n" + json.dumps(fields).encode())

    def _write_rows(self, lines: bytes) -> None:
        is_new = not self._table.exists() or not self._table.stat().st_size
        self._written = _append(self._table, csv_line(self._columns) + lines if is_new else lines)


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
        journal_of(table).touch()  # by which a plain `score` knows that it must not replace the table
        yield ledger


def _cells(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig", "replace"), newline="")))


def _name(file: Path) -> str:
    """Returns one spelling for a file, as the table can hold it. A link keeps its own name."""
    whole = file.parent.resolve() / file.name
    return str(whole).encode("utf-8", "backslashreplace").decode()


def _pixel_hash(verdicts: Sequence[Verdict]) -> int:
    return content_hash(b"".join(verdict.pixels.tobytes() for verdict in verdicts if verdict.pixels is not None))


def _append(file: Path, content: bytes) -> Stamp:
    """Returns the stamp of the file that was written, even if another has taken its name by then."""
    with file.open("ab") as opened:
        opened.write(content)
        opened.flush()
        written = os.fstat(opened.fileno())
        os.fsync(opened.fileno())
    return Stamp(written.st_size, written.st_mtime_ns)
