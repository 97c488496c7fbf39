"""Tells which model each row of a run reads, where the run compares detectors on several."""

import re
from collections import defaultdict

from oodbench.protocol.schema import BACKBONE
from oodbench.run_directory.records import RowRecord, RunRecord

NO_MODEL = ""


def group_by_model(record: RunRecord) -> dict[str, list[RowRecord]]:
    """Returns the finished rows on each model, or nothing unless there are several.

    A model is a classifier, or a backbone that an entry sweeps over. The other rows come last, under `NO_MODEL`.
    """
    classifiers = {backbone.name for backbone in record.backbones if backbone.accuracy is not None}
    swept = {model_of(row) for row in record.finished if BACKBONE in row.swept}
    groups = defaultdict(list)
    for row in record.finished:
        has_model = model_of(row) in swept or classifiers.issuperset(row.backbones)
        groups[model_of(row) if has_model else NO_MODEL].append(row)
    if len(groups.keys() - {NO_MODEL}) < 2:
        return {}
    return {model: groups[model] for model in sorted(groups, key=lambda model: model == NO_MODEL)}


def model_of(row: RowRecord) -> str:
    return " + ".join(row.backbones)


def without_model(row: RowRecord) -> str:
    """Returns a row's name without its backbone."""
    others = ",".join(f"{key}={value}" for key, value in row.swept.items() if key != BACKBONE)
    return f"{row.entry}[{others}]" if others else row.entry


def detector_names(record: RunRecord, rows: list[RowRecord]) -> dict[str, str]:
    """Returns, for each of one model's rows, a name that the same detector has on the other models too."""
    names = {row.name: without_model(row) if BACKBONE in row.swept else row.name for row in rows}
    if record.merged:  # which has added @RUN to a name that was taken
        names = {row: re.sub(r"@[^\[]*", "", name) for row, name in names.items()}
    are_distinct = len(set(names.values())) == len(names)
    return names if are_distinct else {name: name for name in names}
