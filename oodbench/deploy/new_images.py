"""The images that `update` is given: checked, decoded, and without those that the bundle knows."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.data.decoding import in_memory
from oodbench.data.files import find_images
from oodbench.data.label_words import BAD, GOOD
from oodbench.data.samples import Samples
from oodbench.data.tables import normalise, read_table
from oodbench.deploy.bundle import Bundle
from oodbench.deploy.inputs import TABLE_SUFFIXES, Part
from oodbench.deploy.rows import as_samples
from oodbench.errors import InputError
from oodbench.init.layout import LABEL_COLUMNS, find_table

OPTIONS = {"good": "--good", "bad": "--bad", "held": "--calibrate-on"}  # by the role of the images


def parts_of(bundle: Bundle, items: Any, role: str) -> list[Part]:
    """Returns the images of one role. A folder or table whose own labels say otherwise is refused."""
    items = [items] if isinstance(items, str | os.PathLike) else list(items)
    parts = list(bundle.parts(items))
    for path in (Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)):
        if labels := _contrary_labels(path, bundle.record.table or {}, is_bad=role == "bad"):
            raise InputError(
                f"{OPTIONS[role]} {path}: it has the labels {', '.join(sorted(labels)[:6])}, and all of its images "
                f"would be taken for {_kind(role)}. Name only the {_kind(role)} ones."
            )
    return parts


def _contrary_labels(path: Path, about: Mapping[str, Any], is_bad: bool) -> set[str]:
    """Returns the labels in a table's column or a folder's subfolders, unless they can all mean this one kind.

    `about` describes the bundle's tables.
    """
    table = find_table(path) if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES else None
    labels: set[str] = set()
    if table:
        rows = read_table(table, [about.get("file", "file")], about.get("encoding"), about.get("header", True))
        columns = [name for name in LABEL_COLUMNS if name in rows and name != "verdict"]  # a false alarm's is bad
        labels = {normalise(cell) for name in columns[:1] for cell in rows.text(name, required=False)}
        if len(labels) > 1 and not labels & GOOD:  # such as 0 and 1
            return labels
    elif path.is_dir():
        for image in find_images(path)[0]:
            folders = [normalise(name) for name in image.relative_to(path).parts[:-1]]
            labels.add(next((name for name in folders if name in GOOD | BAD), folders[-1] if folders else "(none)"))
    if is_bad:
        return labels if labels & GOOD else set()
    return labels if labels & BAD or (labels & GOOD and labels - GOOD) else set()


def decoded(bundle: Bundle, parts: Sequence[Part], role: str = "good") -> Samples:
    """Raises an error for the first image that cannot be judged, since a fault must not be learnt."""
    rows = [row for part in parts for row in bundle.decoder.rows(part)]
    for row in rows:
        if cause := row.fault or row.verdict.error:
            raise InputError(f"{row.verdict.file} cannot serve as a {_kind(role)} image: {cause}. Nothing was written.")
    if not rows:
        return in_memory(np.empty((0, *bundle.decoder.inputs.shape), np.uint8), [])
    return as_samples(rows, bundle.decoder.problem)


def new_samples(bundle: Bundle, parts: dict[str, list[Part]]) -> dict[str, Samples]:
    """Returns the images of each role once, without those that the bundle has been fitted or calibrated on."""
    new = {role: decoded(bundle, some, role) for role, some in parts.items()}
    for one, other in itertools.combinations(new, 2):
        if len(both := new[one].ids[np.isin(new[one].hashes, new[other].hashes)]):
            raise InputError(f"{both[0]} is given with both {OPTIONS[one]} and {OPTIONS[other]}. Choose one.")
    for role, samples in new.items():
        samples = samples[np.sort(np.unique(samples.hashes, return_index=True)[1])]
        known = np.isin(samples.hashes, () if bundle.seen is None else bundle.seen)
        if known.any():
            progress.warn(
                f"{OPTIONS[role]}: {known.sum():,} are left out, such as {samples.ids[known][0]}, since the bundle "
                "was fitted or calibrated on them."
            )
        new[role] = samples[~known]
    if not any(map(len, new.values())):
        raise InputError("The bundle was fitted or calibrated on all of these images already.")
    if bundle.seen is None:
        progress.warn("This bundle does not record its images. The threshold holds only if all these are new to it.")
    return new


def _kind(role: str) -> str:
    return "bad" if role == "bad" else "good"
