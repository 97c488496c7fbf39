"""Tuning picks a candidate on the holdout and the validation outliers."""

import numpy as np
import pytest

import oodbench
from tests.conftest import stripes
from tests.runs.support import Stripe


def test_tuning_follows_the_validation_outliers_not_the_test_set(run, toy):
    np.savez("tuning.npz", **stripes(20, [1], 9))
    toy["data"]["tuning"] = {"path": "tuning.npz"}
    result = run({"use": Stripe, "tune": {"row": [6, 1, 7]}})
    assert result.cells["tuned"][0] == {"row": 1}
    assert result.record["rows"][0]["access"] == ["tuning"]
    toy["data"] |= {"tuning": None, "outliers": None}
    with pytest.raises(oodbench.InputError, match="tuning needs"):
        run({"use": Stripe, "tune": {"row": [6, 1]}})
