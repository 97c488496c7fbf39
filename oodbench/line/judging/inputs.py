"""What a bundle is asked to score: files, folders, tables of rows, and images in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oodbench import progress
from oodbench.data.labels import boxes
from oodbench.data.sources.files import find_file, find_images, no_images
from oodbench.data.sources.tables import TABLE_SUFFIXES, read_table
from oodbench.protocol.schema import LabelTable


@dataclass(frozen=True)
class Part:
    """An image, with what a table would say about it. `box` is left, top, right and bottom, from 0 to 1."""

    image: Any
    feature: str | None = None
    template: str | None = None
    box: Sequence[float] | None = None
    name: str | None = None


def gather(
    items: Any, table: Mapping[str, Any] | None, columns: Sequence[str], sequences: bool, encoding: str | None = None
) -> Iterator[Part]:
    """`columns` are those of `feature`, `template` and `box` that a table of rows must have."""
    for number, item in enumerate(_listed(items, sequences)):
        if isinstance(item, Part):
            is_path = isinstance(item.image, str | os.PathLike)
            name = item.name or (str(item.image) if is_path else str(number))
            yield Part(Path(item.image) if is_path else item.image, item.feature, item.template, item.box, name)
        elif not isinstance(item, str | os.PathLike) or (sequences and isinstance(item, str)):
            yield Part(item, name=getattr(item, "filename", "") or str(number))
        elif (path := Path(item).expanduser()).is_dir():
            images, skipped = find_images(path)
            if not images:
                raise no_images(path, skipped)
            if skipped:
                progress.say(f"Skipped {len(skipped):,} in {path} that are not images, such as {skipped[0].name}.")
            yield from (Part(image, name=str(image)) for image in images)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            yield from _rows(path, table or {"file": "file"}, columns, encoding)
        else:
            yield Part(path, name=str(path))


def is_three_planes(items: Any) -> bool:
    shape: Sequence[int] = getattr(items, "shape", ())
    return len(shape) == 3 and shape[0] == 3 and shape[2] > 4


def _listed(items: Any, sequences: bool) -> Iterable[Any]:
    if hasattr(items, "detach"):
        items = items.detach().cpu().numpy()
    if isinstance(items, np.ndarray) and items.dtype.kind not in "OU":
        is_stack = items.ndim == 4 or (items.ndim == 3 and items.shape[2] > 4 and items.shape[0] not in (1, 3))
        return items if is_stack else [items]
    return [items] if isinstance(items, str | bytes | os.PathLike | Image.Image | Part) else items


def _rows(path: Path, about: Mapping[str, Any], columns: Sequence[str], encoding: str | None) -> Iterator[Part]:
    box = (about["box"] or ["box"]) if "box" in columns else []
    wanted = [about["file"], *(about[key] for key in columns if key != "box"), *box]
    table = read_table(path, wanted, encoding or about.get("encoding"), about.get("header", True))
    names = [name.replace("\\", "/") for name in table.text(about["file"])]
    files = [find_file(path.parent, name) or path.parent / name for name in names]
    if doubtful := [row for row, file in enumerate(files) if table.doubt(names[row]) and not file.exists()]:
        progress.warn(str(table.error(doubtful[0], f"there is no file {files[doubtful[0]]}")))
    text = {key: table.text(about[key]) for key in ("feature", "template") if about.get(key) and about[key] in table}
    corners = None
    if box:
        spec = LabelTable(path=str(path), good=["-"], box=box, box_format=about["box_format"])
        corners = boxes.from_columns(table, spec, files, unreadable=boxes.WHOLE)
    for row, file in enumerate(files):
        given = {key: cells[row] for key, cells in text.items()}
        yield Part(file, box=None if corners is None else corners[row].tolist(), name=str(file), **given)
