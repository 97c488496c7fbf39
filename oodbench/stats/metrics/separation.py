"""The metrics of scores: how well they separate in-distribution (ID) from out-of-distribution (OOD) samples."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import auc, average_precision_score, roc_curve

from oodbench.contract.metrics import Metric
from oodbench.errors import InputError

LEVEL = 0.95  # the 95 of FPR95


def auroc(is_ood: np.ndarray, score: np.ndarray) -> float:
    """Returns the chance that an OOD sample scores above an ID one. Ties count half."""
    flagged, caught, _ = roc_curve(is_ood, score, drop_intermediate=False)
    return auc(flagged, caught)


def fpr95(is_ood: np.ndarray, score: np.ndarray) -> float:
    """Returns the share of ID samples that are flagged when 95% of the OOD samples are caught."""
    highest_first = np.sort(score[is_ood])[::-1]
    caught = np.arange(1, len(highest_first) + 1) / len(highest_first)
    threshold = highest_first[caught >= LEVEL][0]
    return float(np.mean(score[~is_ood] >= threshold))


def fpr95_id(is_ood: np.ndarray, score: np.ndarray) -> float:
    """Returns the share of OOD samples that are accepted when 95% of the ID samples are."""
    return fpr95(~is_ood, -score)


def aupr_in(is_ood: np.ndarray, score: np.ndarray) -> float:
    """Returns the average precision with ID as the positive class."""
    return average_precision_score(~is_ood, -score)


def detection_error(is_ood: np.ndarray, score: np.ndarray) -> float:
    """Returns the least mean of the two error rates over all thresholds. It is reached at some OOD score."""
    inside = np.sort(score[~is_ood])
    outside = np.sort(score[is_ood])
    flagged = (len(inside) - np.searchsorted(inside, outside)) / len(inside)
    missed = np.searchsorted(outside, outside) / len(outside)
    return float(np.min(flagged + missed) / 2)


def balanced_accuracy(is_ood: np.ndarray, score: np.ndarray) -> float:
    """Returns the highest mean of the two rates of right verdicts over all thresholds."""
    return 1 - detection_error(is_ood, score)


METRICS = {
    "auroc": Metric(auroc, "AUROC", interval="delong"),
    "fpr95": Metric(fpr95, "FPR95", higher_is_better=False, interval="quantile"),
    "fpr95_id": Metric(fpr95_id, "FPR95 (ID)", higher_is_better=False, interval="quantile"),
    "aupr_out": Metric(average_precision_score, "AUPR-Out", interval=None),
    "aupr_in": Metric(aupr_in, "AUPR-In", interval=None),
    "detection_error": Metric(detection_error, "Detection error", higher_is_better=False, interval=None),
    "balanced_accuracy": Metric(balanced_accuracy, "Balanced accuracy", interval=None),
}


def compute_metrics(is_ood: ArrayLike, score: ArrayLike) -> dict[str, float]:
    """Compute the built-in metrics of one list of scores.

    Args:
        is_ood: For each sample, 1 or True if it is out of distribution or defective, and otherwise 0 or False.
        score: Each sample's score. Higher means more anomalous.

    Returns:
        `auroc`, `fpr95`, `fpr95_id`, `aupr_out`, `aupr_in`, `detection_error` and `balanced_accuracy`, as fractions.

    Raises:
        InputError: If the lists differ in length, a score is not finite, or one of the two labels is absent.

    Example:
        >>> oodbench.compute_metrics([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])["auroc"]
        0.75
    """
    labels = np.asarray(is_ood)
    scores = np.asarray(score, dtype=np.float64)
    if labels.shape != scores.shape or labels.ndim != 1:
        raise InputError(f"is_ood and score must be two lists of one length, not {labels.shape} and {scores.shape}.")
    if not np.isin(labels, (0, 1)).all():
        raise InputError("is_ood may hold only 0 and 1, or False and True.")
    labels = labels.astype(bool)
    check_scores(labels, scores)
    return {name: float(metric.function(labels, scores)) for name, metric in METRICS.items()}


def check_scores(is_ood: np.ndarray, score: np.ndarray) -> None:
    """Refuses scores of which no metric can be taken."""
    if not np.isfinite(score).all():
        raise InputError(f"{np.sum(~np.isfinite(score))} of the scores are not finite.")
    if is_ood.all() or not is_ood.any():
        counts = f"{np.sum(~is_ood)} ID and {is_ood.sum()} OOD"
        raise InputError(f"There are {counts} samples, and a metric needs both kinds.")
