"""The classes that `$each` stands for in each fold: those that `for_each` lists, or those that it draws."""

import math
from collections.abc import Mapping

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.data import decoding
from oodbench.errors import InputError
from oodbench.protocol.schema import ClassDraw, Data


def class_splits(data: Data, records: Mapping[str, Records]) -> list[list[str]]:
    """Returns the classes of each fold. Without `for_each` there is one fold, which names none."""
    if not isinstance(data.for_each, ClassDraw):
        return data.for_each or [[]]
    key = "train" if data.train else "test"
    return _drawn(data.for_each, data.for_each.among or decoding.classes_in(records[key]), data.seed)


def fold_name(classes: list[str]) -> str:
    return "+".join(classes)


def _drawn(draw: ClassDraw, pool: list[str], seed: int) -> list[list[str]]:
    """Returns splits that all differ. Asking for more splits keeps the earlier ones."""
    if draw.classes >= len(pool):
        raise InputError(f"data.for_each: drawing {draw.classes} of {len(pool)} classes leaves none on the other side.")
    ways = math.comb(len(pool), draw.classes)
    if draw.splits > ways:
        raise InputError(
            f"data.for_each: there are only {ways} ways to draw {draw.classes} of {len(pool)} classes, "
            f"and `splits` is {draw.splits}."
        )
    random = np.random.RandomState(seed)  # unlike a Generator, it gives the same draws in every version of NumPy
    splits: list[list[str]] = []
    while len(splits) < draw.splits:
        positions = sorted(random.permutation(len(pool))[: draw.classes])
        split = [pool[position] for position in positions]
        if split not in splits:
            splits.append(split)
    return splits
