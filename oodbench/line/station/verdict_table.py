"""The CSV file of verdicts: its rows, its default name, and which files it may replace."""

import csv
import io
import itertools
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oodbench.files.csv_cells import as_text
from oodbench.files.outputs import OutputType

DEFAULT_TABLE = Path("scores.csv")
_HEADER_BYTES = 200  # enough to reach `p_value`, even if someone has put other columns before it


def watcher_mark_of(table: Path) -> Path:
    """Returns the hidden file beside the table of a watched folder, which keeps other commands from replacing it."""
    return table.with_name(f".{table.name}.watched")


def journal_of(table: Path) -> Path:
    """Returns the hidden file that an earlier release's watcher has left beside its table."""
    return table.with_name(f".{table.name}.journal")


def _is_replaceable(file: Path) -> bool:
    if not file.is_file() or watcher_mark_of(file).exists() or journal_of(file).exists():
        return False
    with file.open("rb") as content:
        start = content.read(_HEADER_BYTES)
    return not start or b"p_value" in start


VERDICT_TABLE = OutputType(
    "an earlier table of verdicts (the table of a watched folder is never replaced)", _is_replaceable
)


def free_default_table() -> Path:
    """Returns scores.csv; or scores-2.csv and so on, if that name belongs to a watcher or to a file of another kind."""
    table = DEFAULT_TABLE
    numbers = itertools.count(2)
    while table.exists() and not _is_replaceable(table):
        table = DEFAULT_TABLE.with_stem(f"{DEFAULT_TABLE.stem}-{next(numbers)}")
    return table


def csv_line(values: Iterable[Any]) -> bytes:
    """Returns a row of the table. Text stays text in a spreadsheet, NaN is left empty, and lists are JSON."""
    written = io.StringIO()
    csv.writer(written).writerow(map(_cell, values))  # it ends with CR LF, and so quotes a cell that holds either
    line = written.getvalue().removesuffix("\r\n") + "\n"
    return line.encode("utf-8", "backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, list):
        return json.dumps(value) if value else ""
    return "" if math.isnan(value) else value
