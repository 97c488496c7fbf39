"""Drafts a protocol that suits the data and this machine, and says why."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.data import crossvalidation, depth, similar
from oodbench.data.labels import Labels
from oodbench.data.parts import Parts, thumbnails_of
from oodbench.errors import InputError
from oodbench.init import accounts, layout, sizing, text
from oodbench.init.workload import Facts as Facts
from oodbench.init.workload import Workload
from oodbench.protocol.schema import Data, Input, LabelTable
from oodbench.registry import Registry
from oodbench.stats.thresholds import least_samples, supported_rate
from oodbench.store.files import write_text
from oodbench.store.outputs import refuse_input

FOLDS = 5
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
    refuse_input("--out", out, [layout.find_table(path), *labels.files, *(labels.masks or ())])
    yield from accounts.lines(labels, keys)
    images, reading = sizing.measure(labels), dict(reading or {})
    yield from _scale(labels, reading)
    thumbnails = thumbnails_of(Input(**reading))
    yield from _leaks(Parts(labels, _checked(keys), thumbnails, keep_folds=True), keys)
    groups = Parts(labels, _checked(keys), thumbnails, keep_folds=True).whole.groups
    good_parts, bad_parts = (len(np.unique(groups[labels.is_bad == is_bad])) for is_bad in (False, True))
    if bad_parts < 2:
        keys["made_up_defects"] = True
    data = _division(labels, keys, good_parts, bad_parts)
    divisions = crossvalidation.divide(Parts(labels, _checked(keys), thumbnails, keep_folds=True), data)
    yield from _few_parts(data, _good_to_train_on(labels), bad_parts)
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


def _leaks(parts: Parts, keys: dict[str, Any]) -> Iterator[str]:
    """Warns of near-duplicates in different groups, and adds the key that keeps them together."""
    with progress.shown():
        pairs = similar.near_duplicates(parts.whole)
    leaks, ids = pairs[parts.whole.groups[pairs[:, 0]] != parts.whole.groups[pairs[:, 1]]], parts.labels.ids
    if len(leaks):
        remedy = "The official split is left as it is."
        if "split" not in keys:
            keys["join_similar"] = True
            remedy = "The protocol keeps each set of them in one fold."
        some = "1 image is a near-duplicate" if len(leaks) == 1 else f"{len(leaks):,} images are near-duplicates"
        yield (
            f"Warning: {some} of one in another group, such as "
            f"{ids[leaks[0, 0]]} and {ids[leaks[0, 1]]}. A split between them would leak. {remedy} Not "
            "all views of a part can be found this way: name the parts with a table's group column or with "
            "--group-pattern."
        )
    notes = (note.removeprefix("data.table: ") for note in parts.notes())
    yield from (f"Note: {note}" for note in notes if not note.startswith(("skipped", "left out")))  # counted above


def _good_to_train_on(labels: Labels) -> int:
    """Returns the number of good rows that a bundle could be fitted on, in the category that has fewest."""
    usable = ~labels.is_bad
    if "split" in labels.columns:
        usable &= labels.columns["split"] == "train"
    return int(np.bincount(labels.indices("category"), usable).min())


def _division(labels: Labels, keys: Mapping[str, Any], good_parts: int, bad_parts: int) -> Data:
    folds = max(2, min(FOLDS, good_parts // 2, bad_parts // 2 if bad_parts >= 2 else FOLDS))
    count, needed = _good_to_train_on(labels), least_samples(FALSE_ALARM)
    if count < 2 * needed:
        return Data(table=_checked(keys), folds=folds, holdout=0, leave_one_out=True, keep_folds=True)
    training_side = count if "split" in keys else count * (1 - 1 / folds)
    holdout = float(np.clip(round(1.2 * needed / training_side + 0.005, 2), 0.15, 0.3))  # a fifth more than needed
    return Data(table=_checked(keys), folds=folds, holdout=holdout, keep_folds=True)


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
        line = f"{good} good images are too few for a holdout, so leave-one-out scores set the threshold."
        if rate > FALSE_ALARM:
            line += f" They support {rate:.0%} false alarms at best; 5% needs {least_samples(FALSE_ALARM)}."
        yield f"Warning: {line}"
