"""Takes a table that the log does not know into the log: that of a plain `score`, or of an earlier release's watcher.

Such a watcher kept a journal beside its table, with a line of JSON for each judged file. The line was written before
the file's rows, and counts only if the table has them. No other module reads a journal.
"""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.log import ALL_COLUMNS, VerdictLog, storable_text
from oodbench.line.station.verdict_table import journal_of
from oodbench.line.station.watcher.judged_files import JudgedFile, JudgedFiles, Stamp
from oodbench.line.station.watcher.table_reading import is_whole_row, read_header, read_rows, unfinished_line

_MOVED = "table_moved_away"  # the key of a journal's line which says that the rows so far are in another file
_SPELT_OUT = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # a byte of a name that is not UTF-8


def take_over(table: Path, log: VerdictLog) -> None:
    """Adds a table's rows to the log, and records which files they are about, so that none is judged again."""
    judged = JudgedFiles(log)
    rows_of_each_file = Counter[str]()
    written = 0
    if table.exists():
        written = table.stat().st_mtime_ns
        _end_with_a_whole_row(table)
        for row in read_rows(table):
            _add_row(row, log)
            rows_of_each_file[_whole_path(row["file"])] += 1

    entries = _confirmed_entries(journal_of(table), rows_of_each_file if table.exists() else None)
    for entry in entries.values():
        judged.put(entry["file"], JudgedFile(_stamp_of(entry), digest=None, pixels=entry["pixels"]))
    for file in rows_of_each_file.keys() - entries.keys():
        stamp = Stamp.of(_on_disk(file))
        if stamp and stamp.modified <= written and not judged.get(file):  # the row is about the file as it is now
            judged.put(file, JudgedFile(stamp, digest=None, pixels=None))


def _end_with_a_whole_row(table: Path) -> None:
    """A whole last row gets its line break. One that was cut short is removed, so its file is judged again."""
    unfinished = unfinished_line(table)
    if not unfinished:
        return
    start = table.stat().st_size - len(unfinished)
    if start and is_whole_row(unfinished, len(read_header(table))):
        with table.open("ab") as content:
            content.write(b"\n")
    else:
        os.truncate(table, start)


def _add_row(row: dict[str, str], log: VerdictLog) -> None:
    """Adds a row unless the log has it. What the table does not say, such as the time, stays empty."""
    fields: dict[str, Any] = {name: row[name] for name in ALL_COLUMNS if name in row}
    fields |= {name: _number(row.get(name, "")) for name in ("score", "p_value", "threshold")}
    fields["boxes"] = _boxes(row.get("boxes", ""))
    fields["logits"] = _logits(row.get("logits", ""))
    verdict = Verdict(**fields)
    verdict.id = verdict.id or verdict.file
    same = ("id = ? AND time = ? AND feature = ?", verdict.id, verdict.time, verdict.feature)
    if not verdict.time or not log.latest(1, *same):
        log.add([verdict], "watch")


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _boxes(cell: str) -> list[list[int]]:
    try:
        return [list(box) for box in json.loads(cell)]
    except (ValueError, TypeError):
        return []


def _logits(cell: str) -> list[float]:
    try:
        return [float(logit) for logit in json.loads(cell)]
    except (ValueError, TypeError):
        return []


def _confirmed_entries(journal: Path, rows_of_each_file: Counter[str] | None) -> dict[str, dict[str, Any]]:
    """Returns each file's latest line whose rows are in the table, or have left with a table that was moved away."""
    of_moved_tables = []
    of_this_table: list[dict[str, Any]] = []
    for line in _whole_lines(journal):
        if _MOVED in line:
            of_moved_tables += of_this_table
            of_this_table = []
        else:
            of_this_table.append(line)
    if rows_of_each_file is not None:
        of_this_table = [entry for entry in of_this_table if entry["rows"] <= rows_of_each_file[entry["file"]]]
    return {entry["file"]: entry for entry in of_moved_tables + of_this_table}


def _whole_lines(journal: Path) -> Iterator[dict[str, Any]]:
    if not journal.exists():
        return
    with journal.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # a kill has cut it short
                yield json.loads(line)


def _stamp_of(entry: dict[str, Any]) -> Stamp:
    """A journal has only a file's size and time. The rest comes from the file, if it still has those."""
    present = Stamp.of(_on_disk(entry["file"]))
    if present and (present.size, present.modified) == (entry["size"], entry["modified"]):
        return present
    return Stamp(entry["size"], entry["modified"], changed=0, inode=0)


def _whole_path(file: str) -> str:
    """Returns the name under which the watcher knows a file. A link keeps its own name."""
    path = Path(file)
    return storable_text(str(path.parent.resolve() / path.name))


def _on_disk(file: str) -> str:
    """Undoes `storable_text`."""
    return _SPELT_OUT.sub(lambda found: chr(int(found[1], 16)), file)
