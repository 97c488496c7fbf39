"""Decides which of the sets to learn from a row reads. The others need not be loaded for it, or even be there."""

import dataclasses
from collections.abc import Mapping

from oodbench.contract.backbone import Backbone
from oodbench.contract.members import all_access, learns
from oodbench.protocol.schema import Data
from oodbench.runs.experiment.rows import Row


def with_unread_sets(row: Row, data: Data, backbones: Mapping[str, Backbone]) -> Row:
    """Returns the row with its `unread_sets`. It has none where the folds themselves follow from those sets."""
    if data.table or data.for_each:
        return row
    networks = [backbones[name] for name in row.backbones]
    learns_from_outliers = any("outliers" in all_access(detector) for detector in row.detectors) or any(
        network.trains_on_outliers() for network in networks
    )
    backbone_learns = any(network.trains() or network.standardises() for network in networks)
    learns_from_train = any(map(learns, row.detectors)) or backbone_learns
    holdout_is_cut_from_train = data.holdout > 0 and not data.validation
    is_read = {
        "train": learns_from_train or holdout_is_cut_from_train or data.shots or data.leave_one_out,
        "outliers": learns_from_outliers or (row.entry.tune and not data.tuning),
        "tuning": learns_from_outliers or row.entry.tune,
    }
    return dataclasses.replace(row, unread_sets=frozenset(key for key, read in is_read.items() if not read))
