"""Applies the marks that a run's page has saved, as label-review.csv, to the labels of a table or folder.

A mark is about the label that stands beside it in the file. So it never turns back a label that has since been
corrected in the table itself.
"""

import codecs
import dataclasses
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from oodbench.data.labels import columns
from oodbench.data.labels.rows import RIGHT, UNSURE, WRONG, Labels
from oodbench.data.sources.tables import Table, read_table
from oodbench.errors import InputError
from oodbench.files.csv_cells import as_text, unescaped
from oodbench.files.local_paths import CUT, may_stand_for
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import LabelTable
from oodbench.set_names import BLEMISHED

_COLUMNS = ("sample", "label", "mark")
_LABELS = ("good", "bad")


def reviewed(labels: Labels, spec: LabelTable, data: Path) -> Labels:
    """Returns the labels after the files of `spec.label_review`, of which a later one overrules an earlier.

    `data` is the folder that `$DATA` stands for.
    """
    if not spec.label_review:
        return labels
    names = _RowsByName(labels.ids)
    marks = labels.marks.copy()
    for path in spec.label_review:
        try:
            review = _read(locate(path, data), spec.encoding)
            for row, mark in _marks_in(review, labels, names, spec.made_up_defects).items():
                marks[row] = mark
        except InputError as error:
            raise InputError(f"label_review: {error}") from error
    return _relabelled(labels, marks)


def _read(file: Path, encoding: str | None) -> Table:
    """The page saves UTF-8 with a byte-order mark. A file without one may be in the encoding of the table."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Move it there from where the browser saved it.")
    is_from_the_page = file.read_bytes().startswith(codecs.BOM_UTF8)
    return read_table(file, _COLUMNS, None if is_from_the_page else encoding)


def _marks_in(review: Table, labels: Labels, names: "_RowsByName", has_made_up_defects: bool) -> dict[int, str]:
    """Returns the marks of one file by the labels' rows, each as a mark of the label that the table has now."""
    marks: dict[int, str] = {}
    for line, name, label, mark in _marked_lines(review):
        if has_made_up_defects and name.endswith(BLEMISHED):  # it is no row, and has no label to change
            continue
        rows = names.find(name)
        if not rows:
            remedy = "If it has been moved, renamed or deleted, correct or delete this row"
            raise review.error(line, f"{labels.table.path} has no labelled sample '{name}'. {remedy}")
        if mark != RIGHT and not _are_one_sample(labels, rows):
            remedy = "Correct its label there, and delete this row"
            raise review.error(line, f"'{name}' stands for {len(rows)} different rows of {labels.table.path}. {remedy}")
        for row in rows:
            own_mark = _as_mark_of(label_now=_LABELS[int(labels.is_bad[row])], label_then=label, mark=mark)
            if marks.setdefault(row, own_mark) != own_mark:
                raise review.error(line, f"an earlier row has another mark for '{name}'. Delete one of the two")
    return marks


def _marked_lines(review: Table) -> Iterator[tuple[int, str, str, str]]:
    """Yields the index, the sample's name, the label and the mark of each line whose mark is not blank."""
    names = columns.paths(review, "sample", required=False)
    labels = columns.normalised(review, "label", required=False)
    marks = columns.normalised(review, "mark", required=False)
    for line, (name, label, mark) in enumerate(zip(names, labels, marks, strict=True)):
        if not mark:
            continue
        if mark not in (RIGHT, WRONG, UNSURE):
            raise review.error(line, f"the mark should be right, wrong or unsure, not '{mark}'")
        if label not in _LABELS:
            raise review.error(line, f"the label should be good or bad, as the page showed it, not '{label}'")
        yield line, name, label, mark


def _as_mark_of(label_now: str, label_then: str, mark: str) -> str:
    """Where the table has been changed since the mark was made, the table counts."""
    if label_now == label_then or mark == UNSURE:
        return mark
    return RIGHT if mark == WRONG else ""


def _are_one_sample(labels: Labels, rows: Sequence[int]) -> bool:
    has_one_box = labels.boxes is None or len(np.unique(labels.boxes[rows], axis=0)) == 1
    return has_one_box and len(set(labels.ids[rows])) == 1


class _RowsByName:
    """Finds a sample by the name that the page gave it, and that a spreadsheet may have saved again."""

    def __init__(self, ids: np.ndarray) -> None:
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(ids):
            self._rows[_comparable(name)].append(row)

    def find(self, cell: str) -> list[int]:
        """Returns the rows of that name. A leading `'` guards the cell, unless the name would not have needed one."""
        is_guarded = as_text(unescaped(cell)) == cell
        name = _comparable(unescaped(cell) if is_guarded else cell)
        if name in self._rows or not name.startswith(CUT):
            return self._rows.get(name, [])
        return [row for path, rows in self._rows.items() if may_stand_for(name, path) for row in rows]


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _relabelled(labels: Labels, marks: np.ndarray) -> Labels:
    """A row that gets the other label loses its masks and its kind of defect, which went with the old one."""
    is_changed = marks == WRONG
    text = dict(labels.columns)
    if "defect" in text:
        text["defect"] = np.where(is_changed, "", text["defect"])
    masks = labels.masks
    if masks:
        masks = [[] if changed else own for own, changed in zip(masks, is_changed, strict=True)]
    return dataclasses.replace(labels, is_bad=labels.is_bad ^ is_changed, marks=marks, columns=text, masks=masks)
