"""Reads a table of verdicts that a kill, a full disk or a spreadsheet may have left in any state."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from oodbench.errors import InputError
from oodbench.files.csv_cells import unescaped

_LONGEST_LINE = 100_000  # bytes


def read_header(table: Path) -> list[str]:
    """Returns the names of the columns."""
    return next(_rows(table), [])


def read_rows(table: Path) -> Iterator[dict[str, str]]:
    """Yields each row that has a file and a verdict, as a cell for each column. People add others, such as totals."""
    rows = _rows(table)
    header = next(rows, [])
    for row in rows:
        cells = dict(zip(header, map(unescaped, row), strict=False))
        if cells.get("file") and cells.get("verdict"):
            yield cells


def unfinished_line(table: Path) -> bytes:
    """Returns what follows the last line break, of any system."""
    with table.open("rb") as content:
        content.seek(max(table.stat().st_size - _LONGEST_LINE, 0))
        return content.read().replace(b"\r", b"\n").rpartition(b"\n")[2]


def is_whole_row(line: bytes, column_count: int) -> bool:
    """Returns whether a line has all its cells, and ends outside any quotes."""
    text = io.StringIO(line.decode("utf-8", "replace"), newline="")
    try:
        return [len(row) for row in csv.reader(text, strict=True)] == [column_count]
    except csv.Error:
        return False


def _rows(table: Path) -> Iterator[list[str]]:
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        try:
            yield from csv.reader(text)
        except csv.Error as error:
            raise InputError(f"{table} is not a CSV table ({error}). Move it away, or change --out.") from error
