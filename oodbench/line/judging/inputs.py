"""Turns what a bundle is asked to score into `Part`s: files, folders, tables, and samples in memory."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oodbench import progress
from oodbench.contract.kinds import SampleKind
from oodbench.data.labels import boxes, words
from oodbench.data.labels.batch_names import names_a_batch
from oodbench.data.sources.listing import find_file, find_images, no_images
from oodbench.data.sources.tables import TABLE_SUFFIXES, Table, normalise, read_table
from oodbench.data.tensors import takes_tokens, token_rows
from oodbench.line.bundle.record import BundleRecord, TableSettings
from oodbench.line.judging.arrays import samples_in
from oodbench.protocol.schema import LabelTable
from oodbench.set_names import VARIANT

ID_COLUMN = "id"  # of a table that lists images to score
HOME_FOLDERS = ("home", "Users")  # whose subfolders are named for people


@dataclass(frozen=True)
class Part:
    """An image of a part, with what a table would say about it. `Bundle.score` and `Bundle.stream` take these.

    Attributes:
        image: A path, a PIL image, an array, or the bytes of an image file.
        feature: The feature that it shows, if the bundle was fitted on several.
        template: The part's template, if the bundle was fitted on several.
        box: The region to judge: left, top, right and bottom, from 0 to 1.
        name: What its verdict has as `file`. By default its path, or else its position among those that are given.
        id: Its serial number, which its verdict carries. By default the same as `file`.
        variant: Which product it is, if the bundle has several. By default the bundle recognises it.

    Example:
        >>> part = oodbench.Part("print.png", feature="dots", box=(0.1, 0.2, 0.5, 0.6))
        >>> oodbench.load("prints.ood").score([part])  # doctest: +SKIP
    """

    image: Any
    feature: str | None = None
    template: str | None = None
    box: Sequence[float] | None = None
    name: str | None = None
    id: str | None = None
    variant: str | None = None


def gather_parts(
    given: Any, record: BundleRecord, needed: Sequence[str], encoding: str | None, variant: str | None
) -> Iterator[Part]:
    """Yields a named part for each sample, and asks `given` for no item before its turn.

    Args:
        given: What `Bundle.score` takes.
        record: The bundle's record.
        needed: Those of `feature`, `template` and `box` for which a table must have columns.
        encoding: That of any tables, if it differs from the training table's.
        variant: That of the parts which do not name theirs, as a table's rows and a folder's subfolders can.
    """
    kind = record.input.sample_kind
    for position, item in enumerate(as_items(given, record)):
        parts: Iterable[Part]
        if isinstance(item, Part):
            parts = [_named(item, position, kind)]
        elif is_path(item, kind):
            parts = _parts_at(Path(item).expanduser(), record, needed, encoding, variant)
        else:
            parts = [Part(item, name=getattr(item, "filename", "") or str(position))]
        for part in parts:
            yield _with_variant(part, record, variant)


def _with_variant(part: Part, record: BundleRecord, stated: str | None) -> Part:
    if part.variant not in (None, ""):
        return part
    if isinstance(part.image, Path):
        stated = variant_in_path(part.image, part.image.parent, record, stated)
    return dataclasses.replace(part, variant=stated)


def variant_in_path(file: Path, given: Path, record: BundleRecord, stated: str | None = None) -> str | None:
    """Returns the variant that a folder names, the nearest to the file first. None if it is to be recognised.

    Args:
        file: The image.
        given: The folder that the caller gave, or else the file's own. Every folder below it counts.
        record: The bundle's record.
        stated: The caller's variant, which yields only to the folders below `given`.
    """
    if not record.variants:
        return stated
    below = reversed(file.parent.relative_to(given).parts)
    named_below = _first_variant(below, record)
    return named_below or stated or _first_variant(_own_names(given), record)


def _first_variant(folders: Iterable[str], record: BundleRecord) -> str | None:
    return next((name for name in folders if normalise(name) in record.variants), None)


def _own_names(folder: Path) -> Iterator[str]:
    """Yields the folder's name, and those above it for as long as the last was only a label, a date or a lot.

    So `bolt/2026-03-01/bad` reaches `bolt`, and `bolt/incoming` does not. A user's home folder never counts.
    """
    folder = Path(os.path.normpath(folder.absolute()))  # a link keeps its own name
    for level in (folder, *folder.parents):
        if level.parent.name in HOME_FOLDERS:
            return
        yield level.name
        name = normalise(level.name)
        if not words.meaning(name) and not names_a_batch(name):
            return


def variants_in_table(table: Table, record: BundleRecord) -> list[str | None]:
    """Returns each row's variant, from the column that the bundle was fitted with or else the column `variant`."""
    if record.table and record.table.variant:
        for column in (record.table.variant, VARIANT):
            if column in table:
                return [cell or None for cell in table.text(column, required=False)]
    return [None] * len(table.rows)


