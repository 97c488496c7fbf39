"""Which part each image of `update --calibrate-on` shows, since all the images of a part count once."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.parts import part_names
from oodbench.data.samples import Samples
from oodbench.data.sources.tables import TABLE_SUFFIXES, read_table
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle


def grouped_by_part(bundle: Bundle, given: Sequence[object], samples: Samples) -> Samples:
    """Returns the samples with one group for each part, found as in the data that the bundle was fitted on.

    `given` are the files, folders, tables and images that the samples come from.
    """
    if not len(samples):
        return samples
    about = bundle.record.table or {}
    files = samples.ids.tolist()
    calibrated_on = bundle.record.threshold.false_alarm
    had_several_images = calibrated_on.parts < calibrated_on.samples
    if about.get("group") and (listed := _from_tables(bundle, given, about["group"])).keys() >= set(files):
        names = [listed[file] for file in files]
    elif about.get("group") and had_several_images:
        raise InputError(
            "--calibrate-on: the bundle's parts have several images each, which count once. Give a table with the "
            f"columns '{about['file']}' and '{about['group']}'."
        )
    elif about.get("group_pattern"):
        names = [_by_pattern(file, about["group_pattern"]) for file in files]
    elif about.get("view_marks") is not None:
        names = part_names.without_marks(files, about["view_marks"])
    else:
        names = part_names.parts_of_files(files)
    return dataclasses.replace(samples, groups=np.unique(names, return_inverse=True)[1])


def _from_tables(bundle: Bundle, given: Sequence[object], column: str) -> dict[str, str]:
    """Returns the part of each file that one of the given tables lists."""
    about = bundle.record.table or {}
    paths = [Path(item).expanduser() for item in given if isinstance(item, str | os.PathLike)]
    listed: dict[str, str] = {}
    for path in (path for path in paths if path.suffix.lower() in TABLE_SUFFIXES):
        table = read_table(path, [about["file"]], about.get("encoding"), about.get("header", True))
        if column in table:
            files = [str(part.name) for part in bundle.parts([path])]
            listed |= dict(zip(files, part_names.one_spelling(table.text(column)), strict=True))
    return listed


def _by_pattern(file: str, pattern: str) -> str:
    name = part_names.by_pattern(file, pattern)
    if name is None:
        raise InputError(f"--calibrate-on: {file} does not match '{pattern}', which names the bundle's parts.")
    return name
