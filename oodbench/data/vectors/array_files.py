"""Reads NumPy's .npy and .npz files some rows at a time, so that they need not fit into memory."""

import math
import struct
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from oodbench.data.vectors.cells import Shape
from oodbench.data.vectors.column_file import ColumnFile
from oodbench.errors import InputError

_BLOCK_BYTES = 1_000_000
_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of a member's name and extra field, which follow it


class ArrayFile(ColumnFile):
    """Arrays by name: on disk, or in memory."""

    def __init__(self, path: Path, files: Sequence[Path], arrays: Mapping[str, Any]) -> None:
        with_rows = {name: array for name, array in arrays.items() if array.shape}
        super().__init__(path, files, list(with_rows))
        self._arrays = dict(zip(self.names, with_rows.values(), strict=True))
        widest = max((_row_bytes(array) for array in with_rows.values()), default=1)
        self.block_rows = math.ceil(_BLOCK_BYTES / max(widest, 256))

    def count(self, name: str) -> int:
        return self._arrays[name].shape[0]

    def read(self, name: str, rows: slice) -> np.ndarray:
        if self._arrays[name].dtype.hasobject:
            raise InputError(
                f"{self.path}: '{name}' is a pickle of Python objects, which is never loaded. Save it with "
                ".astype(float) or .astype(str); rows of numbers must all have one length."
            )
        return self._arrays[name][rows]

    def shape(self, name: str) -> Shape | None:
        return None if self._arrays[name].dtype.hasobject else super().shape(name)


def open_npy(path: Path, files: Mapping[str, Path]) -> ArrayFile:
    """Opens .npy files as the columns of these names. `path` is the file or folder that the protocol names."""
    arrays = {}
    for name, file in files.items():
        with file.open("rb") as stream:
            arrays[name] = _MappedArray(file, stream, 0)
    return ArrayFile(path, list(files.values()), arrays)


def open_npz(path: Path) -> ArrayFile:
    """Opens each array of a .npz file as a column."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        arrays = {member.filename.removesuffix(".npy"): _open_member(path, archive, member) for member in members}
    return ArrayFile(path, [path], arrays)


def _open_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    with archive.open(member) as stream:
        if member.compress_type == zipfile.ZIP_STORED:
            return _MappedArray(path, stream, _start_of(path, member))
        array = _CompressedArray(path, stream, member.filename)
        if not array.is_by_column or array.dtype.hasobject:
            return array
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _start_of(path: Path, member: zipfile.ZipInfo) -> int:
    """Returns where in the archive an uncompressed member's bytes begin."""
    with path.open("rb") as file:
        file.seek(member.header_offset)
        lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
    return member.header_offset + _ZIP_HEADER.size + sum(lengths)


def _row_bytes(array: Any) -> int:
    return math.prod(array.shape[1:]) * array.dtype.itemsize


class _ArrayOnDisk:
    """What the header of a .npy stream says."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.path = path
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        self.shape, self.is_by_column, self.dtype = read_header(stream)
        self.header_bytes = stream.tell()


class _MappedArray(_ArrayOnDisk):
    """It is mapped anew for each slice, since the pages of a lasting map would pile up in the process's memory."""

    def __init__(self, path: Path, stream: IO[bytes], start: int) -> None:
        super().__init__(path, stream)
        self._offset = start + self.header_bytes
        end = self._offset + math.prod(self.shape) * self.dtype.itemsize
        if not self.dtype.hasobject and end > path.stat().st_size:
            raise InputError(f"{path} is cut short: its array of shape {self.shape} does not fit into it.")

    def __getitem__(self, rows: slice) -> np.ndarray:
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)[rows]
        with self.path.open("rb") as file:
            mapped = np.memmap(file, self.dtype, "r", self._offset, self.shape, "F" if self.is_by_column else "C")
            return np.array(mapped[rows])


class _CompressedArray(_ArrayOnDisk):
    """It keeps its place in the stream, so slices are quick to read in ascending order."""

    def __init__(self, path: Path, stream: IO[bytes], member: str) -> None:
        super().__init__(path, stream)
        self._member = member
        self._stream: IO[bytes] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stream": None}

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self._stream is None:
            with zipfile.ZipFile(self.path) as archive:  # the stream outlives it
                self._stream = archive.open(self._member)
        start, stop, _ = rows.indices(self.shape[0])
        self._stream.seek(self.header_bytes + start * _row_bytes(self))
        content = self._stream.read((stop - start) * _row_bytes(self))
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])
