"""A file's rows as the items of `Records`: each a vector of the chosen columns, in the protocol's order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.data.sources.classes import number_column
from oodbench.data.vectors import cells
from oodbench.data.vectors.column_file import ColumnFile, stem
from oodbench.errors import InputError, suggest


@dataclass(frozen=True)
class FaultyRow:
    """Stands for a row that is no vector. Only a row that is used leads to an error."""

    reason: str

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        """Gives it bytes of its own, by which `slice` places an item."""
        return np.array(self.reason)


class Rows:
    """Reads like a list of vectors, and holds one block of them in memory. `widths` has the columns, in order."""

    def __init__(self, file: ColumnFile, widths: Mapping[str, int]) -> None:
        self.file = file
        self._widths = widths
        self._count = file.count(next(iter(widths))) if widths else 0
        self._held: tuple[int, Sequence[np.ndarray | FaultyRow]] = (-1, [])  # a block's number, and its rows

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: int) -> np.ndarray | FaultyRow:
        number, place = divmod(int(position), self.file.block_rows)
        held_number, rows = self._held
        if held_number != number:
            rows = self._read_block(number * self.file.block_rows)
            self._held = (number, rows)
        return rows[place]

    def _read_block(self, start: int) -> list[np.ndarray | FaultyRow]:
        span = slice(start, start + self.file.block_rows)
        columns = {name: self.file.read_as_numbers(name, span) for name in self._widths}
        numbers = np.hstack([cells.as_numbers(columns[name], width) for name, width in self._widths.items()])
        rows: list[np.ndarray | FaultyRow] = list(numbers)
        for place in np.flatnonzero(~cells.are_storable(numbers).all(1)).tolist():
            faults = ((name, cells.fault_of(columns[name][place], width)) for name, width in self._widths.items())
            name, fault = next(pair for pair in faults if pair[1])
            rows[place] = FaultyRow(f"in {self.file.row_name(start + place)}, '{name}' {fault}")
        return rows


def records_of(
    file: ColumnFile, widths: Mapping[str, int], labels: Sequence[str], ids: Sequence[str], ignored: Collection[str]
) -> Records:
    """Returns the file's rows, with their labels and names.

    Args:
        file: What holds the columns.
        widths: The columns that make up a vector, each with the number of its values.
        labels: The names that the column of labels may have.
        ids: The names that the column of ids may have.
        ignored: Columns that are known not to belong to a vector.
    """
    label_column = next((name for name in labels if name in file.names), None)
    id_column = next((name for name in ids if name in file.names), None)
    about_rows = [name for name in (label_column, id_column) if name]
    _require_columns(file, widths)
    _refuse_wider_table(file, widths, {*ignored, *about_rows})
    _require_one_length(file, [*widths, *about_rows])
    numbered, classes = _labels(file, label_column)
    return Records(Rows(file, widths), _ids(file, id_column), numbered, classes, files=file.files)


def _require_columns(file: ColumnFile, widths: Mapping[str, int]) -> None:
    for name, width in widths.items():
        if name not in file.names:
            others = [other for other in file.names if other not in widths]
            advice = suggest(name, others) if others else f"It has {len(file.names):,} of the {len(widths):,}."
            raise InputError(f"{file.path} has no column '{name}', which the training samples have. {advice}")
        first_row = file.read(name, slice(0, 1))
        is_array = cells.are_numbers(first_row) or first_row.ndim > 1
        if is_array and len(first_row) and first_row.size != width:
            raise InputError(
                f"{file.path}: from {file.row_name(0)} on, '{name}' has {first_row.size:,} values in a row, and the "
                f"training samples have {width:,}."
            )


def _refuse_wider_table(file: ColumnFile, widths: Mapping[str, int], known: Collection[str]) -> None:
    """A column `f768` beside `f0` to `f767` shows vectors of another width. Other columns do no harm."""
    stems = {stem(name) for name in widths if stem(name) != name}
    for name in file.names:
        if name not in widths and name not in known and name != stem(name) and stem(name) in stems:
            raise InputError(
                f"{file.path} has a column '{name}', which the training samples lack, so its rows are wider than "
                f"theirs. If it is no feature, write `ignore: [{name}]` under input.params."
            )


def _require_one_length(file: ColumnFile, names: Sequence[str]) -> None:
    count = file.count(names[0])
    if not count:
        raise InputError(f"{file.path} has no rows.")
    for name in names:
        file.require_once(name)
        if file.count(name) != count:
            raise InputError(f"{file.path}: '{names[0]}' has {count:,} rows, and '{name}' has {file.count(name):,}.")


def _labels(file: ColumnFile, column: str | None) -> tuple[list[int] | None, list[str]]:
    """Returns each row's label, and the classes. A column that is all empty gives none."""
    written = file.text(column) if column else []
    if not column or not any(written):
        return None, []
    if "" in written:
        raise InputError(f"{file.path}, {file.row_name(written.index(''))}: '{column}' is empty.")
    return number_column(written, file.classes(column))


def _ids(file: ColumnFile, column: str | None) -> list[str] | None:
    """Returns the rows' names: their ids, or else their numbers in a spreadsheet. None if they are their positions."""
    if column:
        return [text or file.row_name(index) for index, text in enumerate(file.text(column))]
    numbers = file.row_numbers()
    return None if numbers is None else [str(number) for number in numbers]
