"""The metrics of a classifier's mistakes: how well a score tells them from its right answers, on ID samples."""

import math

import numpy as np

from oodbench.contract.metrics import Metric
from oodbench.stats.metrics.separation import auroc

WRONG = "wrong"  # the column of the scores that says whether the classifier was wrong


def aurc(is_wrong: np.ndarray, score: np.ndarray) -> float:
    """Returns the area under the risk-coverage curve: the mean, over k, of the error rate of the k lowest scores.

    Equal scores count with their mean error, which gives the mean over all their orders.
    """
    _, tie, counts = np.unique(score, return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(tie, is_wrong) / counts, counts)
    return float(np.mean(errors.cumsum() / np.arange(1, len(errors) + 1)))


def excess_aurc(is_wrong: np.ndarray, score: np.ndarray) -> float:
    """Returns what lies above the AURC that a perfect order has with many samples."""
    error = float(is_wrong.mean())
    perfect = error + (1 - error) * math.log(1 - error) if error < 1 else 1
    return aurc(is_wrong, score) - perfect


def mistake_auroc(is_wrong: np.ndarray, score: np.ndarray) -> float:
    """Returns the AUROC of the wrong answers against the right ones, if there are both."""
    return auroc(is_wrong, score) if 0 < is_wrong.mean() < 1 else math.nan


METRICS = {
    "aurc": Metric(aurc, "AURC", "mistakes", higher_is_better=False, interval=None),
    "excess_aurc": Metric(excess_aurc, "Excess AURC", "mistakes", higher_is_better=False, interval=None),
    "mistake_auroc": Metric(mistake_auroc, "Mistake AUROC", "mistakes", interval=None),
}
