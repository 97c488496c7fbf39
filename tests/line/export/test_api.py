"""The options of `export`, and the files that it may replace."""

from pathlib import Path

import pytest

import oodbench
from tests.line.export.support import export_spot, run_spot, score_spot


def test_the_refit_uses_all_but_whole_calibration_parts(run, rows):
    run_spot(run)
    manifest = export_spot(false_alarm=0.1, calibration=0.4)
    rate = manifest["threshold"]["false_alarm"]
    assert (rate["samples"], rate["parts"], manifest["trained_on"]) == (36, 12, 54)
    assert (
        "none among 30 held-out bad samples of 10 parts, so up to 26%"
        in oodbench.load("b.ood", plugins=["spot.py"]).card
    )
    assert export_spot(recall=0.9)["threshold"]["miss"]["value"] <= 0.1
    assert export_spot(youden=True)["threshold"]["false_alarm"]["events"] == 0
    with pytest.raises(oodbench.InputError, match="30 held-out good parts.*99 is the least that can support"):
        export_spot(false_alarm=0.01)


def test_a_rate_held_for_parts(run, rows, cli):
    run_spot(run)
    status, out, _ = cli(
        "export", "out", "spot", "--out", "b", "--plugin", "spot.py", "--per", "part", "--false-alarm", 0.1
    )
    assert status == 0
    assert "set for 10% false alarms per part" in out
    assert "Expected false alarms, per image:" in out
    assert "Expected false alarms, per part:" in out
    rate = export_spot(per="part", false_alarm=0.1)["threshold"]["per_part"]["false_alarm"]
    assert rate["samples"] == rate["parts"] >= 9
    assert rate["value"] <= 0.1
    threshold = export_spot(per="part")["threshold"]  # half of the 30 good parts are too few for 5%
    assert threshold["leave_one_out"]
    assert threshold["per_part"]["false_alarm"]["samples"] == 30
    with pytest.raises(oodbench.InputError, match="49 is the least"):
        export_spot(per="part", false_alarm=0.02)
    with pytest.raises(oodbench.InputError, match="--per is image or part"):
        export_spot(per="batch")


def test_nothing_else_is_overwritten(run, rows, cli):
    run_spot(run)
    export_spot()
    before = Path("labels.csv").read_bytes()
    assert score_spot(cli, "img", "--out", "labels.csv")[0] == 2
    assert cli("export", "out", "spot", "--out", "labels.csv", "--plugin", "spot.py")[0] == 2
    assert Path("labels.csv").read_bytes() == before
