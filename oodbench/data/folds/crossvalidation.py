"""Cuts a table of parts into folds and holdouts. No group is on two sides."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from oodbench.data.decoding import NO_CLASS
from oodbench.data.folds.splits import Fold, TestSet, is_held_out
from oodbench.data.parts.samples import Parts, with_blemishes
from oodbench.data.samples import Samples
from oodbench.errors import InputError
from oodbench.protocol.schema import Data
from oodbench.set_names import ID_SET

KINDS = ("bad", "good")


@dataclass(frozen=True)
class FoldIndices:
    """The row numbers on each side of one fold."""

    name: str
    kept: np.ndarray
    held: np.ndarray
    tested: np.ndarray


def divide(parts: Parts, data: Data) -> list[FoldIndices]:
    """Returns stratified folds; or the table's own split, once for each category."""
    kinds = ("good",) if parts.spec.made_up_defects else KINDS
    own = _own_split(parts) if parts.spec.split else []
    return _divide(TestSet(parts.whole, parts.labels.is_bad), data, kinds, own)


def _divide(rows: TestSet, data: Data, kinds: tuple[str, ...], own: list[FoldIndices]) -> list[FoldIndices]:
    samples, is_bad = rows.samples, rows.is_ood
    counts = {kind: len(np.unique(samples.groups[is_bad == (kind == "bad")])) for kind in kinds}
    divisions = [_with_holdout(one, samples, data.holdout, data.seed) for one in own or _stratified(rows, data, counts)]
    for division in divisions:
        if len(np.unique(is_bad[division.tested])) < len(kinds) or np.sum(~is_bad[division.kept]) < 2:
            found = " and ".join(f"{count} {kind}" for kind, count in reversed(counts.items()))
            too_few = "too few" if own else f"too few for {data.folds} folds"
            raise InputError(
                f"{found} parts or images are {too_few}: fold {division.name} lacks one kind to test on, or two good "
                "rows to train on. Lower data.folds, or add data."
            )
    return divisions


def _stratified(rows: TestSet, data: Data, counts: dict[str, int]) -> list[FoldIndices]:
    for kind, count in counts.items():
        if count < data.folds:
            raise InputError(
                f"{count} parts or images have a {kind} row, which is too few for {data.folds} folds: each fold needs "
                "one to test on. Lower data.folds, or add data."
            )
    groups = rows.samples.groups
    splitter = StratifiedGroupKFold(data.folds, shuffle=True, random_state=data.seed)
    sides = splitter.split(groups, rows.is_ood, groups)
    return [FoldIndices(str(number), rest, rest[:0], tested) for number, (rest, tested) in enumerate(sides)]


def _own_split(parts: Parts) -> list[FoldIndices]:
    labels, groups = parts.labels, parts.whole.groups
    tested, category = labels.columns["split"] == "test", labels.indices("category")
    is_used = ~parts.across_split
    if not (is_used.all() or parts.spec.separate_split):
        row = int(np.argmax(tested & np.isin(groups, groups[~tested])))
        twin = labels.ids[~tested & (groups == groups[row])][0]
        remedy = "Add `separate_split: true` to keep each such part on one side"
        raise labels.table.error(row, f"it is tested, and {twin} of the same part or image is trained on. {remedy}")
    divisions = []
    for index, name in enumerate(labels.names("category") or ["0"]):
        own = is_used & (category == index)
        rest = np.flatnonzero(own & ~tested)
        divisions.append(FoldIndices(name, rest, rest[:0], np.flatnonzero(own & tested)))
    return divisions


def _with_holdout(division: FoldIndices, samples: Samples, share: float, seed: int) -> FoldIndices:
    rest = division.kept
    held = is_held_out(samples[rest], share, seed)
    return dataclasses.replace(division, kept=rest[~held], held=rest[held])


def make_fold(parts: Parts, rows: TestSet, division: FoldIndices) -> Fold:
    test = rows[division.tested]
    if parts.spec.made_up_defects and len(division.tested):
        test = with_blemishes(test, parts.inputs, parts.keep_folds)
    return _fold(rows, division, test)


def real_fold(rows: TestSet, division: FoldIndices) -> Fold:
    """Returns the fold without made-up defects, which cannot set a threshold."""
    return _fold(rows, division, rows[division.tested])


def _fold(rows: TestSet, division: FoldIndices, test: TestSet) -> Fold:
    """Good rows are the training samples and bad rows the outliers."""
    kept, held = rows.samples[division.kept], rows.samples[division.held]
    return Fold(division.name, _role(kept, 0), _role(held, 0), _role(kept, 1), _role(held, 1), {ID_SET: test})


def _role(samples: Samples, label: int) -> Samples:
    chosen = samples[samples.labels == label]
    return dataclasses.replace(chosen, labels=np.zeros(len(chosen), np.int64), classes=(NO_CLASS,))
