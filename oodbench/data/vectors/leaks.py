"""Refuses columns that may be labels or ids, which as features would give the answer away.

Labels and the OOD sets' files only ever lead to a refusal here: nothing is chosen on them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from oodbench.data.vectors import cells
from oodbench.data.vectors.choice import NARROWEST_EMBEDDING
from oodbench.data.vectors.column_file import ColumnFile, stem
from oodbench.errors import InputError

_FEWEST_ROWS = 20  # below which a feature may rise from each row to the next, or set a class apart, by chance
_ROWS_PER_CODE = 10  # at least, on average, in a column whose whole numbers may stand for classes
_MOST_BESIDE = 5  # columns beside an embedding. With more, the numbered ones are just a part of a table
_LABEL_OR_ID = re.compile(
    r"(.*[_.])?(labels?|class(es)?|targets?|category|outliers?|anomaly|anomalous|ood|fraud|split|fold|prediction"
    r"|ids?|index|idx|serial|timestamp|date)|(label|class|target|id|serial)[_.].*|y|y_(true|train|test|pred)|time|day|row"
)

Doubt = tuple[str, str]  # a column, and why it may be no feature


def refuse_labels_and_ids(
    file: ColumnFile, columns: Sequence[str], label: str | None, outliers: Iterable[ColumnFile]
) -> None:
    """Refuses those of the training file's `columns` that are in doubt.

    `label` is the file's column of classes, if it has one, and `outliers` are the files of the OOD sets.
    """
    first = {name: file.first_numbers(name)[:, 0] for name in columns if file.shape(name) == ()}
    codes = {name: np.unique(values) for name, values in first.items() if _may_be_codes(values)}
    doubts = [*_by_name_or_order(file, first), *_beside_an_embedding(list(first))]
    if codes:
        doubts += _setting_a_file_apart(codes, outliers)
    if codes and label:
        doubts += _setting_a_class_apart(file, codes, label)
    reasons: dict[str, str] = {}
    for name, reason in doubts:
        reasons.setdefault(name, reason)
    if reasons:
        found = "; ".join(f"'{name}' {reason}" for name, reason in reasons.items())
        names = ", ".join(reasons)
        raise InputError(
            f"{file.path} has columns that may be no features: {found}. Under input.params, leave them out with "
            f"`ignore: [{names}]`, name one as the `label` or the `id`, or use them with `keep: [{names}]`."
        )


def _are_whole(values: np.ndarray) -> bool:
    return bool(len(values)) and not (values % 1).any()


def _may_be_codes(values: np.ndarray) -> bool:
    """Returns whether these are a few whole numbers, each in many rows."""
    return len(values) > 1 and _are_whole(values) and len(np.unique(values)) <= max(len(values) // _ROWS_PER_CODE, 1)


def _by_name_or_order(file: ColumnFile, first: Mapping[str, np.ndarray]) -> Iterator[Doubt]:
    for name, values in first.items():
        is_coordinate = name == "y" and "x" in file.names
        if _LABEL_OR_ID.fullmatch(name) and not is_coordinate:
            yield name, "is named like a label or an id"
        if len(values) < _FEWEST_ROWS:
            continue
        if (np.diff(values) > 0).all():
            yield name, "rises from each row to the next"
        are_distinct = len(np.unique(values)) == len(values)
        if _are_whole(values) and are_distinct and np.ptp(values) < 5 * file.count(name):
            yield name, "numbers the rows"


def _beside_an_embedding(names: Sequence[str]) -> Iterator[Doubt]:
    """One more column beside `f0` to `f767` would also turn the embedding into a table, which is standardised."""
    for numbered, count in Counter(map(stem, names)).most_common(1):
        others = [name for name in names if stem(name) != numbered]
        if count >= NARROWEST_EMBEDDING and len(others) <= _MOST_BESIDE:
            yield from ((name, f"stands beside {count:,} numbered columns") for name in others)


def _setting_a_file_apart(codes: Mapping[str, np.ndarray], outliers: Iterable[ColumnFile]) -> Iterator[Doubt]:
    for other in outliers:
        for name, known in codes.items():
            if name in other.names and other.shape(name) == ():
                values = other.first_numbers(name)
                if _are_whole(values) and not np.isin(values, known).any():
                    yield name, f"has whole numbers here, and only others in {other.path.name}"


def _setting_a_class_apart(file: ColumnFile, names: Iterable[str], label: str) -> Iterator[Doubt]:
    """Finds a second label, such as a fault's code beside its state. It reads all rows, which may be sorted."""
    labels, classes = pd.factorize(pd.Series(file.text(label)))
    sizes = np.bincount(labels)
    is_large = np.minimum(sizes, len(labels) - sizes) >= _FEWEST_ROWS
    for name in names:
        if is_large.any() and file.count(name) == len(labels):
            values = cells.as_numbers(file.read_as_numbers(name, slice(0, len(labels))), 1)[:, 0]
            pairs = pd.DataFrame({"label": labels, "value": values.astype(np.float64)}).drop_duplicates()
            sharing = pairs["label"][pairs["value"].duplicated(keep=False)]
            for apart in np.setdiff1d(np.flatnonzero(is_large), sharing):
                yield name, f"has numbers in the class '{classes[apart]}' that no other class has"
