"""Tables as spreadsheets save them: CSV, TSV, xlsx and Parquet."""

import csv
import dataclasses
import io
import itertools
import math
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from oodbench.errors import InputError, describe, suggest
from oodbench.protocol import file_kinds

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
HEADER_WITHIN = 30  # rows
_NAME_THE_ENCODING = "Name its encoding with `encoding` or --encoding, such as gbk or shift_jis, or save it as UTF-8."
_IMAGE_NAME = re.compile(r".+\.(bmp|gif|jpe?g|p[gp]m|png|tiff?|webp)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
Rows = Iterable[Sequence[str]]


class NoHeader(InputError):
    """The table starts with data."""


def read_text(path: Path, encoding: str | None = None) -> str:
    return str(_decoded(path, encoding))


def _decoded(path: Path, encoding: str | None) -> CharsetMatch:
    """Of the encodings that can read the file, the first wins: valid UTF-8 is never taken for Windows-1252."""
    file_kinds.refuse(path)
    allowed = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(
        path.read_bytes(), cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False, enable_fallback=False
    )
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. {_NAME_THE_ENCODING}")
    return match


def normalise(text: str) -> str:
    """Returns the form in which headers and labels are compared. A whole number may have been saved as 1.0."""
    text = re.sub(r"^(-?\d+)\.0$", r"\1", unicodedata.normalize("NFKC", text).strip())
    return text if text.startswith("-") else re.sub(r"[\s_-]+", "_", text.casefold())


@dataclass(frozen=True)
class Table:
    """Every cell is trimmed text, so that `0007` stays `0007`."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    numbers: list[int]  # of the rows, as a spreadsheet shows them; none for a folder
    guessed: bool = False  # it is not Unicode, and no encoding was named

    def __contains__(self, column: str) -> bool:
        return normalise(column) in self.header

    def text(self, column: str, required: bool = True) -> list[str]:
        if self.header.count(normalise(column)) > 1:
            raise InputError(f"{self.path} has two columns called '{column}'.")
        index = self.header.index(normalise(column))
        cells = [row[index] if index < len(row) else "" for row in self.rows]
        if required and "" in cells:
            raise self.error(cells.index(""), f"'{column}' is empty")
        return cells

    def floats(self, column: str) -> list[float]:
        """Returns finite numbers, with a decimal point or a decimal comma."""
        cells = self.text(column)
        commas = [index for index, cell in enumerate(cells) if "," in cell]
        if commas and (any("." in cell for cell in cells) or all(_THOUSANDS.fullmatch(cells[i]) for i in commas)):
            raise self.error(
                commas[0],
                f"the comma in '{cells[commas[0]]}' may mark decimals or thousands; "
                f"write '{column}' with decimal points and no thousands separators",
            )
        values = []
        for index, cell in enumerate(cells):
            try:
                values.append(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
            except ValueError:
                values.append(math.nan)
            if not math.isfinite(values[-1]):
                raise self.error(index, f"'{cell}' in '{column}' is not a finite number")
        return values

    def error(self, index: int, problem: str) -> InputError:
        row = f"row {self.numbers[index]}" if self.numbers else self.rows[index][0]
        return InputError(f"{self.path}, {row}: {problem}.{self.doubt(''.join(self.rows[index]))}")

    def doubt(self, text: str) -> str:
        """Returns a sentence to add to a message about this text, if the encoding may have garbled it."""
        if not self.guessed or text.isascii():
            return ""
        return f" The file is not UTF-8, and was read as Windows-1252. {_NAME_THE_ENCODING}"


def read_table(path: Path, columns: Sequence[str], encoding: str | None = None, header: bool = True) -> Table:
    """The header is the first row that has all of `columns`, under any separator. Blank rows are passed over.

    Without a `header`, the columns are called 1, 2 and so on.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        match = None if path.suffix.lower() in (".xlsx", ".parquet") else _decoded(path, encoding)
        empty = Table(path, [], [], [], guessed=bool(match and not encoding and match.encoding == "cp1252"))
        readings = _readings(path, str(match), spaces=not header)
        return _with_header(empty, readings, columns) if header else _by_position(empty, readings, columns)
    except (csv.Error, zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{path} cannot be read as a table ({describe(error)}).") from error


def names_an_image(cell: str) -> bool:
    return bool(_IMAGE_NAME.fullmatch(cell.strip()))


def _with_header(empty: Table, readings: Iterable[Rows], columns: Sequence[str]) -> Table:
    path, wanted = empty.path, {normalise(column) for column in columns}
    closest: list[str] = []
    starts_with_data = False
    for reading in readings:
        numbered, data_above = enumerate(reading, 1), 0
        for number, row in itertools.islice(numbered, HEADER_WITHIN):
            header = [normalise(cell) for cell in row]
            if wanted <= set(header) and not any(map(names_an_image, row)):
                if data_above:
                    raise InputError(f"{path}: row {data_above} holds data, and lies above the header in row {number}.")
                return _filled(dataclasses.replace(empty, header=header), numbered)
            if not data_above and len(list(filter(None, header))) > 1 and any(map(names_an_image, row[:-1])):
                data_above = number
            starts_with_data |= number == 1 and _holds_data(row)
            closest = max(closest, header, key=lambda cells: (len(wanted & set(cells)), len(cells)))
    if not any(closest):
        raise InputError(f"{path} is empty.")
    if starts_with_data:
        raise NoHeader(
            f"{path} has no header: its first row holds data. Add a row that names the columns ({', '.join(columns)}); "
            "or give them by position, from 1, with `header: false` or --no-header."
        )
    missing = next((column for column in columns if normalise(column) not in closest), columns[0])
    known = suggest(missing, filter(None, closest))
    raise InputError(f"{path} has no column '{missing}'. {known}{empty.doubt(''.join(closest))}")


def _holds_data(row: Sequence[str]) -> bool:
    """Returns whether a row names an image or has a decimal number, as no header does."""
    words = [word for cell in row for word in cell.split()]
    return any(names_an_image(word) or re.fullmatch(r"[+-]?\d*\.\d+(e[+-]?\d+)?", word) for word in words)


def _by_position(empty: Table, readings: Iterable[Rows], columns: Sequence[str]) -> Table:
    """The separator is the first that makes enough columns, and more than one."""
    if named := [column for column in columns if not column.isdecimal() or not int(column)]:
        raise InputError(f"{empty.path} has no header, so its columns are called 1, 2 and so on, not '{named[0]}'.")
    tables = [list(reading) for reading in readings]
    widths = [next((len(row) for row in rows if any(row)), 0) for rows in tables]
    needed = max(map(int, columns))
    if needed > max(widths):
        raise InputError(f"{empty.path} has no column {needed}: its first row has {max(widths)}.")
    chosen = next((index for index, width in enumerate(widths) if width >= max(needed, 2)), 0)
    if needed == 1 and widths[0] == 1 and names_an_image(next(row[0] for row in tables[0] if any(row))):
        chosen = 0  # a list of files, whose names may hold spaces
    header = [str(number + 1) for number in range(max(map(len, tables[chosen])))]
    return _filled(dataclasses.replace(empty, header=header), enumerate(tables[chosen], 1))


def _readings(path: Path, text: str, spaces: bool) -> Iterator[Rows]:
    if path.suffix.lower() == ".xlsx":
        from openpyxl import load_workbook

        for sheet in load_workbook(io.BytesIO(path.read_bytes()), data_only=True).worksheets:
            yield _as_text(sheet.values)
    elif path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        content = parquet.read_table(path).to_pydict()
        yield _as_text([content, *zip(*content.values(), strict=True)])
    else:
        for separator in ",;\t| " if spaces else ",;\t|":
            yield csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _as_text(rows: Iterable[Iterable[object]]) -> Iterator[list[str]]:
    return (["" if cell is None else str(cell) for cell in row] for row in rows)


def _filled(table: Table, rows: Iterable[tuple[int, Sequence[str]]]) -> Table:
    width = max(index for index, name in enumerate(table.header) if name) + 1
    for number, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells):
            table.rows.append(cells)
            table.numbers.append(number)
            if any(cells[width:]):
                raise table.error(
                    -1, "it has more cells than the header; a value that holds the separator needs quotes"
                )
    if not table.rows:
        raise InputError(f"{table.path} has a header and no rows.")
    return table
