"""Opens a file or folder of vectors by its suffix."""

from pathlib import Path

from oodbench.data.sources.tables import TABLE_SUFFIXES
from oodbench.data.vectors.array_files import open_npy, open_npz
from oodbench.data.vectors.choice import FEATURES, LOGITS
from oodbench.data.vectors.column_file import ColumnFile
from oodbench.data.vectors.parquet_file import ParquetFile
from oodbench.data.vectors.spreadsheet import open_spreadsheet
from oodbench.errors import InputError


def open_columns(path: Path, encoding: str | None, header: bool | None, array_name: str) -> ColumnFile | None:
    """Returns the columns at `path`, or None if it has another format. `array_name` is that of a lone .npy file."""
    if path.is_dir():
        return _open_folder(path)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return open_npy(path, {array_name: path})
    if suffix == ".npz":
        return open_npz(path)
    if suffix == ".parquet":
        return ParquetFile(path, [path])
    if suffix in (*TABLE_SUFFIXES, ".txt"):
        return open_spreadsheet(path, encoding, header)
    return None


def _open_folder(folder: Path) -> ColumnFile | None:
    """A folder holds the Parquet files of one split, or a .npy file for each column."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    parquet_files = [file for file in files if file.suffix.lower() == ".parquet"]
    if parquet_files:
        return ParquetFile(folder, parquet_files)
    arrays = {file.stem: file for file in files if file.suffix.lower() == ".npy"}
    if not arrays:
        return None
    opened = open_npy(folder, arrays)
    if FEATURES not in opened.names and LOGITS not in opened.names:
        raise InputError(f"{folder} has no {FEATURES}.npy or {LOGITS}.npy. Each holds the rows of all the samples.")
    return opened
