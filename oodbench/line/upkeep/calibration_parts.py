"""Which part each image of `update --calibrate-on` shows, since all the images of a part count once."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.parts.part_names import UnmatchedFile, name_parts
from oodbench.data.samples import Samples
from oodbench.data.sources.tables import TABLE_SUFFIXES, read_table
from oodbench.errors import InputError
from oodbench.line.bundle.record import TableSettings
from oodbench.line.judging.bundle import Bundle


def grouped_by_part(bundle: Bundle, given: Sequence[object], samples: Samples) -> Samples:
    """Returns the samples with one group for each part, found as in the data that the bundle was fitted on.

    `given` are the files, folders, tables and images that the samples come from.
    """
    if not len(samples):
        return samples
    names = _part_names(bundle, given, samples.ids.tolist())
    return dataclasses.replace(samples, groups=np.unique(names, return_inverse=True)[1])


def other_view_of_learnt_part(
    bundle: Bundle, given: Sequence[object], learnt: Sequence[str], calibration: Sequence[str]
) -> tuple[str, str] | None:
    """Returns a file of `learnt` and another of `calibration` that show one part, or None if there are no such.

    `given` are the files, folders, tables and images that both come from.
    """
    if not learnt or not calibration:
        return None
    try:
        names = _part_names(bundle, given, [*learnt, *calibration])
    except InputError:  # images that are only learnt from need not name their parts
        return None
    learnt_by_part = dict(zip(names[: len(learnt)], learnt, strict=True))
    for part, file in zip(names[len(learnt) :], calibration, strict=True):
        if part in learnt_by_part and learnt_by_part[part] != file:  # arrays have the same names in every role
            return learnt_by_part[part], file
    return None


def _part_names(bundle: Bundle, given: Sequence[object], files: Sequence[str]) -> list[str]:
    settings = bundle.record.table or TableSettings()
    typed = _typed_names(bundle, settings, given, files) if settings.group else None
    pattern = settings.group_pattern
    try:
        return name_parts(files, typed=typed, pattern=pattern, marks=settings.view_marks)
    except UnmatchedFile as error:
        raise InputError(
            f"--calibrate-on: {files[error.index]} does not match '{pattern}', which names the bundle's parts."
        ) from error


def _typed_names(
    bundle: Bundle, settings: TableSettings, given: Sequence[object], files: Sequence[str]
) -> list[str] | None:
    """Returns each file's cell in the bundle's `group` column of the given tables.

    If some file has none, returns None where the bundle's own parts had one image each, and otherwise refuses.
    """
    assert settings.group
    cells: dict[str, str] = {}
    for path in _tables_among(given):
        table = read_table(path, [settings.file], settings.encoding, settings.header)
        if settings.group in table:
            listed = [str(image.name) for image in bundle.parts([path])]
            cells.update(zip(listed, table.text(settings.group), strict=True))
    if all(file in cells for file in files):
        return [cells[file] for file in files]
    calibrated_on = bundle.record.threshold.false_alarm
    if calibrated_on.parts < calibrated_on.samples:
        raise InputError(
            "--calibrate-on: the bundle's parts have several images each, which count once. Give a table with the "
            f"columns '{settings.file}' and '{settings.group}'."
        )
    return None


def _tables_among(given: Sequence[object]) -> list[Path]:
    paths = [Path(item).expanduser() for item in given if isinstance(item, str | os.PathLike)]
    return [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
