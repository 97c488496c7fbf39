"""Ranks the samples that are called good by how anomalous a row finds them, from the scores that its cells hold."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oodbench.data.folds.fold import TestSet
from oodbench.data.samples import variants_of
from oodbench.run_directory.suspects import COLUMNS, no_suspects
from oodbench.runs.cells.contents import TRAIN_SCORES
from oodbench.runs.cells.leave_one_out import LEFT_OUT
from oodbench.runs.publishing.finished import FinishedCell
from oodbench.set_names import HOLDOUT, ID_SET, TRAIN, VARIANT
from oodbench.stats import standing_out

FEWEST_USUAL = 20  # good scores of one fold, below which the folds of a cross-validation are measured together

SetsByFoldAndRole = dict[tuple[int, str], TestSet]


@dataclass(frozen=True)
class Ranking:
    """One row's version of suspects.parquet, and the samples that it is about."""

    table: pd.DataFrame  # it also has each sample's `position` in its set
    sets: SetsByFoldAndRole


def rank(cells: Sequence[FinishedCell], cross_validates: bool, reviewed: Collection[str]) -> Ranking:
    """Returns the ranking by these cells, which are one seed of one row. `reviewed` names the samples that have a mark.

    Each sample is judged by a fit that has not seen it. In a cross-validation, that is the fold which tests it.
    """
    roles = [ID_SET] if cross_validates else [TRAIN, HOLDOUT]
    judged: list[pd.DataFrame] = []
    for _, of_variant in pd.concat(map(_good_samples, cells)).groupby(VARIANT):
        judged += _with_distances(of_variant, roles, cross_validates)
    if not judged:
        return Ranking(no_suspects(), {})

    table = pd.concat(judged).sort_values("distance", ascending=False, kind="stable")
    table = table.drop_duplicates(["sample", "repeat"], ignore_index=True)  # `for_each` may use it in several folds
    table["detector"] = cells[0].cell.row.name
    table["stands_out"] = table["distance"] > standing_out.far_from(len(table))
    table["reviewed"] = table["sample"].isin(reviewed)
    sets = {(one.cell.fold, role): samples for one in cells for role, samples, _ in _scored_sets(one)}
    return Ranking(table[[*COLUMNS, "position"]].astype(COLUMNS), sets)


def _with_distances(good: pd.DataFrame, roles: Sequence[str], cross_validates: bool) -> Iterator[pd.DataFrame]:
    """Yields each fold's samples in these roles, with their distances from the fold's good scores."""
    folds = [fold for _, fold in good.groupby("fold")]
    pools_folds = cross_validates and min(map(len, folds)) < FEWEST_USUAL
    for fold in folds:
        usual = good if pools_folds else fold
        own = fold[fold["role"].isin(roles)]
        if len(own):
            yield own.assign(distance=standing_out.distances(own["score"].to_numpy(), usual["score"].to_numpy()))


def _good_samples(finished: FinishedCell) -> pd.DataFrame:
    """Returns a line for each good sample that the cell has a fair score of."""
    tables = []
    for role, labelled, scores in _scored_sets(finished):
        samples = labelled.samples
        table = pd.DataFrame({"role": role, "sample": samples.ids, "group": samples.groups, "score": scores})
        table[VARIANT] = variants_of(samples)
        table["fold"] = finished.cell.fold
        table["position"] = np.arange(len(table))
        table["repeat"] = table.groupby("sample").cumcount()
        tables.append(table[~labelled.is_ood])
    return pd.concat(tables)


def _scored_sets(finished: FinishedCell) -> Iterator[tuple[str, TestSet, np.ndarray]]:
    """Yields each role that has good samples and their scores. Those of fits that left a part out come first."""
    fold = finished.fold
    arrays = finished.arrays
    of_training = [arrays[name] for name in (LEFT_OUT, TRAIN_SCORES) if len(arrays.get(name, ()))]
    if of_training:
        yield TRAIN, TestSet(fold.train, np.zeros(len(fold.train), bool)), of_training[0]
    if len(fold.holdout):
        yield HOLDOUT, TestSet(fold.holdout, np.zeros(len(fold.holdout), bool)), arrays[f"scores/{HOLDOUT}"]
    yield ID_SET, fold.tests[ID_SET], arrays[f"scores/{ID_SET}"]
