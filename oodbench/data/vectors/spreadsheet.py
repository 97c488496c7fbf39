"""Reads the columns of a CSV, TSV or xlsx file, whose header is found without knowing any of its names."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.cache.digests import file_digest
from oodbench.data.sources.tables import Table, read_table, top_rows
from oodbench.data.vectors.cells import shape_of
from oodbench.data.vectors.column_file import ColumnFile
from oodbench.errors import InputError

MAX_BYTES = 200_000_000  # its cells take about ten times that in memory
_SUMMARY = re.compile(r"((grand )?totals?|sum(me)?|gesamt|average|mean):?", re.IGNORECASE)
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")


class Spreadsheet(ColumnFile):
    """A table whose cells are all text."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.path, [table.path], table.header)
        if _SUMMARY.fullmatch(table.rows[-1][0]) and not _SUMMARY.fullmatch(table.rows[0][0]):
            raise table.error(-1, f"'{table.rows[-1][0]}' sums up the other rows, and is no sample; delete that row")
        self._row_numbers = table.numbers
        self._columns = {}
        for position, name in enumerate(self.names):
            column = [row[position] if position < len(row) else "" for row in table.rows]
            self._columns[name] = np.array(column, np.dtypes.StringDType())
        self._with_points: dict[str, np.ndarray] = {}

    def count(self, name: str) -> int:
        return len(self._row_numbers)

    def row_numbers(self) -> Sequence[int]:
        return self._row_numbers

    def read(self, name: str, rows: slice) -> np.ndarray:
        return self._columns[name][rows]

    def read_as_numbers(self, name: str, rows: slice) -> np.ndarray:
        if self.shape(name):  # the commas part the values of a vector
            return self.read(name, rows)
        if name not in self._with_points:
            self._refuse_ambiguous_marks(name)
            self._with_points[name] = np.strings.replace(self._columns[name], ",", ".")
        return self._with_points[name][rows]

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        numbers = [column for name, column in self._columns.items() if self.shape(name) == ()]
        return any(np.strings.count(column, ",").any() for column in numbers)

    def _refuse_ambiguous_marks(self, name: str) -> None:
        if not self._has_decimal_commas:
            return
        column = self._columns[name].tolist()
        alone = Table(self.path, [name], [[cell] for cell in column], self._row_numbers)
        alone.refuse_ambiguous_commas(name, column)
        with_points = [cell for cell in column if "." in cell]
        if with_points and all(map(_GROUPED_BY_POINTS.fullmatch, with_points)):
            problem = f"the point in '{with_points[0]}' may mark thousands, since other numbers have decimal commas"
            raise alone.error(column.index(with_points[0]), f"{problem}; write '{name}' without such points")


def open_spreadsheet(path: Path, encoding: str | None, header: bool | None) -> Spreadsheet:
    """Reads the file. `header` says whether it has one, which is needed only if its first row holds numbers."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} has more than {MAX_BYTES // 1_000_000} MB, which is too much to read as text. "
            "Save it as Parquet or .npz, which may have any size."
        )
    return _read(path, encoding, header, file_digest(path))


@functools.lru_cache(maxsize=2)  # several roles may share a file, and the first is also read for its columns
def _read(path: Path, encoding: str | None, header: bool | None, _content: str) -> Spreadsheet:
    if header is False:
        return Spreadsheet(read_table(path, ["1"], encoding, header=False))
    grids = [[_trimmed(row) for row in top if any(map(str.strip, row))] for top in top_rows(path, encoding)]
    if max(map(len, grids)) < 2 and not any(_count_numbers(row) for rows in grids for row in rows):
        raise InputError(f"{path} has no rows of numbers.")
    candidates = [_possible_header(rows) for rows in grids]
    widest = max(candidates, key=lambda row: (len(row) > 1 and _holds_names(row), len(row)))
    if not widest or not (header or _holds_names(widest)):
        raise InputError(
            f"{path} has no header above rows of numbers. If its first row is data, write `header: false` under "
            "input.params; its columns are then called 1, 2 and so on. If those are names, write `header: true`."
        )
    return Spreadsheet(read_table(path, list(filter(None, widest)), encoding))


def _trimmed(row: Sequence[str]) -> list[str]:
    """Returns the cells up to the last that is filled."""
    cells = [cell.strip() for cell in row]
    while not cells[-1]:
        cells.pop()
    return cells


def _possible_header(rows: list[list[str]]) -> list[str]:
    """Returns the first row that is as wide as most of those below it, if those hold numbers. A title is narrower."""
    for position, row in enumerate(rows):
        below = rows[position + 1 :]
        if any(map(_count_numbers, below)) and len(row) >= np.median([len(other) for other in below]):
            return row
    return []


def _count_numbers(row: Sequence[str]) -> int:
    return sum(shape_of(np.array([cell])) is not None for cell in row)


def _holds_names(row: Sequence[str]) -> bool:
    """Names are not numbers, but for those that pandas gives to columns without one: 0, 1, 2 and so on."""
    numbers = [cell for cell in row if _count_numbers([cell])]
    counts_columns = len(numbers) > 2 and numbers == [str(position) for position in range(len(numbers))]
    return counts_columns or not any(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell.lower()) for cell in numbers)