def as_items(given: Any, record: BundleRecord) -> Iterable[Any]:
    """Returns one item as a list of one, a stack as a list of its samples, and anything else as it is."""
    if hasattr(given, "detach"):  # a tensor
        given = given.detach().cpu().numpy()
    if takes_tokens(record.input.sample_kind) and isinstance(given, Mapping | np.ndarray):
        return token_rows(given)
    if hasattr(given, "iterrows") and not record.input.sample_kind.is_image:  # a data frame
        return given.to_dict("records")
    if isinstance(given, np.ndarray) and given.dtype.kind not in "OU":  # objects and strings are a list of items
        return samples_in(given, record.input, record.grey)
    if isinstance(given, str | bytes | os.PathLike | Image.Image | Part | Mapping):
        return [given]
    return given


def is_path(item: object, kind: SampleKind) -> bool:
    """Returns whether an item names a file or folder. To a bundle for text, a string is a sample."""
    return isinstance(item, os.PathLike) or (isinstance(item, str) and not kind.is_text)


def _named(part: Part, position: int, kind: SampleKind) -> Part:
    if is_path(part.image, kind):
        return dataclasses.replace(part, image=Path(part.image), name=part.name or str(part.image))
    return dataclasses.replace(part, name=part.name or str(position))


def _parts_at(
    path: Path, record: BundleRecord, needed: Sequence[str], encoding: str | None, variant: str | None
) -> Iterable[Part]:
    records = record.input.sample_kind.read(path, encoding) if path.exists() else None
    if records:
        names = records.ids or range(len(records.items))
        return (Part(records.items[row], name=f"{path}/{name}", id=str(name)) for row, name in enumerate(names))
    if path.is_dir():
        return _parts_in_folder(path, record, variant)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _parts_in_table(path, record, needed, encoding)
    return [Part(path, name=str(path))]


def _parts_in_folder(folder: Path, record: BundleRecord, variant: str | None) -> list[Part]:
    images, skipped = find_images(folder)
    if not images:
        raise no_images(folder, skipped)
    if skipped:
        progress.say(f"Skipped {len(skipped):,} in {folder} that are not images, such as {skipped[0].name}.")
    return [Part(image, name=str(image), variant=variant_in_path(image, folder, record, variant)) for image in images]


def _parts_in_table(path: Path, record: BundleRecord, needed: Sequence[str], encoding: str | None) -> Iterator[Part]:
    """Yields a part for each row of a table that has the columns of the one that the bundle was fitted on."""
    settings = record.table or TableSettings()
    box_columns = []
    if "box" in needed:
        box_columns = settings.box or ["box"]
    text_columns = [getattr(settings, key) for key in needed if key != "box"]
    required = [settings.file, *text_columns, *box_columns]
    table = read_table(path, required, encoding or settings.encoding, settings.header)

    files = _files_in(table, settings.file)
    features = _optional_column(table, settings.feature)
    templates = _optional_column(table, settings.template)
    ids = table.text(ID_COLUMN, required=False) if ID_COLUMN in table else [None] * len(files)
    corners = [None] * len(files)
    if box_columns:
        spec = LabelTable(path=str(path), good=["-"], box=box_columns, box_format=settings.box_format)
        corners = boxes.from_columns(table, spec, files, unreadable=boxes.WHOLE).tolist()
    rows = zip(files, features, templates, corners, ids, variants_in_table(table, record), strict=True)
    for file, feature, template, box, part_id, variant in rows:
        yield Part(file, feature, template, box, name=str(file), id=part_id or None, variant=variant)


def _files_in(table: Table, column: str) -> list[Path]:
    """Returns each row's file, even a missing one. It warns if a guessed encoding may be why one is missing."""
    folder = table.path.parent
    names = [name.replace("\\", "/") for name in table.text(column)]
    files = [find_file(folder, name) or folder / name for name in names]
    for row, file in enumerate(files):
        if table.encoding_advice(names[row]) and not file.exists():
            progress.warn(str(table.error(row, f"there is no file {file}")))
            break
    return files


def _optional_column(table: Table, column: str | None) -> Sequence[str | None]:
    if column and column in table:
        return table.text(column)
    return [None] * len(table.rows)
