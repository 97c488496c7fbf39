"""Reads tables as spreadsheets save them: CSV, TSV, xlsx and Parquet.

A file may be split into cells in several ways: by each separator, or from each sheet. Each way is a *grid*, and the
columns that the caller asks for decide which grid is the table.
"""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from oodbench.data.images.formats import IMAGE_SUFFIXES
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol import archives_and_videos

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
HEADER_WITHIN = 30  # rows from the top; those above the header are titles
_SEPARATORS = ",;\t|"
_WINDOWS_1252 = "cp1252"
_NAME_THE_ENCODING = "Name its encoding with `encoding` or --encoding, such as gbk or shift_jis, or save it as UTF-8."
_DECIMAL_NUMBER = re.compile(r"[+-]?\d*\.\d+(e[+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Grid = Iterable[Sequence[str]]
Splitter = Callable[[str, str], Grid]  # from a file's text and a separator


class NoHeader(InputError):
    """The table's first row holds data."""


class MissingColumn(InputError):
    """The table's header lacks a column that was asked for."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True)
class Table:
    """A table whose cells are all trimmed text, so that `0007` stays `0007`."""

    path: Path
    header: list[str]  # normalised
    rows: list[list[str]]
    numbers: list[int]  # of the rows, as a spreadsheet shows them; empty if the rows were made from a folder
    encoding: str | None = None  # in which a text file was read

    def __contains__(self, column: str) -> bool:
        return normalise(column) in self.header

    def text(self, column: str, required: bool = True) -> list[str]:
        """Returns a column's cells. An empty one is refused if they are `required`."""
        if self.header.count(normalise(column)) > 1:
            raise InputError(f"{self.path} has two columns called '{column}'.")
        index = self.header.index(normalise(column))
        cells = [row[index] if index < len(row) else "" for row in self.rows]
        if required and "" in cells:
            raise self.error(cells.index(""), f"'{column}' is empty")
        return cells

    def floats(self, column: str) -> list[float]:
        """Returns a column of finite numbers, which may be written with a decimal point or a decimal comma."""
        cells = self.text(column)
        self.refuse_ambiguous_commas(column, cells)
        values = [_number_or_nan(cell) for cell in cells]
        for index, value in enumerate(values):
            if not math.isfinite(value):
                raise self.error(index, f"'{cells[index]}' in '{column}' is not a finite number")
        return values

    def refuse_ambiguous_commas(self, column: str, cells: list[str]) -> None:
        """Raises an error if the commas in this column of numbers may mark thousands."""
        with_comma = [cell for cell in cells if "," in cell]
        if not with_comma:
            return
        has_points = any("." in cell for cell in cells)
        if has_points or all(_THOUSANDS.fullmatch(cell) for cell in with_comma):
            raise self.error(
                cells.index(with_comma[0]),
                f"the comma in '{with_comma[0]}' may mark decimals or thousands; "
                f"write '{column}' with decimal points and no thousands separators",
            )

    def error(self, index: int, problem: str) -> InputError:
        """Returns an error that names the file, the row at this index, and its problem."""
        row = f"row {self.numbers[index]}" if self.numbers else self.rows[index][0]
        return InputError(f"{self.path}, {row}: {problem}.{self.encoding_advice(''.join(self.rows[index]))}")

    def encoding_advice(self, text: str) -> str:
        """Returns advice to append to a message about this text, if the wrong encoding may have garbled it."""
        if self.encoding != _WINDOWS_1252 or text.isascii():
            return ""
        return f" The file was read as Windows-1252. {_NAME_THE_ENCODING}"


def read_table(
    path: Path, columns: Sequence[str], encoding: str | None = None, header: bool = True, split: Splitter | None = None
) -> Table:
    """Reads a table that must have these columns. Blank rows are passed over.

    The header is the first row that names all of `columns`. Without a `header`, the columns are called 1, 2 and so on.
    `split` takes the place of CSV's usual rules.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        grids, encoding = _grids(path, encoding, _SEPARATORS if header else _SEPARATORS + " ", split)
        empty = Table(path, [], [], [], encoding)
        return _with_header(empty, grids, columns) if header else _without_header(empty, grids, columns)
    except (csv.Error, zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{path} cannot be read as a table ({describe(error)}).") from error


def top_rows(path: Path, encoding: str | None = None) -> list[list[Sequence[str]]]:
    """Returns the rows of each grid among which a header may lie, and as many again."""
    grids, _ = _grids(path, encoding, _SEPARATORS)
    tops = []
    for grid in grids:
        with suppress(csv.Error):  # the wrong separator may make a long row into one cell that is too long
            tops.append(list(islice(grid, 2 * HEADER_WITHIN)))
    return tops


def read_text(path: Path, encoding: str | None = None) -> str:
    """Returns a file's text: in this encoding, or else in UTF-8, UTF-16 or Windows-1252."""
    return str(_decode(path, encoding))


def normalise(text: str) -> str:
    """Returns the form in which headers and labels are compared: `Is OOD` is `is_ood`, and `1.0` is `1`."""
    text = unicodedata.normalize("NFKC", text).strip()
    text = re.sub(r"^(-?\d+)\.0$", r"\1", text)
    if text.startswith("-"):  # a negative number keeps its sign
        return text
    return re.sub(r"[\s_-]+", "_", text.casefold())


def names_an_image(cell: str) -> bool:
    """Returns whether a cell holds the name of an image file."""
    name = cell.strip().lower()
    return name.endswith(IMAGE_SUFFIXES) and name not in IMAGE_SUFFIXES


def _decode(path: Path, encoding: str | None) -> CharsetMatch:
    archives_and_videos.refuse(path)
    allowed = [encoding] if encoding else ["utf_8", "utf_16", _WINDOWS_1252]
    matches = from_bytes(
        path.read_bytes(), cp_isolation=allowed, threshold=math.inf, enable_fallback=False, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. {_NAME_THE_ENCODING}")
    # Not `matches.best()`, which takes some valid UTF-8 for Windows-1252.
    return min(matches, key=lambda match: match.encoding == _WINDOWS_1252)


def _grids(
    path: Path, encoding: str | None, separators: str, split: Splitter | None = None
) -> tuple[Iterable[Grid], str | None]:
    """Returns each way to split the file into cells, and its encoding if it is text."""
    if path.suffix.lower() == ".xlsx":
        from openpyxl import load_workbook

        workbook = load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
        return [_as_text(sheet.values) for sheet in workbook.worksheets], None
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        columns = parquet.read_table(path).to_pydict()
        rows = zip(*columns.values(), strict=True)
        return [_as_text([list(columns), *rows])], None
    decoded = _decode(path, encoding)
    split = split or _split
    return (split(str(decoded), separator) for separator in separators), decoded.encoding


def _split(text: str, separator: str) -> Grid:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _as_text(rows: Iterable[Iterable[object]]) -> Iterator[list[str]]:
    for row in rows:
        yield ["" if cell is None else str(cell) for cell in row]


def _with_header(empty: Table, grids: Iterable[Grid], columns: Sequence[str]) -> Table:
    """Fills the table from the first grid that has a row with all the columns' names."""
    wanted = {normalise(column) for column in columns}
    tops = []
    for grid in grids:
        numbered_rows = enumerate(grid, 1)
        top: list[Sequence[str]] = []
        for _, row in islice(numbered_rows, HEADER_WITHIN):
            header = [normalise(cell) for cell in row]
            if wanted <= set(header) and not any(map(names_an_image, row)):
                _refuse_data_above_header(empty.path, top)
                return _filled(replace(empty, header=header), numbered_rows)
            top.append(row)
        tops.append(top)
    raise _why_no_header_fits(empty, tops, columns)


def _refuse_data_above_header(path: Path, rows_above: list[Sequence[str]]) -> None:
    """A title may name an image too. Data has further cells after that name."""
    header_number = len(rows_above) + 1
    for number, row in enumerate(rows_above, 1):
        filled_cells = [cell for cell in row if cell.strip()]
        if len(filled_cells) > 1 and any(map(names_an_image, row[:-1])):
            raise InputError(f"{path}: row {number} holds data, and lies above the header in row {header_number}.")


def _why_no_header_fits(empty: Table, tops: list[list[Sequence[str]]], columns: Sequence[str]) -> InputError:
    """Returns the error for a file without these columns, given the top rows of each grid."""
    wanted = {normalise(column) for column in columns}
    candidates = []
    for top in tops:
        candidates += [list(map(normalise, row)) for row in top]
    closest = max(candidates, key=lambda cells: (len(wanted & set(cells)), len(cells)), default=[])
    if not any(closest):
        return InputError(f"{empty.path} is empty.")
    if any(_holds_data(top[0]) for top in tops if top):
        return NoHeader(
            f"{empty.path} has no header: its first row holds data. Add a row that names the columns "
            f"({', '.join(columns)}); or give them by position, from 1, with `header: false` or --no-header."
        )
    missing = next((column for column in columns if normalise(column) not in closest), columns[0])
    suggestion = suggest(missing, filter(None, closest))
    encoding_advice = empty.encoding_advice("".join(closest))
    return MissingColumn(f"{empty.path} has no column '{missing}'. {suggestion}{encoding_advice}", missing)


def _holds_data(row: Sequence[str]) -> bool:
    """Returns whether a row names an image or has a decimal number, as no header does."""
    words = " ".join(row).split()
    return any(names_an_image(word) or _DECIMAL_NUMBER.fullmatch(word) for word in words)


def _without_header(empty: Table, grids: Iterable[Grid], columns: Sequence[str]) -> Table:
    """Fills the table from the first grid that is wide enough, and numbers its columns."""
    for column in columns:
        if not column.isdecimal() or int(column) == 0:
            raise InputError(f"{empty.path} has no header, so its columns are called 1, 2 and so on, not '{column}'.")
    rows = _wide_enough(empty.path, [list(grid) for grid in grids], max(map(int, columns)))
    width = max(map(len, rows))
    header = [str(number) for number in range(1, width + 1)]
    return _filled(replace(empty, header=header), enumerate(rows, 1))


def _wide_enough(path: Path, grids: list[list[Sequence[str]]], needed: int) -> list[Sequence[str]]:
    """Returns the first grid whose first row has the cells needed, and more than one if any has."""
    first_rows = [next(filter(any, grid), ()) for grid in grids]
    widest = max(map(len, first_rows))
    if needed > widest:
        raise InputError(f"{path} has no column {needed}: its first row has {widest}.")
    if needed == 1 and len(first_rows[0]) == 1 and names_an_image(first_rows[0][0]):
        return grids[0]  # a list of files, whose names may hold spaces
    for grid, first_row in zip(grids, first_rows, strict=True):
        if len(first_row) >= max(needed, 2):
            return grid
    return grids[0]


def _filled(table: Table, numbered_rows: Iterable[tuple[int, Sequence[str]]]) -> Table:
    """Adds the rows that are not blank to a table that has its header."""
    width = max(position for position, name in enumerate(table.header, 1) if name)
    for number, row in numbered_rows:
        cells = [cell.strip() for cell in row]
        if not any(cells):
            continue
        table.rows.append(cells)
        table.numbers.append(number)
        if any(cells[width:]):
            raise table.error(-1, "it has more cells than the header; a value that holds the separator needs quotes")
    if not table.rows:
        raise InputError(f"{table.path} has a header and no rows.")
    return table


def _number_or_nan(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
