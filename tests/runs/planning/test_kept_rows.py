"""`--only` keeps the other finished rows, or says why it cannot."""

from pathlib import Path

import pandas as pd

from tests.runs.support import Stripe

STRIPE = """
import oodbench
from tests.runs.support import Stripe

@oodbench.hookimpl
def oodbench_detectors():
    return {"stripe": Stripe}
"""


def test_a_row_that_only_cannot_keep_is_named(run, toy, capsys):
    run("msp", "knn")
    run("msp", {"use": "knn", "params": {"k": 3}}, only="msp", quiet=False)
    assert "knn is left off the leaderboard" in capsys.readouterr().err


def test_a_kept_row_keeps_its_fit_for_export(run, toy, rows):
    toy["false_alarm"] = 0.2
    entries = {"use": Stripe, "name": "from_python"}, {"use": "stripe"}
    Path("stripe.py").write_text(STRIPE)
    run(*entries, plugins=["stripe.py"])
    before = pd.read_parquet("out/final_fit.parquet")
    assert set(before["detector"]) == {"stripe"}
    assert list(run(*entries, plugins=["stripe.py"], only="from_python").table().index) == ["from_python", "stripe"]
    assert pd.read_parquet("out/final_fit.parquet").equals(before)
