"""Folds of a table of parts, in which no group is on two sides."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from oodbench.data.decoding import NO_CLASS
from oodbench.data.parts import Parts, with_blemishes
from oodbench.data.samples import Samples
from oodbench.data.splits import Fold, TestSet, is_held_out
from oodbench.errors import InputError
from oodbench.protocol.schema import Data
from oodbench.stats.estimates import ID_SET

KINDS = ("bad", "good")
Sides = list[tuple[str, np.ndarray, np.ndarray]]  # each fold's name, its untested rows and its tested ones


@dataclass(frozen=True)
class Division:
    """The row numbers on each side of one fold."""

    name: str
    kept: np.ndarray
    held: np.ndarray
    tested: np.ndarray


def divide(parts: Parts, data: Data) -> list[Division]:
    """Stratified folds; or the table's own split, once for each category. One holdout serves good and bad rows."""
    kinds = ("good",) if parts.spec.made_up_defects else KINDS
    return _divide(
        TestSet(parts.whole, parts.labels.is_bad), data, kinds, _own_split(parts) if parts.spec.split else []
    )


def _divide(rows: TestSet, data: Data, kinds: tuple[str, ...], own: Sides) -> list[Division]:
    samples, is_bad = rows.samples, rows.is_ood
    counts = {kind: len(np.unique(samples.groups[is_bad == (kind == "bad")])) for kind in kinds}
    divisions = []
    for name, rest, tested in own or _stratified(rows, data, counts):
        held = is_held_out(samples[rest], data.holdout, data.seed)
        if len(np.unique(is_bad[tested])) < len(kinds) or np.sum(~is_bad[rest[~held]]) < 2:
            found = " and ".join(f"{count} {kind}" for kind, count in reversed(counts.items()))
            raise InputError(
                f"{found} parts or images are too few{f' for {data.folds} folds' * (not own)}: "
                f"fold {name} lacks one kind to test on, or two good rows to train on. Lower data.folds, or add data."
            )
        divisions.append(Division(name, rest[~held], rest[held], tested))
    return divisions


def _stratified(rows: TestSet, data: Data, counts: dict[str, int]) -> Sides:
    for kind, count in counts.items():
        if count < data.folds:
            raise InputError(
                f"{count} parts or images have a {kind} row, which is too few for {data.folds} folds: each fold needs "
                "one to test on. Lower data.folds, or add data."
            )
    groups = rows.samples.groups
    splitter = StratifiedGroupKFold(data.folds, shuffle=True, random_state=data.seed)
    sides = splitter.split(groups, rows.is_ood, groups)
    return [(str(number), rest, tested) for number, (rest, tested) in enumerate(sides)]


def _own_split(parts: Parts) -> Sides:
    labels, groups = parts.labels, parts.whole.groups
    tested, category = labels.columns["split"] == "test", labels.indices("category")
    if len(both := np.flatnonzero(tested & np.isin(groups, groups[~tested]))):
        twin = labels.ids[~tested & (groups == groups[both[0]])][0]
        raise labels.table.error(int(both[0]), f"it is tested, and {twin} of the same part or image is trained on")
    return [
        (name, np.flatnonzero(~tested & (category == index)), np.flatnonzero(tested & (category == index)))
        for index, name in enumerate(labels.names("category") or ["0"])
    ]


def make_folds(parts: TestSet, data: Data) -> list[Fold]:
    """Stratified folds of rows that are already cut."""
    return [_fold(parts, division, parts[division.tested]) for division in _divide(parts, data, KINDS, [])]


def make_fold(parts: Parts, rows: TestSet, division: Division) -> Fold:
    test = rows[division.tested]
    return _fold(rows, division, with_blemishes(test, parts.inputs) if parts.spec.made_up_defects else test)


def _fold(rows: TestSet, division: Division, test: TestSet) -> Fold:
    """Good rows are the training samples and bad rows the outliers."""
    kept, held = rows.samples[division.kept], rows.samples[division.held]
    return Fold(division.name, _role(kept, 0), _role(held, 0), _role(kept, 1), _role(held, 1), {ID_SET: test})


def _role(samples: Samples, label: int) -> Samples:
    chosen = samples[samples.labels == label]
    return dataclasses.replace(chosen, labels=np.zeros(len(chosen), np.int64), classes=(NO_CLASS,))
