"""The images that `update` is given: checked, decoded, and without those that the bundle knows."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.data.decoding import in_memory
from oodbench.data.labels.words import BAD, GOOD
from oodbench.data.samples import Samples
from oodbench.data.sources.files import find_images
from oodbench.data.sources.tables import TABLE_SUFFIXES, normalise, read_table
from oodbench.draft.layout import LABEL_COLUMNS, find_table
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.decoding import as_samples
from oodbench.line.judging.inputs import Part

OPTIONS = {"good": "--good", "bad": "--bad", "held": "--calibrate-on"}  # by the role of the images


def parts_of(bundle: Bundle, items: Any, role: str) -> list[Part]:
    """Returns the images of one role. A folder or table whose own labels say otherwise is refused."""
    items = [items] if isinstance(items, str | os.PathLike) else list(items)
    parts = list(bundle.parts(items))
    for path in (Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)):
        if labels := _contrary_labels(path, bundle.record.table or {}, is_bad=role == "bad"):
            raise InputError(
                f"{OPTIONS[role]} {path}: it has the labels {', '.join(sorted(labels)[:6])}, and all of its images "
                f"would be taken for {_kind(role)}. Name the {_kind(role)} files or subfolders themselves."
            )
    return parts


def _contrary_labels(path: Path, about: Mapping[str, Any], is_bad: bool) -> set[str]:
    """Returns the labels in a table's column or a folder's subfolders, unless they can all mean this one kind.

    `about` describes the table that the bundle was fitted on, whose own words for good and bad come first.
    """
    own_good, own_bad = ({normalise(word) for word in about.get(key) or ()} for key in ("good", "bad"))
    good_words, bad_words = own_good | (GOOD - own_bad), own_bad | (BAD - own_good)
    labels: set[str] = set()
    table = find_table(path) if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES else None
    if table:
        labels = _labels_in(table, about)
    elif path.is_dir():
        for image in find_images(path)[0]:
            folders = [normalise(name) for name in image.relative_to(path).parts[:-1]]
            innermost = folders[-1] if folders else "(none)"
            labels.add(next((name for name in folders if name in good_words | bad_words), innermost))
    if is_bad:
        is_contrary = bool(labels & good_words) or labels == {"0", "1"}
    else:
        # One folder of another name is a batch of images. Several may be good and bad, and so may a table's label.
        may_be_bad = labels - good_words if table or len(labels) > 1 else labels & bad_words
        is_contrary = bool(may_be_bad)
    return labels if is_contrary else set()


def _labels_in(table: Path, about: Mapping[str, Any]) -> set[str]:
    """Returns the words in the column of labels, if there is one. A verdict is no label: a false alarm's is bad."""
    rows = read_table(table, [about.get("file", "file")], about.get("encoding"), about.get("header", True))
    usual = [name for name in LABEL_COLUMNS if name != "verdict"]
    for name in (about.get("label", "label"), *usual):
        if name in rows:
            labels = {normalise(cell) for cell in rows.text(name, required=False)}
            return {label or "(none)" for label in labels} if any(labels) else set()
    return set()


def decoded(bundle: Bundle, parts: Sequence[Part], role: str = "good") -> Samples:
    """Raises an error for the first image that cannot be judged, since a fault must not be learnt."""
    rows = [row for part in parts for row in bundle.decoder.rows(part)]
    for row in rows:
        if cause := row.fault or row.verdict.error:
            raise InputError(f"{row.verdict.file} cannot serve as a {_kind(role)} image: {cause}. Nothing was written.")
    if not rows:
        return in_memory(np.empty((0, *bundle.decoder.inputs.shape), np.uint8), [])
    return as_samples(rows, bundle.decoder.problem, bundle.decoder.inputs.sample_kind)


def new_samples(bundle: Bundle, parts: dict[str, list[Part]]) -> dict[str, Samples]:
    """Returns the images of each role once, without those that the bundle has been fitted or calibrated on."""
    new = {role: decoded(bundle, some, role) for role, some in parts.items()}
    for one, other in itertools.combinations(new, 2):
        if len(both := new[one].ids[np.isin(new[one].hashes, new[other].hashes)]):
            remedy = "Calibrate on another batch, from which nothing was picked." if other == "held" else "Choose one."
            raise InputError(f"{both[0]} is given with both {OPTIONS[one]} and {OPTIONS[other]}. {remedy}")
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
