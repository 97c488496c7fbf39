"""Drafts a protocol that suits the data and this machine, and says why."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.data.folds import crossvalidation
from oodbench.data.images import depth
from oodbench.data.labels.rows import Labels
from oodbench.data.parts import leaks
from oodbench.data.parts.samples import Parts, thumbnails_of
from oodbench.draft import folding, inventory, layout, sizing, text
from oodbench.draft.workload import Facts as Facts
from oodbench.draft.workload import Workload
from oodbench.errors import InputError
from oodbench.files.atomic import write_text
from oodbench.files.outputs import check_output
from oodbench.protocol.schema import Data, Input, LabelTable
from oodbench.registry import Registry
from oodbench.stats.thresholds.conformal import least_samples, supported_rate

MINUTES = 10
FALSE_ALARM = 0.05
FEW_BAD_PARTS = 30


def init(
    path: Path,
    out: Path,
    good: Sequence[str],
    bad: Sequence[str],
    columns: Mapping[str, str | None],
    pattern: str | None,
    minutes: float = MINUTES,
    unlabelled: Sequence[str] = (),
    encoding: str | None = None,
    header: bool = True,
    reading: Mapping[str, Any] | None = None,
) -> Iterator[str]:
    """Yields what it finds, line by line, and writes `out` at the end. `reading` may give `bands` and `page`."""
    if not minutes > 0:
        raise InputError(f"--minutes must be above 0, not {minutes:g}.")
    labels, keys = layout.labels_of(path, good, bad, columns, pattern, unlabelled, encoding, header)
    check_output(out, inputs=[layout.find_table(path), *labels.files, *(labels.masks or ())])
    yield from inventory.lines(labels, keys)
    images, reading = sizing.measure(labels), dict(reading or {})
    yield from _scale(labels, reading)
    thumbnails = thumbnails_of(Input(**reading))
    with progress.shown():
        parts = Parts(labels, _checked(keys), thumbnails, keep_folds=True)
        leaks.refuse_contrary_labels(parts)
    yield from _near_duplicates(parts, keys)
    parts = Parts(labels, _checked(keys), thumbnails, keep_folds=True)
    if parts.across_split.any():
        keys["separate_split"] = True
    yield from _notes(parts)
    bad_parts = len(np.unique(parts.whole.groups[labels.is_bad]))
    if bad_parts < 2:
        keys["made_up_defects"] = True
    parts.spec = _checked(keys)
    data = folding.choose(parts, FALSE_ALARM)
    divisions = crossvalidation.divide(parts, data)
    yield from _few_parts(data, folding.good_parts(parts, [one.kept for one in divisions]), bad_parts)
    on_gpu = torch.cuda.is_available()
    workload = Workload(data, divisions, labels.is_bad, bad_parts, on_gpu, images, Registry())
    if "box" in keys:
        side = min(224 if on_gpu else 64, max(32, images.height, images.width) // 32 * 32)
        inputs = Input(size=side, resize="stretch")
        yield f"Each box is scored at {side}×{side}."
    else:
        inputs, reason = sizing.choose(images, workload.minutes, minutes)
        yield from sizing.advice(images, inputs, reason)
    inputs = inputs.model_copy(update=reading)
    yield f"The run should take about {math.ceil(workload.minutes(inputs))} min here. input.size changes that most."
    write_text(out, "\n".join(text.lines(keys, data, inputs, workload.starters(inputs), out)) + "\n")


def _scale(labels: Labels, reading: dict[str, Any]) -> Iterator[str]:
    """Adds `bits` or `range` to `reading`, if the images do not fill their files' own scale."""
    spec, files = layout.valid(Input, reading), list(dict.fromkeys(labels.files))
    try:
        span = depth.span_of(files, spec, most=None)
    except InputError as error:
        raise InputError(re.sub(r"input\.(bands|page)", r"--\1", str(error))) from error
    if span and (setting := span.setting()):
        reading |= setting
        ((key, value),) = setting.items()
        yield f"The images have {span.describe()}, so input.{key} is {list(value) if key == 'range' else value}."


def _checked(keys: Mapping[str, Any]) -> LabelTable:
    return layout.valid(LabelTable, keys)


def _near_duplicates(parts: Parts, keys: dict[str, Any]) -> Iterator[str]:
    """Adds the key that keeps near-duplicates together, if the parts' names do not."""
    names = parts.labels.columns.get("group", parts.labels.files)
    pairs = [pair for pair in parts.alike if names[pair[0]] != names[pair[1]]]
    if pairs:
        keys["join_similar"] = True
        some = "1 image is a near-duplicate" if len(pairs) == 1 else f"{len(pairs):,} images are near-duplicates"
        one, other = parts.labels.ids[pairs[0]]
        yield (
            f"{some} of one in another group, such as {one} and {other}. The protocol keeps each set of them in one "
            "fold. Shifted or turned views cannot be found this way: name those with a table's group column or with "
            "--group-pattern."
        )


def _notes(parts: Parts) -> Iterator[str]:
    notes = (note.removeprefix("data.table: ") for note in parts.notes())
    counted_above = re.compile(r"skipped|left out \S+ images")
    yield from (f"Note: {note}" for note in notes if not counted_above.match(note))


def _few_parts(data: Data, good: int, bad_parts: int) -> Iterator[str]:
    if bad_parts < 2:
        yield "With fewer than 2 bad parts, detectors are compared on made-up defects. The miss rate stays unknown."
    elif bad_parts < FEW_BAD_PARTS:
        yield (
            f"Warning: {bad_parts} bad parts can tell little. A detector that catches them all may still miss up to "
            f"{1 - 0.05 ** (1 / bad_parts):.0%} of such defects, and each part moves AUROC by up to "
            f"{100 / bad_parts:.0f} points, so only large differences between detectors will show."
        )
    if data.leave_one_out:
        rate = supported_rate(good, FALSE_ALARM)
        line = f"{good} good parts to fit on are too few for a holdout, so leave-one-out scores set the threshold."
        if rate > FALSE_ALARM:
            line += f" They support {rate:.0%} false alarms at best; 5% needs {least_samples(FALSE_ALARM)}."
        yield f"Warning: {line}"
