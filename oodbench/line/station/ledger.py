"""The table of a watched folder, which only grows, and from which a killed watcher goes on.

The table says which files have been judged. Beside it lies a journal, which says in what state each file was then, so
that a replaced file is told from a listed one. Users keep both, so their formats must stay readable.

The journal has a line of JSON for each judged file. That line is written before the file's rows, and counts only if
the table has them: after a kill between the two, the file is judged again.
"""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from oodbench import progress
from oodbench.data.sample_store import content_hash
from oodbench.errors import InputError
from oodbench.files.csv_cells import unescaped
from oodbench.line.judging.verdict import Verdict, as_row
from oodbench.line.station.verdict_table import csv_line, journal_of

_MOVED = "table_moved_away"  # the key of a journal's line which says that the table, with so many rows, has gone


@dataclass(frozen=True)
class Stamp:
    """What changes when a file is written."""

    size: int
    modified: int  # in nanoseconds

    @classmethod
    def of(cls, file: Path) -> Self | None:
        """Returns the file's present stamp, or None if there is no such file."""
        try:
            status = file.stat()
        except OSError:
            return None
        return cls(status.st_size, status.st_mtime_ns) if file.is_file() else None


@dataclass(frozen=True)
class _Entry:
    """A journal's line about a judged file. The fields' names are its keys."""

    file: str
    size: int
    modified: int
    pixels: int | None  # their hash, unless a plain `score` listed the file
    rows: int  # that the table has for this file, once the new ones are written


class Ledger:
    """Knows which files have been judged, and adds the rows of new ones. `open_ledger` makes one.

    Attributes:
        row_count: All the rows so far, also those of tables that were moved away.
    """

    def __init__(self, table: Path, columns: Sequence[str]) -> None:
        self._table = table
        self._journal = journal_of(table)
        self._columns = list(columns)
        if not table.exists():
            self._journal.unlink(missing_ok=True)
        self._read()

    def follow_changes(self) -> bool:
        """Takes note of what another program has done to the table. Returns whether rows may have gone missing."""
        stamp = Stamp.of(self._table)
        if stamp == self._table_as_written:
            return False
        was_moved = stamp is None
        if was_moved:
            progress.say(f"{self._table} was moved away. A new one begins, for the files from now on.")
            self._append_to_journal({_MOVED: self._rows_per_file.total()})
        else:
            progress.warn(f"Another program has changed {self._table}. Files that it no longer lists are judged again.")
        self._read()
        return not was_moved

    def lists(self, file: Path, stamp: Stamp) -> bool:
        """Returns whether the file has been judged in this state."""
        name = _one_spelling(file)
        if name not in self._entries and self._was_listed_by_plain_score(name, stamp):
            self._enter(name, stamp, pixel_hash=None)
        entry = self._entries.get(name)
        return entry is not None and Stamp(entry.size, entry.modified) == stamp

    def is_repeat(self, file: Path, verdicts: Sequence[Verdict]) -> bool:
        """Returns whether the file is listed with the same pixels, as after it was touched or copied again."""
        entry = self._entries.get(_one_spelling(file))
        return entry is not None and entry.pixels == _pixel_hash(verdicts)

    def add(self, file: Path, stamp: Stamp, verdicts: Sequence[Verdict]) -> None:
        """Records that the file was judged in this state, with a row for each verdict unless it is a repeat."""
        name = _one_spelling(file)
        rows = []
        if not self.is_repeat(file, verdicts):
            rows = [csv_line(as_row(verdict, self._columns)) for verdict in verdicts]
        self._rows_per_file[name] += len(rows)
        self.row_count += len(rows)
        self._enter(name, stamp, _pixel_hash(verdicts))
        self._append_to_table(rows)

    def _was_listed_by_plain_score(self, name: str, stamp: Stamp) -> bool:
        """A plain `score` keeps no journal. Its rows hold for the files that have not changed since it wrote them."""
        if not self._rows_per_file[name] or self._table_as_read is None:
            return False
        return stamp.modified <= self._table_as_read.modified

    def _read(self) -> None:
        if self._table.exists():
            _check_header(self._table, self._columns)
            _mend_last_row(self._table, len(self._columns))
        self._rows_per_file = Counter(_files_in(self._table))
        self._table_as_read = Stamp.of(self._table)
        self._read_journal()
        self._append_to_table([])  # gives a new table its header

    def _read_journal(self) -> None:
        """Takes in each file's latest entry whose rows are in the table, or left with a table that was moved away."""
        self.row_count = self._rows_per_file.total()
        of_moved_tables: list[_Entry] = []
        of_this_table: list[_Entry] = []
        for line in _whole_lines(self._journal):
            if _MOVED in line:
                self.row_count += line[_MOVED]
                of_moved_tables += of_this_table
                of_this_table = []
            else:
                of_this_table.append(_Entry(**line))
        confirmed = [entry for entry in of_this_table if entry.rows <= self._rows_per_file[entry.file]]
        self._entries = {entry.file: entry for entry in of_moved_tables + confirmed}

    def _enter(self, name: str, stamp: Stamp, pixel_hash: int | None) -> None:
        entry = _Entry(name, stamp.size, stamp.modified, pixel_hash, self._rows_per_file[name])
        self._entries[name] = entry
        self._append_to_journal(asdict(entry))

    def _append_to_journal(self, line: dict[str, Any]) -> None:
        _append(self._journal, b"\n" + json.dumps(line).encode())  # the break comes first, to end a line that was cut

    def _append_to_table(self, rows: list[bytes]) -> None:
        if not self._table.exists() or not self._table.stat().st_size:
            rows = [csv_line(self._columns), *rows]
        self._table_as_written = _append(self._table, b"".join(rows))


