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


@dataclass(frozen=True)
class Division:
    """The row numbers on each side of one fold."""

    name: str
    kept: np.ndarray
    held: np.ndarray
    tested: np.ndarray


def divide(parts: Parts, data: Data) -> list[Division]:
    """Stratified folds; or the table's own split, once for each category. One holdout serves good and bad rows."""
    samples, is_bad = parts.whole, parts.labels.is_bad
    kinds = ("good",) if parts.spec.made_up_defects else ("bad", "good")
    counts = {kind: len(np.unique(samples.groups[is_bad == (kind == "bad")])) for kind in kinds}
    divisions = []
    for name, rest, tested in _own_split(parts) if parts.spec.split else _stratified(parts, data, counts):
        held = is_held_out(samples[rest], data.holdout, data.seed)
        if len(np.unique(is_bad[tested])) < len(kinds) or np.sum(~is_bad[rest[~held]]) < 2:
            found = " and ".join(f"{count} {kind}" for kind, count in reversed(counts.items()))
            raise InputError(
                f"{found} parts or images are too few{f' for {data.folds} folds' * (not parts.spec.split)}: "
                f"fold {name} lacks one kind to test on, or two good rows to train on. Lower data.folds, or add data."
            )
        divisions.append(Division(name, rest[~held], rest[held], tested))
    return divisions


def _stratified(parts: Parts, data: Data, counts: dict[str, int]) -> list[tuple[str, np.ndarray, np.ndarray]]:
    for kind, count in counts.items():
        if count < data.folds:
            raise InputError(
                f"{count} parts or images have a {kind} row, which is too few for {data.folds} folds: each fold needs "
                "one to test on. Lower data.folds, or add data."
            )
    groups = parts.whole.groups
    splitter = StratifiedGroupKFold(data.folds, shuffle=True, random_state=data.seed)
    sides = splitter.split(groups, parts.labels.is_bad, groups)
    return [(str(number), rest, tested) for number, (rest, tested) in enumerate(sides)]


def _own_split(parts: Parts) -> list[tuple[str, np.ndarray, np.ndarray]]:
    labels, groups = parts.labels, parts.whole.groups
    tested, category = labels.columns["split"] == "test", labels.indices("category")
    if len(both := np.flatnonzero(tested & np.isin(groups, groups[~tested]))):
        twin = labels.ids[~tested & (groups == groups[both[0]])][0]
        raise labels.table.error(int(both[0]), f"it is tested, and {twin} of the same part or image is trained on")
    return [
        (name, np.flatnonzero(~tested & (category == index)), np.flatnonzero(tested & (category == index)))
        for index, name in enumerate(labels.names("category") or ["0"])
    ]


def make_fold(parts: Parts, rows: TestSet, division: Division) -> Fold:
    """Good rows are the training samples and bad rows the outliers."""
    kept, held, test = rows.samples[division.kept], rows.samples[division.held], rows[division.tested]
    test = with_blemishes(test, parts.inputs) if parts.spec.made_up_defects else test
    return Fold(division.name, _role(kept, 0), _role(held, 0), _role(kept, 1), _role(held, 1), {ID_SET: test})


def _role(samples: Samples, label: int) -> Samples:
    chosen = samples[samples.labels == label]
    return dataclasses.replace(chosen, labels=np.zeros(len(chosen), np.int64), classes=(NO_CLASS,))
