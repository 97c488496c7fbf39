"""Reads the columns of Parquet files some rows at a time, however large their row groups are."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from pyarrow import parquet

from oodbench.data.sources.parquet_files import class_names, refuse_incomplete_split
from oodbench.data.vectors.column_file import ColumnFile
from oodbench.errors import InputError

_BUFFER_BYTES = 65_536


class ParquetFile(ColumnFile):
    """One Parquet file, or the several files of one split."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        refuse_incomplete_split(files)
        self._schema = parquet.read_schema(files[0])
        for file in files[1:]:
            if set(parquet.read_schema(file).names) != set(self._schema.names):
                raise InputError(f"{file} has other columns than {files[0].name}.")
        super().__init__(path, files, self._schema.names)
        self._count = sum(parquet.read_metadata(file).num_rows for file in files)
        self._start_reading()

    def _start_reading(self) -> None:
        self._cursors: dict[str, _Cursor] = {}
        self._opened: WeakValueDictionary[Path, Any] = WeakValueDictionary()  # hundreds of columns share one handle

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_cursors", "_opened")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_reading()

    def count(self, name: str) -> int:
        return self._count

    def read(self, name: str, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self._count)
        if name not in self._cursors or self._cursors[name].start > start:
            self._cursors[name] = _Cursor(self._pieces(self._stored_name(name)))
        return self._cursors[name].read(start, stop)

    def classes(self, name: str) -> list[str] | None:
        return class_names(self._schema, self._stored_name(name))

    def _stored_name(self, name: str) -> str:
        return self._schema.names[self.names.index(name)]

    def _pieces(self, column: str) -> Iterator[np.ndarray]:
        for file in self.files:
            opened = self._opened.get(file) or parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self._opened[file] = opened
            for group in range(opened.num_row_groups):
                for batch in opened.iter_batches(self.block_rows, [group], [column], use_threads=False):
                    yield batch[column].to_numpy(zero_copy_only=False)


class _Cursor:
    """Goes forward through a column, and holds the piece that it has reached. That begins at the row `start`."""

    def __init__(self, pieces: Iterator[np.ndarray]) -> None:
        self._pieces = pieces
        self._piece = next(pieces, np.empty(0))
        self.start = 0

    def read(self, start: int, stop: int) -> np.ndarray:
        parts = []
        while True:
            parts.append(self._piece[max(start - self.start, 0) : stop - self.start].copy())
            if self.start + len(self._piece) >= stop:
                return np.concatenate(parts)
            self.start += len(self._piece)
            self._piece = next(self._pieces)
