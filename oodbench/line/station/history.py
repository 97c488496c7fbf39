"""`oodbench history`: finds verdicts in a log, and writes them as a table."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from oodbench.errors import InputError, suggest
from oodbench.files.earlier import keeping_earlier
from oodbench.line import clock
from oodbench.line.judging.verdict import VERDICTS, as_row
from oodbench.line.station.log import ALL_COLUMNS, MARKS, Entry, VerdictLog
from oodbench.line.station.verdict_table import csv_line

_AS_PATH = r"'/' || replace(file, '\', '/')"
_TO_LAST_DOT = f"rtrim({_AS_PATH}, replace({_AS_PATH}, '.', ''))"
# A part without a serial number has its file as its id, and is also found by the name of that file or of a folder.
_HAS_NAME = f"instr({_AS_PATH} || '/', '/' || ? || '/') OR instr({_TO_LAST_DOT} || '/', '/' || ? || './')"
_HAS_ID = f"id = ? OR (id = file AND instr({_AS_PATH}, '/' || ?) AND ({_HAS_NAME}))"


@dataclass(frozen=True)
class Search:
    """The options of `oodbench history` that choose verdicts. Those that are given must all hold."""

    id: str | None = None
    verdict: str | None = None
    model: str | None = None  # its hash, or the start of it
    since: str | None = None
    before: str | None = None
    mark: str | None = None

    def as_sql(self) -> tuple[str, list[str]]:
        """Returns a condition on the log's verdicts, and the values for its question marks."""
        conditions: dict[str, list[str]] = {"TRUE": []}
        if self.id is not None:
            conditions[_HAS_ID] = [self.id] * 4
        if self.verdict is not None:
            if self.verdict not in VERDICTS:
                raise InputError(f"There is no verdict '{self.verdict}'. {suggest(self.verdict, VERDICTS)}")
            conditions["verdict = ?"] = [self.verdict]
        if self.mark is not None:
            if self.mark not in MARKS:
                raise InputError(f"There is no mark '{self.mark}'. {suggest(self.mark, MARKS)}")
            conditions["number IN (SELECT number FROM marks WHERE mark = ?)"] = [self.mark]
        if self.model is not None:
            conditions["instr(model, ?) = 1"] = [self.model]
        if self.since is not None:
            conditions["time >= ?"] = [_parse_time("--since", self.since)]
        if self.before is not None:
            conditions["time != '' AND time < ?"] = [_parse_time("--before", self.before)]
        values = [value for own_values in conditions.values() for value in own_values]
        return " AND ".join(f"({condition})" for condition in conditions), values


def open_existing(path: Path) -> VerdictLog:
    """Opens a log, and begins none where there is none."""
    if not path.exists() or not path.stat().st_size:
        raise InputError(f"There is no log at {path}. `oodbench serve` and `oodbench score --watch` keep one.")
    return VerdictLog(path)


def find_latest(log: VerdictLog, search: Search, most: int) -> tuple[list[Entry], dict[str, int]]:
    """Returns the latest verdicts that match, and how many of all that match are good, bad and so on."""
    condition, values = search.as_sql()
    counts = log.execute(f"SELECT verdict, count(*) FROM verdicts WHERE {condition} GROUP BY verdict", *values)
    return log.latest(most, condition, *values), dict(counts)


def write_history(log: VerdictLog, search: Search, out: Path) -> int:
    """Writes all the verdicts that match as CSV, the oldest first, and returns their number."""
    condition, values = search.as_sql()
    marks = log.marks()
    count = 0
    with keeping_earlier(out) as partial, partial.open("wb") as table:
        table.write(csv_line([*ALL_COLUMNS, "mark"]))
        for entry in log.entries(condition, *values):
            table.write(csv_line([*as_row(entry.verdict, ALL_COLUMNS), marks.get(entry.number, "")]))
            count += 1
    return count


def _parse_time(option: str, text: str) -> str:
    try:
        return clock.time_text(datetime.fromisoformat(text))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{option} takes a time such as 2026-03-01 or 2026-03-01T14:00, not '{text}'.") from error
