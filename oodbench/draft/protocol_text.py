"""The text of a drafted protocol, with its comments."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oodbench.draft.folding import FALSE_ALARM
from oodbench.draft.starters import Starters, as_in_protocol
from oodbench.protocol.schema import READING_KEYS, Data, Input

_COMMENTS = {
    "bits": "that the camera fills; a higher value in an image is an error",
    "range": "the values that become black and white; those outside are clipped",
    "header": "columns are counted from 1",
    "annotations": "their classes are labels and their outlines masks; an image that has none is `unannotated`",
    "good": "the labels that mean good",
    "group": "the rows of one group stay in one fold",
    "group_pattern": "finds the part in each file's name",
    "view_marks": "a file's path without these names its part; [] if each image shows a part of its own",
    "separate_split": "a part on both sides of the split loses its images on one of them",
    "split": "the data's own split, in place of cross-validation",
    "box": "left, top, right and bottom in pixels; each row is cropped to its box",
    "variant": "each product gets a threshold of its own",
    "order": "folds are consecutive blocks, and the latest parts set the threshold",
    "by": "the report and the card give the rates for each value",
    "join_similar": "whether near-duplicates stay in one fold",
    "made_up_defects": "there are too few real ones to test on; results are marked as synthetic",
}


def render(table_keys: Mapping[str, Any], data: Data, inputs: Input, starters: Starters, out: Path) -> str:
    """Returns the YAML of a protocol that will be written to `out`."""
    lines = [
        "# Written by `oodbench init`. Paths are relative to this file.",
        "version: 1",
        _line("name:", out.stem),
        *_input(inputs),
        *_data(table_keys, data, out),
        _line("false_alarm:", FALSE_ALARM, "the share of good parts that may be flagged"),
        *_backbones_and_detectors(starters),
    ]
    return "\n".join(lines) + "\n"


def _input(inputs: Input) -> Iterator[str]:
    yield "input:"
    yield _line("  size:", inputs.size, "height and width; raise it for smaller defects, lower it to save time")
    yield "  resize: stretch  # nothing is cropped away"
    for key in READING_KEYS:
        value = getattr(inputs, key)
        if value:
            yield _line(f"  {key}:", value, _COMMENTS.get(key, ""))
    if inputs.tile:
        yield _line("  tile:", inputs.tile, "the image is scored in overlapping tiles of this side")
    yield "  # region: [left, top, right, bottom]  # look only here, in the original's pixels; match size to it"
    yield "  # ignore: ignore.png  # where this picture is not black, nothing counts"


def _data(table_keys: Mapping[str, Any], data: Data, out: Path) -> Iterator[str]:
    yield "data:"
    yield "  table:"
    for key, value in table_keys.items():
        if key in ("path", "root"):
            value = _as_seen_from(out, Path(value))
        yield _line(f"    {key}:", value, _COMMENTS.get(key, ""))
    if "split" not in table_keys:
        yield f"  folds: {data.folds}"
    yield f"  holdout: {data.holdout}  # of each fold's training side, for early stopping and thresholds"
    if data.leave_one_out:
        yield "  leave_one_out: true  # no good part is held out: each is scored by a fit without it"
        yield f"  leave_out_fits: {data.leave_out_fits}  # at most; with more parts, each fit leaves out several"
    yield "  keep_folds: true  # the folds stay the same when the input changes"


def _backbones_and_detectors(starters: Starters) -> Iterator[str]:
    yield "backbones:"
    for name, entry in starters.backbones.items():
        yield _line(f"  {name}:", as_in_protocol(entry))
    yield "detectors:"
    for entry in starters.detectors:
        start = "  # -" if entry.get("off") else "  -"
        yield _line(start, as_in_protocol(entry), entry.get("why", ""))


def _line(start: str, value: Any, comment: str = "") -> str:
    line = f"{start} {json.dumps(value, ensure_ascii=False)}"
    return f"{line}  # {comment}" if comment else line


def _as_seen_from(protocol: Path, path: Path) -> str:
    """Returns a path relative to the protocol's folder; or absolute, if the two share no folder but the root."""
    path = path.resolve()
    folder = protocol.resolve().parent
    share_a_folder = path.drive == folder.drive and len(Path(os.path.commonpath([path, folder])).parts) > 1
    if share_a_folder:
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()
