"""The old way to call `labelled_data.read_labelled_data`, until `evaluate` and `update` have switched."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oodbench.data.labels.folders import find_table as find_table
from oodbench.data.labels.rows import Labels
from oodbench.data.labels.words import LABEL_COLUMNS as LABEL_COLUMNS
from oodbench.draft.labelled_data import read_labelled_data
from oodbench.draft.options import LabelOptions


def labels_of(
    path: Path,
    good: Sequence[str],
    bad: Sequence[str],
    columns: Mapping[str, str | None],
    pattern: str | None,
    unlabelled: Sequence[str],
    encoding: str | None,
    header: bool,
) -> tuple[Labels, dict[str, Any]]:
    file, label, group = (columns.get(key) for key in ("file", "label", "group"))
    return read_labelled_data(path, LabelOptions(good, bad, unlabelled, file, label, group, pattern, encoding, header))
