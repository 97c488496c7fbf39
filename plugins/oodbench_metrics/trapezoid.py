"""Areas under the precision-recall curve by the trapezoid rule, as OpenOOD reports them."""

import numpy as np
from sklearn.metrics import auc, precision_recall_curve

import oodbench


def aupr_out(is_ood: np.ndarray, score: np.ndarray) -> float:
    precision, recall, _ = precision_recall_curve(is_ood, score)
    return float(auc(recall, precision))


def aupr_in(is_ood: np.ndarray, score: np.ndarray) -> float:
    return aupr_out(~is_ood, -score)


# Like the built-in areas they have no intervals, which would take minutes on OpenOOD's sets.
AUPR_OUT = oodbench.Metric(aupr_out, "AUPR-Out (trapezoid)", interval=None)
AUPR_IN = oodbench.Metric(aupr_in, "AUPR-In (trapezoid)", interval=None)
