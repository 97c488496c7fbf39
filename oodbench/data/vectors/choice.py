"""Chooses the columns that are features and logits, and their scale, from the first rows of the training file."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from oodbench.data.vectors import cells
from oodbench.data.vectors.column_file import ColumnFile, stem
from oodbench.errors import InputError

FEATURES = "features"
LOGITS = "logits"
UNLIKE_SCALES = 100  # the ratio of two columns' spreads from which an array is taken for a table
NARROWEST_EMBEDDING = 64  # numbered columns, from which they may be one vector
_FAR_FROM_ZERO = 100  # standard deviations, from which float32 would round a column's variation noticeably

_INDEX = re.compile(r"|unnamed:_0(\.\d+)?|_index_level_\d+_")  # as pandas saves its own
_ONE_LOGIT = re.compile(r"logits?_?(\d+)")


def choose_logits(file: ColumnFile, taken: Collection[str]) -> list[str]:
    """Returns the column `logits`, or else the columns `logit_0`, `logit_1` and so on, without those in `taken`."""
    free = [name for name in file.names if name not in taken]
    if LOGITS in free:
        return [LOGITS]
    numbers = {name: int(match[1]) for name in free if (match := _ONE_LOGIT.fullmatch(name))}
    return sorted(numbers, key=numbers.__getitem__)


def choose_features(file: ColumnFile, taken: Collection[str]) -> list[str]:
    """Returns the column `features`, or else the only column of vectors, or else all the columns of numbers."""
    free = [name for name in file.names if name not in taken and not _INDEX.fullmatch(name)]
    if FEATURES in free:
        return [FEATURES]
    vectors = [name for name in free if file.shape(name)]
    if len(vectors) > 1:
        raise InputError(
            f"{file.path} has vectors in {' and '.join(vectors)}. Name those to use under input.params, such as "
            f"`features: {vectors[0]}`."
        )
    return vectors or [name for name in free if file.shape(name) == ()]


def width_of(file: ColumnFile, name: str) -> int:
    """Returns how many numbers a column has in each row. Refuses one that has none."""
    shape = file.shape(name)
    if shape is not None:
        return shape[0] if shape else 1
    first_row = file.read(name, slice(0, 1))
    if first_row.ndim > 2:
        raise InputError(f"{file.path}: '{name}' has shape {first_row.shape[1:]} in each row. Pool it to one vector.")
    fault = cells.fault_of(first_row[0], 1) if len(first_row) else "is empty"
    raise InputError(f"{file.path}: in {file.row_name(0)}, '{name}' {fault or 'is a number, but most rows are not'}.")


def refuse_probabilities(file: ColumnFile, logits: Sequence[str]) -> None:
    """Refuses the output of a softmax or log-softmax, on which energy and its like would be meaningless."""
    if not logits:
        return
    values = file.first_numbers(*logits)
    if not len(values) or values.shape[1] < 2:
        return
    are_shares = values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.01)
    are_log_shares = values.max() <= 0 and np.allclose(np.exp(values).sum(1), 1, atol=0.01)
    if are_shares or are_log_shares:
        raise InputError(
            f"{file.path}: '{logits[0]}' holds {'' if are_shares else 'log-'}probabilities, not logits. Store the "
            "values before the softmax, or do without them: `logits: []` under input.params."
        )


def is_a_table(file: ColumnFile, features: Sequence[str]) -> bool:
    """Returns whether features are measurements, and no embedding.

    Columns with names of their own are. An array is, and so are many numbered columns, if their scales are unlike.
    """
    is_one_array = len(features) == 1 and file.shape(features[0])
    are_numbered = len(features) >= NARROWEST_EMBEDDING and len(set(map(stem, features))) == 1
    if not (is_one_array or are_numbered):
        return True
    values = file.first_numbers(*features)
    if not len(values):
        return False
    is_dense = (values != 0).mean(0) > 0.9  # an embedding may have features that are nearly always 0
    low, high = np.quantile(values, [0.25, 0.75], axis=0)
    spreads = (high - low)[is_dense & (high > low)]
    return bool(len(spreads) and spreads.max() > UNLIKE_SCALES * spreads.min())


def origins(file: ColumnFile, widths: Mapping[str, int]) -> dict[int, float]:
    """Returns a round value near each feature that lies far from 0, as 101325.03 does, by its position in the vector.

    Subtracting it keeps the feature's last digits in float32, and changes nothing once the feature is standardised.
    """
    found = {}
    start = 0
    for name, width in widths.items():
        for position, values in enumerate(file.first_numbers(name).T, start):
            if len(values) and abs(values.mean()) > _FAR_FROM_ZERO * values.std() > 0:
                found[position] = float(f"{values.mean():.6g}")
        start += width
    return found
