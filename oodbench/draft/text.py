"""The text of a drafted protocol, with its comments."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from oodbench.protocol.schema import READING_KEYS, Data, Input

_NOT_WRITTEN = ("why", "off", "gflop")  # what a starter's entry says to `init` alone
_COMMENTS = {
    "bits": "that the camera fills; a higher value in an image is an error",
    "range": "the values that become black and white; those outside are clipped",
    "header": "columns are counted from 1",
    "good": "the labels that mean good",
    "group": "the rows of one group stay in one fold",
    "group_pattern": "finds the part in each file's name",
    "view_marks": "a file's path without these names its part; [] if each image shows a part of its own",
    "separate_split": "a part on both sides of the split loses its images on one of them",
    "split": "the data's own split, in place of cross-validation",
    "box": "left, top, right and bottom in pixels; each row is cropped to its box",
    "join_similar": "near-duplicates stay in one fold",
    "made_up_defects": "there are too few real ones to test on; results are marked as synthetic",
}


def lines(
    keys: Mapping[str, Any], data: Data, inputs: Input, starters: Sequence[Mapping[str, Any]], out: Path
) -> Iterator[str]:
    """`keys` are those of `data.table`."""
    yield "# Written by `oodbench init`. Paths are relative to this file."
    yield _line("version: 1\nname:", out.stem)
    yield from _input(inputs)
    yield "data:\n  table:"
    for key, value in keys.items():
        value = _relative(Path(value), out) if key in ("path", "root") else value
        yield _line(f"    {key}:", value, _COMMENTS.get(key, ""))
    if "split" not in keys:
        yield f"  folds: {data.folds}"
    yield f"  holdout: {data.holdout}  # of each fold's training side, for early stopping and thresholds"
    if data.leave_one_out:
        yield "  leave_one_out: true  # too few good parts for a holdout: each is scored by a fit without it"
    yield "  keep_folds: true  # the folds stay the same when the input changes"
    yield "false_alarm: 0.05  # the share of good parts that may be flagged"
    yield "backbones:"
    for starter in starters:
        for name, entry in starter.get("backbones", {}).items():
            yield _line(f"  {name}:", _written(entry))
    yield "detectors:"
    for starter in starters:
        for entry in starter.get("detectors", ()):
            yield _line("  # -" if entry.get("off") else "  -", _written(entry), entry.get("why", ""))


def _input(inputs: Input) -> Iterator[str]:
    yield "input:"
    yield _line("  size:", inputs.size, "height and width; raise it for smaller defects, lower it to save time")
    yield "  resize: stretch  # nothing is cropped away"
    for key in READING_KEYS:
        if value := getattr(inputs, key):
            yield _line(f"  {key}:", value, _COMMENTS.get(key, ""))
    if inputs.tile:
        yield _line("  tile:", inputs.tile, "the image is scored in overlapping tiles of this side")
    yield "  # region: [left, top, right, bottom]  # look only here, in the original's pixels; match size to it"
    yield "  # ignore: ignore.png  # where this picture is not black, nothing counts"


def _written(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in _NOT_WRITTEN}


def _line(start: str, value: Any, comment: str = "") -> str:
    line = f"{start} {json.dumps(value, ensure_ascii=False)}"
    return f"{line}  # {comment}" if comment else line


def _relative(path: Path, out: Path) -> str:
    path, folder = path.resolve(), out.resolve().parent
    near = path.drive == folder.drive and len(Path(os.path.commonpath([path, folder])).parts) > 1
    return Path(os.path.relpath(path, folder) if near else path).as_posix()
