"""The metrics of verdicts at a detector's threshold, with OOD as the positive class."""

import numpy as np

from oodbench.contract.metrics import Metric


def false_alarm_rate(is_ood: np.ndarray, is_flagged: np.ndarray) -> float:
    return is_flagged[~is_ood].mean()


def miss_rate(is_ood: np.ndarray, is_flagged: np.ndarray) -> float:
    return (~is_flagged[is_ood]).mean()


def accuracy(is_ood: np.ndarray, is_flagged: np.ndarray) -> float:
    return (is_flagged == is_ood).mean()


def precision(is_ood: np.ndarray, is_flagged: np.ndarray) -> float:
    return is_ood[is_flagged].mean() if is_flagged.any() else 0.0


def recall(is_ood: np.ndarray, is_flagged: np.ndarray) -> float:
    return is_flagged[is_ood].mean()


def f1(is_ood: np.ndarray, is_flagged: np.ndarray) -> float:
    return 2 * is_flagged[is_ood].sum() / (is_flagged.sum() + is_ood.sum())


METRICS = {
    "false_alarm_rate": Metric(false_alarm_rate, "False alarms", "verdicts", higher_is_better=False, interval=None),
    "miss_rate": Metric(miss_rate, "Missed", "verdicts", higher_is_better=False, interval=None),
    "accuracy": Metric(accuracy, "Accuracy", "verdicts", interval=None),
    "precision": Metric(precision, "Precision", "verdicts", interval=None),
    "recall": Metric(recall, "Recall", "verdicts", interval=None),
    "f1": Metric(f1, "F1", "verdicts", interval=None),
}
