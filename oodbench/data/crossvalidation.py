"""Stratified folds in which no group is on two sides."""

import dataclasses

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from oodbench.data.decoding import NO_CLASS
from oodbench.data.samples import Samples
from oodbench.data.splits import Fold, TestSet, hold_out
from oodbench.errors import InputError
from oodbench.protocol.schema import Data
from oodbench.stats.estimates import ID_SET


def make_folds(parts: TestSet, data: Data) -> list[Fold]:
    """Good rows are the training samples and bad rows the outliers. One holdout of whole groups serves both."""
    groups = parts.samples.groups
    counts = {"bad": len(np.unique(groups[parts.is_ood])), "good": len(np.unique(groups[~parts.is_ood]))}
    for kind, count in counts.items():
        if count < data.folds:
            raise InputError(
                f"{count} parts or images have a {kind} row, which is too few for {data.folds} folds: each fold needs "
                "one to test on. Lower data.folds, or add data."
            )
    folds = []
    splitter = StratifiedGroupKFold(data.folds, shuffle=True, random_state=data.seed)
    for number, (rest, tested) in enumerate(splitter.split(groups, parts.is_ood, groups)):
        kept, held = hold_out(parts.samples[rest], data.holdout, data.seed)
        if len(np.unique(parts.is_ood[tested])) < 2 or len(_role(kept, 0)) < 2:
            raise InputError(
                f"{counts['good']} good and {counts['bad']} bad parts or images are too few for {data.folds} folds: "
                f"fold {number} lacks one kind to test on, or two good rows to train on. Lower data.folds, or add data."
            )
        test = TestSet(*(None if column is None else column[tested] for column in vars(parts).values()))  # type: ignore[arg-type]
        folds.append(Fold(str(number), _role(kept, 0), _role(held, 0), _role(kept, 1), _role(held, 1), {ID_SET: test}))
    return folds


def _role(samples: Samples, label: int) -> Samples:
    chosen = samples[samples.labels == label]
    return dataclasses.replace(chosen, labels=np.zeros(len(chosen), np.int64), classes=(NO_CLASS,))
