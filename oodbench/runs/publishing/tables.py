"""Builds scores.parquet, calibration.parquet and diagrams.parquet from finished cells, and marks.parquet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oodbench.data.folds.fold import Fold, TestSet
from oodbench.data.labels.rows import Labels
from oodbench.runs.cells.leave_one_out import LEFT_OUT
from oodbench.runs.publishing.finished import FinishedCell
from oodbench.set_names import HOLDOUT, ID_SET, ORDER
from oodbench.stats.metrics.mistakes import WRONG

MISSED = "missed"  # the column that marks the samples in which the locator found nothing
MISSED_MARGIN = 0.05  # by which those lie above a detector's highest score, as a share of the range of its scores
SCORE_COLUMNS = {
    "detector": str,
    "seed": int,
    "fold": int,
    "set": str,
    "sample": str,
    "is_ood": bool,
    "score": float,
    "group": np.int64,
}
DIAGRAM_COLUMNS = {"detector": str, "set": str, "x": float, "y": float}


def concatenated(tables: Sequence[pd.DataFrame], columns: Mapping[str, Any]) -> pd.DataFrame:
    """Returns one table that starts with these typed columns, also if there are no tables."""
    table = pd.concat(tables or [pd.DataFrame(columns=list(columns))], ignore_index=True)
    others = [name for name in table if name not in columns]
    return table[[*columns, *others]].astype(columns)


def scores_of(finished: FinishedCell) -> Iterator[pd.DataFrame]:
    """Yields a cell's scores on each test set."""
    for name, test in finished.fold.tests.items():
        table = _scored(finished, name, test, finished.arrays[f"scores/{name}"])
        wrong = finished.arrays.get(f"{WRONG}/{name}")
        if wrong is not None:
            table[WRONG] = pd.array(wrong, dtype="boolean")
        yield table


def calibration_of(finished: FinishedCell) -> Iterator[pd.DataFrame]:
    """Yields the scores that set a cell's threshold: of the holdout that its fit never saw, and of leaving one out."""
    fold = finished.fold
    holdout = TestSet(fold.holdout, np.zeros(len(fold.holdout), bool))
    table = _scored(finished, HOLDOUT, holdout, finished.arrays[f"scores/{HOLDOUT}"])
    yield table[finished.exposure.is_new(fold)]
    if len(finished.arrays.get(LEFT_OUT, ())):
        train = TestSet(fold.train, np.zeros(len(fold.train), bool))
        yield _scored(finished, LEFT_OUT, train, finished.arrays[LEFT_OUT])


def diagram_of(finished: FinishedCell) -> Iterator[pd.DataFrame]:
    """Yields the points of the detector's own figure for each set. A curve is the mean over the samples."""
    for name in finished.fold.tests:
        points = finished.arrays.get(f"diagram/{name}")
        if points is None:
            continue
        table = pd.DataFrame(points, columns=["x", "y"])
        if finished.info["diagram"]["kind"] == "curve":
            table = table.groupby("x", as_index=False).mean()
        yield table.assign(detector=finished.cell.row.name, set=name)


def marks_of(labels: Labels) -> pd.DataFrame:
    """Returns the marks that a review has given, each beside the table's own label."""
    table = pd.DataFrame({"sample": labels.ids, "label": np.where(labels.was_bad, "bad", "good"), "mark": labels.marks})
    return table[table["mark"] != ""].drop_duplicates("sample").astype(str)


def with_missed_samples(scores: pd.DataFrame, calibration: pd.DataFrame, folds: Sequence[Fold]) -> pd.DataFrame:
    """Returns the scores, followed by the samples that the locator missed, for each detector, seed and fold.

    A line rejects such a sample whatever its threshold, so it gets a score above all of the detector's others.
    """
    if scores.empty or all(fold.missed is None for fold in folds):
        return scores
    tables = [scores.assign(**{MISSED: False})]
    for detector, own in scores.groupby("detector", sort=False):
        held_out = calibration[calibration["detector"] == detector]
        score = _above_all(np.concatenate([own["score"], held_out["score"]]))
        for seed, fold in own[["seed", "fold"]].drop_duplicates().itertuples(index=False):
            missed = folds[fold].missed
            if missed is not None:
                table = _samples(ID_SET, missed).assign(detector=detector, seed=seed, fold=fold, score=score)
                tables.append(table.assign(**{MISSED: True}))
    return pd.concat(tables, ignore_index=True)


def _above_all(scores: np.ndarray) -> float:
    highest = scores.max()
    spread = np.ptp(scores) or max(abs(highest), 1)
    return highest + MISSED_MARGIN * spread


def _scored(finished: FinishedCell, name: str, test: TestSet, scores: np.ndarray) -> pd.DataFrame:
    cell = finished.cell
    return _samples(name, test).assign(detector=cell.row.name, seed=cell.seed, fold=cell.fold, score=scores)


def _samples(set_name: str, test: TestSet) -> pd.DataFrame:
    """Returns the columns that describe the samples of a set."""
    samples = test.samples
    table = pd.DataFrame({"set": set_name, "sample": samples.ids, "is_ood": test.is_ood, "group": samples.groups})
    if test.defects is not None:
        table["defect"] = test.defects
    for name, column in samples.columns.items():
        if name != ORDER:
            table[name] = column
    if samples.details and samples.details.features:
        table["feature"] = np.array(samples.details.features)[samples.details.feature]
    return table
