"""How well a detector's score tells a classifier's own mistakes from its right answers, on in-distribution samples."""

import math

import numpy as np
import pandas as pd

from oodbench.stats.metrics.separation import compute_metrics
from oodbench.stats.results import mean_over_cells

WRONG = "wrong"  # the column of the scores that says whether the classifier was wrong
METRICS = ("mistake_auroc", "aurc", "excess_aurc")


def aurc(wrong: np.ndarray, score: np.ndarray) -> float:
    """Returns the area under the risk-coverage curve: the mean, over k, of the error rate of the k lowest scores.

    Equal scores count with their mean error, which gives the mean over all their orders.
    """
    _, tie, counts = np.unique(score, return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(tie, wrong) / counts, counts)
    return float(np.mean(errors.cumsum() / np.arange(1, len(errors) + 1)))


def mistake_metrics(wrong: np.ndarray, score: np.ndarray) -> dict[str, float]:
    """The excess is what lies above the AURC of a perfect order, for many samples."""
    area, error = aurc(wrong, score), float(wrong.mean())
    perfect = error + (1 - error) * math.log(1 - error) if error < 1 else 1
    values = {"aurc": area, "excess_aurc": area - perfect}
    if 0 < error < 1:
        values["mistake_auroc"] = compute_metrics(wrong, score)["auroc"]
    return values


def mistake_rows(scores: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of results.csv for the detectors that read one classifier. They have no intervals."""
    if WRONG not in scores:
        return pd.DataFrame()
    records = []
    for detector, rows in scores[scores[WRONG].notna()].groupby("detector", sort=False):
        cells = {
            cell: mistake_metrics(some[WRONG].to_numpy(bool), some["score"].to_numpy())
            for cell, some in rows.groupby(["seed", "fold"])
        }
        records += mean_over_cells(detector, cells)
    return pd.DataFrame(records)
