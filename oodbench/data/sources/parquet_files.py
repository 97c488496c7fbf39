"""Reads images and labels from Parquet files in Hugging Face's layout."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import parquet

from oodbench.contract.dataset import Records
from oodbench.data.sources.classes import number_classes
from oodbench.errors import InputError

_IMAGE_COLUMNS = ("image", "img")
_LABEL_COLUMNS = ("label", "fine_label", "labels")


def read_parquet(files: Sequence[Path]) -> Records:
    """Reads the labels of one split's files. The images are read when they are asked for."""
    refuse_incomplete_split(files)
    schema = parquet.read_schema(files[0])
    image_column = next((name for name in _IMAGE_COLUMNS if name in schema.names), None)
    label_column = next((name for name in _LABEL_COLUMNS if name in schema.names), None)
    if image_column is None:
        raise InputError(f"{files[0]} has no column 'image'; it has {', '.join(schema.names)}.")
    images = _EncodedImages(files, image_column)
    if label_column is None:
        return Records(images, files=files)
    values = np.concatenate([parquet.read_table(file, columns=[label_column])[0].to_numpy() for file in files])
    names = class_names(schema, label_column)
    if names and values.min() >= 0:
        return Records(images, labels=values, classes=names, files=files)
    labels, classes = number_classes([str(value) for value in values])
    return Records(images, labels=labels, classes=classes, files=files)


def refuse_incomplete_split(files: Sequence[Path]) -> None:
    """Names such as `train-00000-of-00008` say how many files there are. One alone may be meant as a sample."""
    match = re.search(r"-of-(\d{1,5})", files[0].stem)
    expected = int(match[1]) if match else 0
    if 1 < len(files) < expected:
        raise InputError(f"{files[0].parent} has {len(files)} of the {expected} Parquet files of this split.")


def class_names(schema: Any, column: str) -> list[str] | None:
    """Returns the names that Hugging Face's metadata gives a column's numbers."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = metadata.get("info", {}).get("features", {})
    return features.get(column, {}).get("names")


class _EncodedImages:
    """Reads like a list of each image's bytes. It holds one of Parquet's row groups in memory at a time."""

    def __init__(self, files: Sequence[Path], column: str) -> None:
        self._column = column
        self._groups = []  # the file of each row group, and its number there
        sizes = []
        for file in files:
            metadata = parquet.read_metadata(file)
            for number in range(metadata.num_row_groups):
                self._groups.append((file, number))
                sizes.append(metadata.row_group(number).num_rows)
        self._starts = np.cumsum([0, *sizes])
        self._held: tuple[int, Any] = (-1, None)  # a group, and its cells

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, position: int) -> bytes:
        group = int(np.searchsorted(self._starts, position, "right")) - 1
        held_group, cells = self._held
        if held_group != group:
            file, number = self._groups[group]
            with parquet.ParquetFile(file) as opened:
                cells = opened.read_row_group(number, [self._column])[self._column]
            self._held = (group, cells)
        cell = cells[int(position - self._starts[group])].as_py()
        return cell["bytes"] if isinstance(cell, dict) else cell
