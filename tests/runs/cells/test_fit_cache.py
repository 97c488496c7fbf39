"""Tuning picks a candidate on the holdout and the validation outliers."""

from pathlib import Path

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


OPPOSITE = """
import oodbench

@oodbench.hookimpl
def oodbench_metrics():
    return {"gap": oodbench.Metric(lambda is_ood, score: {sign}score[is_ood].mean(), higher_is_better=False)}
"""


def test_tuning_follows_the_ranking_metric_its_direction_and_its_code(run, toy):
    def tuned(rank_by, sign=""):
        Path("mine.py").write_text(OPPOSITE.replace("{sign}", sign))
        toy["rank_by"] = rank_by
        return run({"use": Stripe, "tune": {"row": [1, 6]}}, plugins=["mine.py"]).cells.iloc[0]

    cells = [tuned("fpr95_id"), tuned("miss_rate"), tuned("gap"), tuned("gap", "-")]
    assert [cell["tuned"]["row"] for cell in cells] == [6, 6, 1, 6]
    assert len({cell["key"] for cell in cells}) == 4


def test_tuning_by_mistakes_needs_a_classifier(run, toy):
    toy["rank_by"] = "aurc"
    result = run({"use": Stripe, "tune": {"row": [1, 6]}}, {"use": "energy", "tune": {"temperature": [1, 2]}})
    assert list(result.failed) == ["stripe"]
    assert "needs one classifier" in result.failed["stripe"]
    assert list(result.table().columns) == ["test"]