@contextmanager
def open_ledger(table: Path, columns: Sequence[str]) -> Iterator[Ledger]:
    """Yields the ledger of a table, which one watcher at a time may hold. The lock ends when its holder dies."""
    table.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(table.with_name(f".{table.name}.lock")).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another watcher is writing to {table}. Stop it, or choose another --out.") from error
    with lock:
        ledger = Ledger(table, columns)
        journal_of(table).touch()  # by which a plain `score` knows that it must not replace the table
        yield ledger


def _check_header(table: Path, columns: list[str]) -> None:
    """Raises an error unless the table has these columns, or a kill has left only the start of their line."""
    with table.open("rb") as content:
        first_line = content.readline()
    header = csv_line(columns)
    if not header.startswith(first_line) and _parse(first_line) != [columns]:
        raise InputError(
            f"{table} does not begin with this command's columns ({header.decode().strip()}), so no row can "
            "be added to it. If a spreadsheet has saved it, or it is another table, move it away or change --out."
        )


def _mend_last_row(table: Path, column_count: int) -> None:
    """Makes the table end with a line break. A whole last row gets one, and a row that a kill cut short is removed."""
    content = table.read_bytes()
    finished, _, unfinished = content.rpartition(b"\n")
    if not unfinished:
        return
    has_all_cells = [len(row) for row in _parse(unfinished)] == [column_count]
    if finished and has_all_cells:  # with nothing before it, it is the header, which is simply written again
        _append(table, b"\n")
    else:
        os.truncate(table, len(content) - len(unfinished))


def _files_in(table: Path) -> list[str]:
    """Returns the file that each row is about."""
    if not table.exists():
        return []
    rows = _parse(table.read_bytes())[1:]
    names = [unescaped(row[0]) for row in rows if row and row[0]]
    return [_one_spelling(Path(name)) for name in names]


def _parse(content: bytes) -> list[list[str]]:
    text = content.decode("utf-8-sig", "replace")
    return list(csv.reader(io.StringIO(text, newline="")))


def _whole_lines(journal: Path) -> Iterator[dict[str, Any]]:
    """Yields the journal's lines, without any that a kill has cut short."""
    if not journal.exists():
        return
    for line in journal.read_bytes().splitlines():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def _one_spelling(file: Path) -> str:
    """Returns a file's whole path, as the table can hold it. A link keeps its own name."""
    whole = file.parent.resolve() / file.name
    return str(whole).encode("utf-8", "backslashreplace").decode()


def _pixel_hash(verdicts: Sequence[Verdict]) -> int:
    pixels = [verdict.pixels.tobytes() for verdict in verdicts if verdict.pixels is not None]
    return content_hash(b"".join(pixels))


def _append(file: Path, content: bytes) -> Stamp:
    """Appends through to the disk. Returns the stamp of the file written, even if another has its name by then."""
    with file.open("ab") as opened:
        opened.write(content)
        opened.flush()
        status = os.fstat(opened.fileno())
        os.fsync(opened.fileno())
    return Stamp(status.st_size, status.st_mtime_ns)
