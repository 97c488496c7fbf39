"""OpenOOD's areas under the precision-recall curve."""

import numpy as np
import pytest

from oodbench_metrics import trapezoid


def test_the_trapezoid_is_another_metric():
    is_ood = np.repeat([False, True], [100, 300])
    assert trapezoid.aupr_in(is_ood, np.zeros(400)) == pytest.approx(0.625)
