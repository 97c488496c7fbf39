"""Sources that hold many images in one file: Hugging Face Parquet and .npz."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import parquet

from oodbench.contract.dataset import Records
from oodbench.data.sources.files import encode
from oodbench.errors import InputError

_IMAGE_COLUMNS = ("image", "img")
_LABEL_COLUMNS = ("label", "fine_label", "labels")


class _ParquetImages:
    """Encoded images by row number, with one row group in memory at a time."""

    def __init__(self, files: Sequence[Path], column: str) -> None:
        self.column = column
        self.groups, sizes = [], [0]
        for file in files:
            metadata = parquet.read_metadata(file)
            for group in range(metadata.num_row_groups):
                self.groups.append((file, group))
                sizes.append(metadata.row_group(group).num_rows)
        self.starts = np.cumsum(sizes)
        self.loaded: tuple[int, Any] = (-1, None)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, index: int) -> bytes:
        position = int(np.searchsorted(self.starts, index, "right")) - 1
        if self.loaded[0] != position:
            file, group = self.groups[position]
            with parquet.ParquetFile(file) as opened:
                self.loaded = position, opened.read_row_group(group, [self.column])[self.column]
        value = self.loaded[1][int(index - self.starts[position])].as_py()
        return value["bytes"] if isinstance(value, dict) else value


def read_parquet(files: Sequence[Path]) -> Records:
    if (parts := files[0].stem.partition("-of-")[2][:5]).isdigit() and 1 < len(files) < int(parts):
        raise InputError(f"{files[0].parent} has {len(files)} of the {int(parts)} Parquet files of this split.")
    schema = parquet.read_schema(files[0])
    image = next((name for name in _IMAGE_COLUMNS if name in schema.names), None)
    label = next((name for name in _LABEL_COLUMNS if name in schema.names), None)
    if image is None:
        raise InputError(f"{files[0]} has no column 'image'; it has {', '.join(schema.names)}.")
    items = _ParquetImages(files, image)
    if label is None:
        return Records(items, files=files)
    values = np.concatenate([parquet.read_table(file, columns=[label])[label].to_numpy() for file in files])
    info = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
    names = info.get("features", {}).get(label, {}).get("names")
    if names and values.min() >= 0:
        return Records(items, None, values, names, files)
    return Records(items, None, *encode([str(value) for value in values]), files)


def read_npz(path: Path) -> Records:
    with np.load(path, allow_pickle=False) as arrays:
        if "images" not in arrays:
            raise InputError(f"{path} has no array 'images'; it has {', '.join(arrays) or 'none'}.")
        images = arrays["images"]
        labels = [str(label) for label in arrays["labels"].ravel()] if "labels" in arrays else None
    if images.ndim not in (3, 4):
        raise InputError(f"{path}: 'images' should be N×H×W or N×H×W×C, not of shape {images.shape}.")
    return Records(images, None, *encode(labels), [path])
