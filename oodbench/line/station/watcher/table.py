"""The CSV table of a watched folder. It follows the log, so whatever happens to it costs no verdict.

The log remembers how far the table has got, and its size then. A table of that size is simply continued. Only one that
another program has changed is read.
"""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oodbench import progress
from oodbench.errors import InputError, describe
from oodbench.line.judging.verdict import CLASSIFIER_COLUMNS, LAST_COLUMNS, as_row
from oodbench.line.station.log import PAGE, Entry, VerdictLog
from oodbench.line.station.unattended import LastingFault
from oodbench.line.station.verdict_table import csv_line, journal_of
from oodbench.line.station.watcher.table_reading import read_header, read_rows, unfinished_line
from oodbench.line.station.watcher.upgrade import take_over
from oodbench.wording import join


class _Progress(NamedTuple):
    """The one row of the log's `watched_table`."""

    name: str  # without its folder, so that the table and the log can be moved together
    columns: list[str]
    begins_after: int  # the table has the watcher's verdicts between these two numbers of the log
    ends_with: int
    size: int  # in bytes


class WatchedTable:
    """Keeps a CSV file up with the watcher's verdicts in the log."""

    def __init__(self, path: Path, columns: Sequence[str], log: VerdictLog) -> None:
        """Goes on with the table at `path`. One that the log does not know is taken over with its rows."""
        self._path = path
        self._columns = list(columns)
        self._log = log
        self._fault = LastingFault()
        stored = self._stored_progress()
        if stored is None or stored.name != path.name:
            stored = self._take_over()
        self._progress = stored
        journal_of(path).unlink(missing_ok=True)  # all that it said is in the log now
        if _size_of(path):
            self._check_columns(stored.columns)
            self._mention_missing_columns()

    def catch_up(self) -> None:
        """Adds the rows that the table lacks. If it cannot be written, they wait in the log for the next call."""
        try:
            self._write_missing_rows()
        except (OSError, InputError) as error:
            self._fault.begin(
                f"{self._path} cannot be written ({describe(error)}). Verdicts go on into {self._log.path}, and the "
                "table gets them once that is mended, or it is moved away."
            )
        else:
            self._fault.end(f"{self._path} has caught up.")

    def _write_missing_rows(self) -> None:
        newest = self._log.last_number()
        size = _size_of(self._path)
        if not size:
            self._begin_new_table()
        if size < self._progress.size or not self._write_next_page():
            self._restore_rows()
        while self._progress.ends_with < newest:
            if not self._write_next_page():
                self._restore_rows()

    def _begin_new_table(self) -> None:
        if self._progress.size:
            progress.say(f"{self._path} was moved away or emptied. A new one begins, for the files from now on.")
        last = self._progress.ends_with
        self._save(_Progress(self._path.name, self._columns, last, last, size=0))
        self._path.touch()

    def _write_next_page(self) -> bool:
        """Appends the next rows. Returns False, and writes nothing, if another program has added to the table.

        A kill may have left the start of these very rows in the file, which is then completed.
        """
        before = self._progress
        newest = self._log.last_number()
        entries = list(itertools.islice(self._entries(before.ends_with, newest), PAGE))
        header = b"" if before.size else csv_line(before.columns)
        content = header + b"".join(map(self._line, entries))
        begun = _read_from(self._path, before.size, len(content) + 1)
        if not content.startswith(begun):
            return False
        size = _append(self._path, [content[len(begun) :]]) if content else before.size
        last = entries[-1].number if len(entries) == PAGE else newest
        self._save(before._replace(ends_with=last, size=size))
        return True

    def _restore_rows(self) -> None:
        """Appends whatever verdicts a table lacks that another program has changed, or that was cut short."""
        before = self._progress
        self._check_header(before.columns)
        os.truncate(self._path, _size_of(self._path) - len(unfinished_line(self._path)))
        listed = Counter(row["file"] for row in read_rows(self._path))
        newest = self._log.last_number()
        missing = _not_among(listed, self._entries(before.begins_after, newest))
        header = [] if _size_of(self._path) else [csv_line(before.columns)]
        size = _append(self._path, itertools.chain(header, map(self._line, missing)))
        self._save(before._replace(ends_with=newest, size=size))
        progress.warn(f"{self._path} was changed or cut short. Any verdicts that it lacked are added again.")

    def _entries(self, after: int, up_to: int) -> Iterator[Entry]:
        return self._log.entries("source = 'watch' AND number <= ?", up_to, after=after)

    def _line(self, entry: Entry) -> bytes:
        return csv_line(as_row(entry.verdict, self._progress.columns))

    def _take_over(self) -> _Progress:
        """Puts the rows of an earlier table into the log, if there is one, and begins to follow the table."""
        columns = self._columns
        if not self._has_at_most_header(columns):
            columns = read_header(self._path)
            self._check_columns(columns)
        with self._log.transaction():
            first = self._log.last_number()
            take_over(self._path, self._log)
            taken_over = _Progress(self._path.name, columns, first, self._log.last_number(), _size_of(self._path))
            self._store(taken_over)
        return taken_over

    def _check_columns(self, columns: list[str]) -> None:
        """A table may lack the last columns, as those of earlier releases do. It must have all the others."""
        lacks = self._columns[len(columns) :]
        if columns != self._columns[: len(columns)] or not set(lacks) <= {*LAST_COLUMNS, *CLASSIFIER_COLUMNS}:
            raise InputError(
                f"{self._path} does not begin with this command's columns ({','.join(self._columns)}), so no row can "
                "be added to it. If a spreadsheet has saved it, or it is another table, move it away or change --out."
            )

    def _check_header(self, columns: list[str]) -> None:
        if not self._has_at_most_header(columns) and read_header(self._path) != columns:
            raise InputError("another program has changed its columns or its separator")

    def _has_at_most_header(self, columns: list[str]) -> bool:
        """Returns whether the table is missing, or holds only this header or the start of it."""
        header = csv_line(columns)
        return header.startswith(_read_from(self._path, 0, len(header) + 1))

    def _mention_missing_columns(self) -> None:
        lacks = self._columns[len(self._progress.columns) :]
        if lacks:
            progress.say(f"{self._path} keeps its columns. The log has {join(lacks)} too, and so will the next table.")

    def _stored_progress(self) -> _Progress | None:
        for name, columns, *numbers in self._log.execute(f"SELECT {', '.join(_Progress._fields)} FROM watched_table"):
            return _Progress(name, json.loads(columns), *numbers)
        return None

    def _save(self, new: _Progress) -> None:
        if new != self._progress:
            self._store(new)
            self._progress = new

    def _store(self, new: _Progress) -> None:
        with self._log.transaction():
            self._log.execute("DELETE FROM watched_table")
            self._log.execute("INSERT INTO watched_table VALUES (?, ?, ?, ?, ?)", *new)


def _not_among(rows_of_each_file: Counter[str], entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yields the entries that are left once each file's first ones are matched with its rows."""
    for entry in entries:
        rows_of_each_file[entry.verdict.file] -= 1
        if rows_of_each_file[entry.verdict.file] < 0:
            yield entry


def _size_of(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def _read_from(file: Path, start: int, most_bytes: int) -> bytes:
    if _size_of(file) <= start:
        return b""  # without opening it, which could get in another program's way
    with file.open("rb") as opened:
        opened.seek(start)
        return opened.read(most_bytes)


def _append(file: Path, pieces: Iterable[bytes]) -> int:
    """Appends all of the pieces through to the disk, or none of them. Returns the file's new size."""
    size_before = file.stat().st_size
    try:
        with file.open("r+b") as opened:
            opened.seek(0, os.SEEK_END)
            opened.writelines(pieces)
            opened.flush()
            os.fsync(opened.fileno())
            return opened.tell()
    except OSError:
        with suppress(OSError):
            os.truncate(file, size_before)
        raise
