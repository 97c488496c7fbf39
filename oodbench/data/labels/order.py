"""Puts the rows of a table of parts in the order in which they were made, by times or running numbers."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from dateutil import parser

from oodbench.data.labels import columns
from oodbench.data.sources.tables import Table, normalise
from oodbench.errors import InputError

_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?(e[+-]?\d+)?", re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"\d{1,3}([,.'’\s]\d{3})*")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d/.-])\d\d?(?P<mark>[-/.]) ?\d\d?(?P=mark) ?(?P<year>\d{4}|\d\d)(?!\d)")
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?:\d\d")
TIME_OF_DAY = re.compile(r"\d\d?:[\d:.,]+\s?([ap]m)?", re.IGNORECASE)
_DATE_IN_A_PATH = re.compile(
    r"(?<!\d)(?P<year>20\d\d)(?P<mark>[-_./]?)(?P<month>0[1-9]|1[0-2])(?P=mark)(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?=\D|$|\d{6})"
)
_YEAR_LAST_IN_A_PATH = re.compile(r"(?<!\d)\d\d?([-_.])\d\d?\1(20\d\d)(?!\d)")
_SOME_DAY = datetime(1900, 1, 1, tzinfo=UTC)  # for cells that give only the time of day, or no zone


class AmbiguousDates(InputError):
    """The dates can be read in two ways, which put the rows in different orders."""


def ranks(table: Table, names: Sequence[str], file_column: str) -> np.ndarray:
    """Returns each row's rank in time. Rows of the same time have the same rank.

    Each of the columns in `names` breaks the ties of those before it. The column of files stands for the date or the
    numbers in their paths.
    """
    by_column = []
    for name in names:
        is_files = normalise(name) == normalise(file_column)
        by_column.append(_ranks_of_files(table, name) if is_files else _ranks_of_cells(table, name))
    return _ranked(list(zip(*by_column, strict=True)))


def find_date(path: str) -> re.Match[str] | None:
    """Returns the date in a file's name or folders, such as 20260301, 2026-03-01 or 01.03.2026."""
    return _DATE_IN_A_PATH.search(path) or _YEAR_LAST_IN_A_PATH.search(path)


def numbers_in(text: str) -> tuple[int, ...]:
    """Returns the whole numbers in a text. Sorted by them, part9 comes before part10."""
    return tuple(map(int, re.findall(r"\d+", text)))


def _ranks_of_cells(table: Table, column: str) -> np.ndarray:
    cells = table.text(column)
    if all(map(_IN_THOUSANDS.fullmatch, cells)):
        return _ranked([int(re.sub(r"\D", "", cell)) for cell in cells])
    if all(map(_NUMBER.fullmatch, cells)):  # running numbers, seconds since 1970, or a spreadsheet's days
        return _ranked([int(cell) if cell.isdecimal() else float(cell.replace(",", ".")) for cell in cells])
    if any(map(_is_time, cells)):
        return _ranks_of_times(table, cells)
    return _ranks_by_numbers(table, cells)


def _is_time(cell: str) -> bool:
    has_named_month = _MONTH.search(cell) and numbers_in(cell)
    return bool(_YEAR_FIRST.match(cell) or _YEAR_LAST.match(cell) or _CLOCK.search(cell) or has_named_month)


def _ranks_of_files(table: Table, column: str) -> np.ndarray:
    """Goes by the date in each path and the numbers after it; or, unless all have a date, by the names' numbers."""
    paths = [PurePosixPath(path).with_suffix("") for path in columns.paths(table, column)]
    dates = [date for path in paths if (date := find_date(str(path)))]
    if len(dates) < len(paths):
        return _ranks_by_numbers(table, [path.name for path in paths])
    days = _ranks_of_times(table, [date[0].replace("_", "-") for date in dates])
    return _ranked([(day, numbers_in(date.string[date.end() :])) for day, date in zip(days, dates, strict=True)])


def _ranks_by_numbers(table: Table, texts: Sequence[str]) -> np.ndarray:
    numbers = [numbers_in(text) for text in texts]
    if not all(numbers):
        row = numbers.index(())
        raise table.error(row, f"'{texts[row]}' has neither a time nor a running number, which `order` needs")
    return _ranked(numbers)


def _ranks_of_times(table: Table, cells: Sequence[str]) -> np.ndarray:
    """Reads all the cells in each way that they may be meant, and refuses them if two ways give different orders."""
    orders = []
    errors = []
    has_dates = not all(map(TIME_OF_DAY.fullmatch, cells))
    for reading in _readings(cells):
        try:
            times = [_time_in(table, row, cell, reading, has_dates) for row, cell in enumerate(cells)]
            orders.append(_ranked(times))
        except InputError as error:
            errors.append(error)
    if not orders:
        raise errors[0]
    for other in orders[1:]:
        if not np.array_equal(orders[0], other):
            row = int(np.argmax(orders[0] != other))
            problem = f"the day and the month in '{cells[row]}' cannot be told apart. Write dates as 2026-03-31"
            raise AmbiguousDates(str(table.error(row, problem)))
    return orders[0]


def _readings(cells: Sequence[str]) -> list[str]:
    """Returns the orders of day, month and year that short dates among these cells may have."""
    short = next(filter(None, map(_YEAR_LAST.search, cells)), None)
    if short is None or short["mark"] == ".":  # those who write points put the day first
        return ["dmy"]
    if short["mark"] == "-" and len(short["year"]) == 2:
        return ["dmy", "mdy", "ymd"]
    return ["dmy", "mdy"]


def _time_in(table: Table, row: int, cell: str, reading: str, needs_date: bool) -> datetime:
    """Returns the time in a cell. One without a zone counts as UTC."""
    text = cell if _YEAR_FIRST.match(cell) else _YEAR_LAST.sub(_as_year_first(reading), cell)
    try:
        time = parser.parse(text, default=_SOME_DAY, tzinfos=_offset_of_zone)
        if _YEAR_FIRST.match(text) and time.month != numbers_in(text)[1]:  # dateutil would swap the two
            raise ValueError("there is no such month")
        if needs_date and time.year == _SOME_DAY.year:
            raise ValueError("it has no year")
    except (ValueError, OverflowError) as error:
        raise table.error(row, f"'{cell}' is no time like the others. Write it as 2026-03-31 14:05:09") from error
    return time


def _as_year_first(reading: str) -> Callable[[re.Match[str]], str]:
    def rewritten(date: re.Match[str]) -> str:
        fields = dict(zip(reading, numbers_in(date[0]), strict=True))
        year = fields["y"] + 2000 if fields["y"] < 100 else fields["y"]
        return f"{year}-{fields['m']:02}-{fields['d']:02}"

    return rewritten


def _offset_of_zone(_name: str | None, offset: int | None) -> int:
    return offset or 0


def _ranked(keys: Sequence[Any]) -> np.ndarray:
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return np.array([rank_of[key] for key in keys])
