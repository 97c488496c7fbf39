"""Divides a table of parts into folds: by cross-validation, or by the table's own split. No part is on two sides."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from oodbench.data.decoding import NO_CLASS
from oodbench.data.folds.fold import (
    Fold,
    TestSet,
    count_parts,
    groups_in_turn,
    has_variants_or_order,
    in_blocks,
    is_held_out,
)
from oodbench.data.parts.made_up_defects import with_blemishes
from oodbench.data.parts.table_samples import Parts
from oodbench.data.samples import KnownDefects, Samples
from oodbench.errors import InputError
from oodbench.protocol.schema import Data
from oodbench.set_names import ID_SET


@dataclass(frozen=True)
class FoldIndices:
    """The positions of a table's rows on each side of one fold. Each side may have good and bad rows."""

    name: str
    kept: np.ndarray  # for training
    held: np.ndarray  # the holdout
    tested: np.ndarray

    @classmethod
    def cut(
        cls, name: str, parts: Parts, untested: np.ndarray, tested: np.ndarray, share: float, seed: int
    ) -> "FoldIndices":
        """Holds out this share of the untested parts, good and bad together, since one part may have rows of both."""
        is_held = is_held_out(parts.before_review[untested], share, seed)
        is_held |= _replacements(parts, untested, is_held, seed)
        return cls(name, kept=untested[~is_held], held=untested[is_held], tested=tested).where(parts.labels.is_used)

    def where(self, is_used: np.ndarray) -> "FoldIndices":
        """Returns the same sides with only these of the table's rows."""
        kept, held, tested = (rows[is_used[rows]] for rows in (self.kept, self.held, self.tested))
        return FoldIndices(self.name, kept, held, tested)


def _replacements(parts: Parts, rows: np.ndarray, is_held: np.ndarray, seed: int) -> np.ndarray:
    """Returns which of these rows replace the good parts that a review takes from the holdout."""
    labels = parts.labels
    samples = parts.whole[rows]
    was_good = ~labels.was_bad[rows]
    is_good = ~labels.is_bad[rows] & labels.is_used[rows]
    lost = count_parts(samples[is_held & was_good]) - count_parts(samples[is_held & is_good])
    unlabelled = dataclasses.replace(samples, labels=np.zeros_like(samples.labels))
    in_turn = groups_in_turn(unlabelled[~is_held], seed)
    good_ones = in_turn[np.isin(in_turn, samples.groups[is_good])]
    return np.isin(samples.groups, good_ones[: max(lost, 0)])


def divide(parts: Parts, data: Data) -> list[FoldIndices]:
    """Returns stratified folds; or the table's own split, once for each category."""
    divisions = _own_split(parts, data) if parts.spec.split else _stratified(parts, data)
    for division in divisions:
        _refuse_too_few(parts, data, division)
    return divisions


def _stratified(parts: Parts, data: Data) -> list[FoldIndices]:
    for kind, count in _counts_to_test(parts).items():
        if count < data.folds:
            raise InputError(
                f"{count} parts or images have a {kind} row, which is too few for {data.folds} folds: each fold needs "
                "one to test on. Lower data.folds, or add data."
            )
    return [
        FoldIndices.cut(str(number), parts, untested, tested, data.holdout, data.seed)
        for number, (untested, tested) in enumerate(_untested_and_tested(parts.before_review, data))
    ]


def _untested_and_tested(samples: Samples, data: Data) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Returns the rows on the two sides of each fold."""
    if has_variants_or_order(samples):
        blocks = in_blocks(samples, data.folds, data.seed)
        return [(np.flatnonzero(blocks != fold), np.flatnonzero(blocks == fold)) for fold in range(data.folds)]
    splitter = StratifiedGroupKFold(data.folds, shuffle=True, random_state=data.seed)
    return splitter.split(samples.groups, samples.labels, samples.groups)


def _own_split(parts: Parts, data: Data) -> list[FoldIndices]:
    is_tested = parts.labels.columns["split"] == "test"
    if parts.across_split.any() and not parts.spec.separate_split:
        raise _part_on_both_sides(parts, is_tested)
    categories = parts.labels.indices("category")
    divisions = []
    for category, name in enumerate(parts.labels.names("category") or ["0"]):
        is_used = (categories == category) & ~parts.across_split
        untested = np.flatnonzero(is_used & ~is_tested)
        tested = np.flatnonzero(is_used & is_tested)
        divisions.append(FoldIndices.cut(name, parts, untested, tested, data.holdout, data.seed))
    return divisions


def _part_on_both_sides(parts: Parts, is_tested: np.ndarray) -> InputError:
    groups = parts.whole.groups
    row = int(np.argmax(is_tested & np.isin(groups, groups[~is_tested])))
    twin = parts.labels.ids[~is_tested & (groups == groups[row])][0]
    remedy = "Add `separate_split: true` to keep each such part on one side"
    return parts.labels.table.error(row, f"it is tested, and {twin} of the same part or image is trained on. {remedy}")


def _counts_to_test(parts: Parts) -> dict[str, int]:
    """Returns the number of parts of each kind that every fold must test. Made-up defects need no bad ones."""
    is_bad = parts.labels.is_bad
    is_used = parts.labels.is_used
    good = count_parts(parts.whole[~is_bad & is_used])
    if parts.spec.made_up_defects:
        return {"good": good}
    return {"bad": count_parts(parts.whole[is_bad & is_used]), "good": good}


def _refuse_too_few(parts: Parts, data: Data, division: FoldIndices) -> None:
    is_bad = parts.labels.is_bad
    counts = _counts_to_test(parts)
    kinds_tested = len(np.unique(is_bad[division.tested]))
    good_rows_kept = np.sum(~is_bad[division.kept])
    if kinds_tested < len(counts) or good_rows_kept < 2:
        found = " and ".join(f"{count} {kind}" for kind, count in reversed(counts.items()))
        too_few = "too few" if parts.spec.split else f"too few for {data.folds} folds"
        raise InputError(
            f"{found} parts or images are {too_few}: fold {division.name} lacks one kind to test on, or two good "
            "rows to train on. Lower data.folds, or add data."
        )


def fold_of_rows(rows: TestSet, division: FoldIndices) -> Fold:
    """Makes the fold of a division of all these rows. Good rows are trained on, and bad rows are the outliers."""
    train, outliers = _good_and_bad(rows[division.kept])
    holdout, holdout_outliers = _good_and_bad(rows[division.held])
    tests = {ID_SET: rows[division.tested]}
    return Fold.of(
        division.name, train, holdout=holdout, outliers=outliers, holdout_outliers=holdout_outliers, tests=tests
    )


def _good_and_bad(rows: TestSet) -> tuple[Samples, Samples]:
    """Returns each kind as samples of a single class, so that no detector can read the label."""
    samples = dataclasses.replace(rows.samples, labels=np.zeros(len(rows.samples), np.int64), classes=(NO_CLASS,))
    kinds = np.full(len(samples), "") if rows.defects is None else rows.defects
    with_defects = dataclasses.replace(samples, defects=KnownDefects(kinds, rows.masks))
    return samples[~rows.is_ood], with_defects[rows.is_ood]


def fold_to_evaluate(parts: Parts, rows: TestSet, division: FoldIndices) -> Fold:
    """Returns `fold_of_rows`, tested on made-up defects if the protocol asks for those."""
    fold = fold_of_rows(rows, division)
    if not parts.spec.made_up_defects or not len(division.tested):
        return fold
    test = with_blemishes(fold.tests[ID_SET], parts.inputs, parts.keep_folds)
    return dataclasses.replace(fold, tests={ID_SET: test})
