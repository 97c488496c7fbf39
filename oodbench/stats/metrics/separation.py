"""The metrics of one comparison between in-distribution (ID) and out-of-distribution (OOD) scores."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import auc, average_precision_score, roc_curve

from oodbench.errors import InputError

Metric = Callable[[np.ndarray, np.ndarray], float]
METRICS = ("auroc", "fpr95", "fpr95_id", "aupr_out", "aupr_in", "detection_error", "balanced_accuracy")
LEVEL = 0.95


def compute_metrics(is_ood: ArrayLike, score: ArrayLike, extra: Mapping[str, Metric] | None = None) -> dict[str, float]:
    """Returns every built-in metric, and those in `extra`, as fractions. Higher scores mean more anomalous."""
    flags, scores = np.asarray(is_ood), np.asarray(score, dtype=np.float64)
    if flags.shape != scores.shape or flags.ndim != 1:
        raise InputError(f"is_ood and score must be two lists of one length, not {flags.shape} and {scores.shape}.")
    if not np.isin(flags, (0, 1)).all():
        raise InputError("is_ood may hold only 0 and 1, or False and True.")
    if not np.isfinite(scores).all():
        raise InputError(f"{np.sum(~np.isfinite(scores))} of the scores are not finite.")
    ood = flags.astype(bool)
    if ood.all() or not ood.any():
        raise InputError(f"There are {np.sum(~ood)} ID and {ood.sum()} OOD samples, and a metric needs both kinds.")
    fpr, tpr, _ = roc_curve(ood, scores, drop_intermediate=False)
    accepted_id = np.rint((1 - fpr) * np.sum(~ood)) / np.sum(~ood)  # from counts, so that exactly 95% is 95%
    error = np.min(fpr + 1 - tpr) / 2
    values = {
        "auroc": auc(fpr, tpr),
        "fpr95": fpr[tpr >= LEVEL][0],
        "fpr95_id": 1 - tpr[accepted_id >= LEVEL][-1],
        "aupr_out": average_precision_score(ood, scores),
        "aupr_in": average_precision_score(~ood, -scores),
        "detection_error": error,
        "balanced_accuracy": 1 - error,
    }
    values |= {name: metric(ood, scores) for name, metric in (extra or {}).items()}
    return {name: float(value) for name, value in values.items()}
