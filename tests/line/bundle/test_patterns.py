"""A bundle gives verdicts only with the code that set its threshold."""

from pathlib import Path

import pytest

import oodbench
from tests.line.export.support import SPOT, export_spot, run_spot, score_spot

BRIGHTEST = """
import oodbench

class Brightest(oodbench.Detector):
    needs = {"images"}

    def score(self, batch):
        pixels = batch.images.flatten(1)
        return FORMULA

@oodbench.hookimpl
def oodbench_detectors():
    return {"brightest": Brightest}
"""


def load_with(formula):
    Path("brightest.py").write_text(BRIGHTEST.replace("FORMULA", formula))
    return oodbench.load("b.ood", plugins=["brightest.py"])


def test_changed_code_gives_no_verdicts(run):
    Path("brightest.py").write_text(BRIGHTEST.replace("FORMULA", "pixels.amax(1)"))
    run("brightest", plugins=["brightest.py"])
    oodbench.export("out", "brightest", "b.ood", plugins=["brightest.py"], quiet=True)
    assert load_with("pixels.amax(1) * 1.00001").threshold == load_with("pixels.amax(1)").threshold
    for formula in ("pixels.amax(1) * 0.99", "pixels.amax(1).clamp(max=0.8)", "pixels.mean(1)"):
        with pytest.raises(oodbench.InputError, match="test pattern.*threshold does not hold"):
            load_with(formula)


def test_changed_code_is_noticed(run, rows, cli):
    run_spot(run)
    export_spot()
    Path("spot.py").write_text(SPOT.replace("heat.mean(", "heat.sum("))
    status, _, error = score_spot(cli, "img/0.png")
    assert (status, "a test pattern" in error, Path("scores.csv").exists()) == (2, True, False)
