"""Calls written against an earlier release, below the names that `oodbench` exports."""

import json
from pathlib import Path

import oodbench
from conftest import prepared
from oodbench.cli import inspecting, running
from oodbench.data.assembly import Prepared
from oodbench.data.crossvalidation import make_folds
from oodbench.data.parts import read_parts
from oodbench.engine.fitting import set_up
from oodbench.engine.scorer import Scorer
from oodbench.protocol.loading import load


def test_folds_made_by_hand_are_those_of_a_run(toy, rows):
    protocol = load(toy, {}, None, {}).protocol
    parts, notes = read_parts(protocol.data.table, protocol.input, Path())
    assert (len(parts.samples), parts.is_ood.sum(), notes) == (120, 30, [])
    assert Prepared(make_folds(parts, protocol.data)).fingerprint() == prepared(toy).fingerprint()


def test_set_up_takes_a_shape_and_classes():
    class Blind(oodbench.Detector):
        needs = {"images"}

    set_up(detector := Blind(), [], (1, 8, 8), ("a", "b"), 3, Scorer("cpu"))
    assert (detector.context.shape, detector.context.classes, detector.context.seed) == ((1, 8, 8), ("a", "b"), 3)


def test_commands_called_as_functions(run, capsys):
    inspecting.list_plugins(True)
    assert "msp" in json.loads(capsys.readouterr().out)["detectors"]
    (page := run("msp").out / "leaderboard.md").unlink()
    running.report([page.parent])
    assert "msp" in page.read_text()
