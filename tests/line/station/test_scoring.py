"""`oodbench score`: the table that it writes, and what it loads to do so."""

import json
import subprocess
import sys

import pandas as pd

from tests.support.line import PLUGIN_OPTION


def test_extra_columns_come_on_request(bundle, cli):
    assert cli("score", "b.ood", "plates/test", "--extra", "boxes,warning", *PLUGIN_OPTION)[0] == 0
    table = pd.read_csv("scores.csv")
    assert list(table) == [
        "file",
        "score",
        "p_value",
        "verdict",
        "error",
        "warning",
        "boxes",
        "id",
        "time",
        "model",
        "resembles",
        "variant",
        "threshold",
    ]
    assert table["boxes"].notna().tolist() == (table["verdict"] == "bad").tolist()
    in_python = bundle.score("plates/test", extra=["boxes"])
    assert json.loads(table["boxes"].iloc[-1]) == [list(box) for box in in_python["boxes"].iloc[-1]]
    assert "Did you mean 'boxes'" in cli("score", "b.ood", "plates", "--extra", "box", *PLUGIN_OPTION)[2]


SCORE_AND_LIST_MODULES = """
import contextlib, sys
from oodbench.cli import main
with contextlib.suppress(SystemExit):
    main(["score", "b.ood", "plates/test/spot", "--overlays", "heat", "--plugin", "plates.py"])
import oodbench.line.station.server
print(*sys.modules)
"""


def test_scoring_and_serving_load_nothing_of_the_benchmark(bundle):
    done = subprocess.run([sys.executable, "-c", SCORE_AND_LIST_MODULES], capture_output=True, text=True, check=True)
    assert "6 bad" in done.stdout
    benchmark = ("oodbench.runs", "oodbench.draft", "oodbench.report")
    assert [module for module in done.stdout.split() if module.startswith(benchmark)] == []
