"""Conformal thresholds."""

import numpy as np
import pytest

import oodbench
from oodbench.stats.thresholds.conformal import conformal_threshold


def test_a_threshold_needs_enough_samples():
    with pytest.raises(oodbench.InputError, match="19 is the least"):
        conformal_threshold(np.arange(4.0), 0.05)
    assert conformal_threshold(np.arange(19.0), 0.05) == 18
    assert conformal_threshold(np.arange(99.0), 0.05) == 94
