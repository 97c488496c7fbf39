"""The metrics of verdicts, against scikit-learn's."""

import pytest
from sklearn import metrics as reference

from oodbench.stats.metrics.registry import BUILT_IN, measure
from tests.stats.support import IS_OOD, noisy


@pytest.mark.parametrize("threshold", [0.5, 99])
def test_against_scikit_learn(threshold):
    flagged = noisy(0) > threshold
    precision, recall, f1, _ = reference.precision_recall_fscore_support(IS_OOD, flagged, zero_division=0)
    assert measure(BUILT_IN, "verdicts", IS_OOD, flagged) == pytest.approx(
        {
            "false_alarm_rate": 1 - recall[0],
            "miss_rate": 1 - recall[1],
            "accuracy": reference.accuracy_score(IS_OOD, flagged),
            "precision": precision[1],
            "recall": recall[1],
            "f1": f1[1],
        }
    )
