"""What the formats of vectors have in common: named columns, which are read some rows at a time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.sources.tables import normalise
from oodbench.data.vectors import cells
from oodbench.errors import InputError

FIRST_ROWS = slice(0, 1000)  # which tell what a column holds


def stem(name: str) -> str:
    """Returns a column's name without the number at its end."""
    return name.rstrip("0123456789")


class ColumnFile:
    """A file of columns. An array in a .npz file is a column too, whose cells are its rows.

    Attributes:
        path: The file or folder that the protocol names.
        files: The files that hold the columns.
        names: The columns' names, normalised.
        block_rows: How many rows are best read at once.
    """

    block_rows = 4096

    def __init__(self, path: Path, files: Sequence[Path], names: Sequence[str]) -> None:
        self.path = path
        self.files = list(files)
        self.names = [normalise(name) for name in names]
        self._shapes: dict[str, cells.Shape | None] = {}

    def count(self, name: str) -> int:
        """Returns the number of a column's rows."""
        raise NotImplementedError

    def read(self, name: str, rows: slice) -> np.ndarray:
        """Returns some cells of a column, of whatever type the file has."""
        raise NotImplementedError

    def read_as_numbers(self, name: str, rows: slice) -> np.ndarray:
        """Returns cells that are meant as numbers. A format may bring their spelling into Python's form."""
        return self.read(name, rows)

    def classes(self, name: str) -> list[str] | None:
        """Returns the names that the file gives to the numbers in a column of labels, if any."""
        return None

    def row_numbers(self) -> Sequence[int] | None:
        """Returns the rows' numbers as a spreadsheet shows them. None if rows are counted from 0."""
        return None

    def row_name(self, index: int) -> str:
        """Returns what a message calls a row."""
        numbers = self.row_numbers()
        return f"row {index if numbers is None else numbers[index]}"

    def text(self, name: str) -> list[str]:
        """Returns a whole column of labels or ids. A missing one is empty."""
        column = self.read(name, slice(0, self.count(name)))
        if column.size != len(column):
            raise InputError(f"{self.path}: '{name}' should have one value for each row, not shape {column.shape}.")
        values = column.astype(str) if column.dtype.kind == "S" else column
        return ["" if value is None or value != value else str(value) for value in values.ravel().tolist()]

    def shape(self, name: str) -> cells.Shape | None:
        """Returns the shape of a column's cells, or None if they are not numbers."""
        if name not in self._shapes:
            self._shapes[name] = cells.shape_of(self.read(name, FIRST_ROWS))
        return self._shapes[name]

    def first_numbers(self, *names: str) -> np.ndarray:
        """Returns the first rows of these columns of numbers side by side, without rows that are not finite."""
        columns = []
        for name in names:
            (width,) = self.shape(name) or (1,)
            columns.append(cells.as_numbers(self.read_as_numbers(name, FIRST_ROWS), width))
        numbers = np.hstack(columns, dtype=np.float64)
        return numbers[cells.are_storable(numbers).all(1)]

    def require_once(self, name: str) -> None:
        """Refuses a name that several columns have."""
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has two columns called '{name}'.")
