"""`oodbench.run` as a whole: it repeats, outlasts broken plugins, and shares a directory only with its own protocol."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.engine.backbones.network import Network
from tests.conftest import scores_of
from tests.runs.support import PLUGIN, Faulty


def test_each_image_passes_once(run, monkeypatch):
    passes, outputs = [], Network.outputs
    monkeypatch.setattr(Network, "outputs", lambda self, x, *rest: passes.append(x) or outputs(self, x, *rest))
    run("msp", "energy", "knn", "mahalanobis", "vim", "react", "ash")
    distinct = [len(x.unique(dim=0)) for x in passes if x.any()]  # a short batch is filled up with its last image
    assert sum(distinct) == 240 + 60 + 40 + 4  # and the fixed inputs that it is tried on


def test_seed_zero_repeats_from_a_cold_cache(run, tmp_path):
    first = run("energy", seeds=[0, 1]).scores
    shutil.rmtree(tmp_path / "cache")
    assert run("energy", seeds=[0, 1], out="again").scores.equals(first)
    assert not np.allclose(first["score"][:100], first["score"][100:])


def test_broken_plugins_stop_nothing_else(tmp_path, toy, cli, monkeypatch):
    (info := tmp_path / "site" / "other-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: other\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[oodbench]\ngone = no_such_module\nclash = clashing\n")
    (info.parent / "clashing.py").write_text(
        PLUGIN.replace('"logit_gap": LogitGap', '"msp": LogitGap, "lazy": "gone:X"')
    )
    monkeypatch.syspath_prepend(info.parent)
    status, out, error = cli("list", "--json")
    assert status == 0
    assert {"lazy", "cdm"} <= set(json.loads(out)["detectors"])
    assert "'gone' of other is broken" in error
    assert "'msp' of other is ignored" in error
    (tmp_path / "p.yaml").write_text(json.dumps({**toy, "detectors": ["lazy", "msp"]}))
    assert cli("run", "p.yaml", "--out", "out")[0] == 1
    result = oodbench.load_run("out")
    assert (list(result.failed), list(result.table().index)) == (["lazy"], ["msp"])
    assert scores_of(result, "msp").min() >= -1


@pytest.mark.figures
def test_names_stay_text(run, toy):
    name = "=a|<b>$x^$"
    toy["data"]["ood"] |= {"@odd": {"path": "odd.npz"}, "gone": {"path": "gone", "optional": True}}
    result = run({"use": Faulty, "name": name}, {"use": Faulty, "name": "0007"})
    board = Path("out/leaderboard.md").read_text("utf-8")
    assert r"\=a\|&lt;b&gt;\$x^\$" in board
    assert "<b>" not in board
    assert "| gone | not run |" in board
    assert f"\n'{name},'@odd," in Path("out/results.csv").read_text()
    assert list(result.table().index) == [name, "0007"]


def test_other_results_are_not_overwritten(run, toy):
    run(Faulty())
    toy["name"] = "another"
    with pytest.raises(oodbench.InputError, match="Choose another --out"):
        run(Faulty())


def test_a_newer_run_is_refused(run, cli):
    record = run(Faulty()).record
    Path("out/run.json").write_text(json.dumps({**record, "format_version": 99}))
    status, _, error = cli("report", "out")
    assert (status, "Upgrade oodbench" in error) == (2, True)


@pytest.mark.slow
def test_two_runs_share_a_cache_and_a_folder(toy, run):
    Path("p.yaml").write_text(json.dumps(toy | {"detectors": ["msp", "knn", "energy"]}))
    code = (
        "import sys, oodbench.report.figures.charts as f; f.draw = lambda *_: {}; from oodbench.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "run", "p.yaml", "--out", "shared", "--executor", "inline", "--only"]
    runs = [subprocess.Popen([*command, only], stderr=subprocess.PIPE, text=True) for only in ("msp,knn", "knn,energy")]
    assert sum(process.communicate()[1].count("Training the backbone") for process in runs) == 1
    assert [process.returncode for process in runs] == [0, 0]
    assert np.array_equal(oodbench.load_run("shared").scores["score"], run("msp", "knn", "energy").scores["score"])
