"""Splits a CSV or TSV file of sentences into cells, whether or not its writer put them in quotes."""

import csv
import io
from collections.abc import Iterator, Sequence

from oodbench.data.sources.tables import HEADER_WITHIN, normalise


def split_prose(text: str, separator: str, column: str) -> Iterator[list[str]]:
    """Yields the rows. A quote that does not enclose a cell is part of its sentence, and swallows no later row.

    Below a header that has only `column`, so is the separator.
    """
    lines = io.StringIO(text, newline=None).readlines()
    has_one_column = False
    start = 0
    while start < len(lines):
        line = lines[start].rstrip("\n")
        row, line_count = _quoted_row(lines, start, separator) or (line.split(separator), 1)
        if has_one_column and len(row) > 1:
            row = [line]
            line_count = 1
        if start < HEADER_WITHIN and len(row) == 1 and normalise(row[0]) == normalise(column):
            has_one_column = True
        start += line_count
        yield row


def _quoted_row(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int] | None:
    """Returns the row that starts in this line, and the number of its lines. None if it breaks CSV's rules."""
    remaining = (lines[number] for number in range(start, len(lines)))
    reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        row = next(reader)
    except csv.Error:
        return None
    holds_other_rows = separator == "\t" and any("\t" in cell and "\n" in cell for cell in row)
    return None if holds_other_rows else (row, reader.line_num)
