import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import oodbench
from oodbench.engine.backbones.network import Network
from oodbench.stats.metrics.separation import METRICS
from oodbench_backbones.small import SmallCnn
from tests.conftest import scores_of

PLUGIN = '''
from dataclasses import dataclass
import oodbench

@dataclass
class LogitGap(oodbench.Detector):
    """Distance between the two largest logits."""
    temperature: float = 1.0
    needs = {"logits"}

    def score(self, batch):
        top = (batch.logits / self.temperature).topk(2).values
        return top[:, 1] - top[:, 0]

@oodbench.hookimpl
def oodbench_detectors():
    return {"logit_gap": LogitGap}
'''


@pytest.mark.figures
def test_digits_from_the_command_line(cli):
    status, out, _ = cli("run", "digits", "--profile", "smoke", "--offline")
    folder = Path("runs/digits-smoke")
    scores, results = pd.read_parquet(folder / "scores.parquet"), pd.read_csv(folder / "results.csv")
    assert status == 0
    assert "leaderboard.md" in out
    assert list(scores)[:7] == ["detector", "seed", "fold", "set", "sample", "is_ood", "score"]
    rows = scores[(scores["detector"] == "energy") & (scores["set"] != "outlier_digits")]
    stored = results[(results["detector"] == "energy") & (results["set"] == "new_digits")].set_index("metric")
    assert stored["value"][list(METRICS)].to_dict() == pytest.approx(
        oodbench.compute_metrics(rows["is_ood"], rows["score"])
    )
    assert 0.7 < stored["ci_low"]["auroc"] < stored["value"]["auroc"] < stored["ci_high"]["auroc"]
    board = (folder / "leaderboard.md").read_text("utf-8")
    assert "oodbench run digits --profile smoke" in board
    assert all(f"figures/{file.name}" in board for file in (folder / "figures").iterdir())
    (folder / "leaderboard.md").unlink()
    assert "torch" not in imported_by("report", str(folder))
    assert (folder / "leaderboard.md").read_text("utf-8") == board


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "oodbench", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_quick_commands_import_nothing_heavy(argument):
    modules = imported_by(argument)
    assert "typer" in modules
    assert not modules & {"torch", "pandas", "numpy"}


def test_only_what_is_missing_runs(run):
    first = run("msp", "knn")
    assert run("msp", "knn", "energy", dry_run=True).cells["status"].tolist() == ["cached", "cached", "to run"]
    second = run("msp", "knn", "energy")
    assert (first.record["cells_run"], second.record["cells_run"]) == (2, 1)
    third = run("msp", "knn", "energy", "maxlogit", only=["msp"])
    assert (third.record["cells_run"], list(third.table().index)) == (0, ["msp", "knn", "energy"])


def test_each_image_passes_once(run, monkeypatch):
    passes, outputs = [], Network.outputs
    monkeypatch.setattr(Network, "outputs", lambda self, x, *rest: passes.append(x) or outputs(self, x, *rest))
    run("msp", "energy", "knn", "mahalanobis", "vim", "react", "ash")
    assert sum(len(x) for x in passes if x.any()) == 240 + 60 + 40 + 4  # and the fixed inputs that it is tried on


def test_seed_zero_repeats_from_a_cold_cache(run, tmp_path):
    first = run("energy", seeds=[0, 1]).scores
    shutil.rmtree(tmp_path / "cache")
    assert run("energy", seeds=[0, 1], out="again").scores.equals(first)
    assert not np.allclose(first["score"][:100], first["score"][100:])


def test_whatever_decides_the_scores_is_in_the_key(run, toy, tmp_path):
    def save(seed):
        torch.manual_seed(seed)
        torch.save(SmallCnn().build((1, 6, 6), 3).state_dict(), "w.pt")

    def scores():
        return scores_of(run("logit_gap", plugins=["gap.py"]), "logit_gap").tobytes()

    toy |= {
        "backbones": {"b": {"use": "small_cnn", "weights": "w.pt", "std": [1]}},
        "input": {"size": 6, "channels": 1},
    }
    (tmp_path / "gap.py").write_text(PLUGIN)
    save(0)
    seen = [scores()]
    save(1)
    seen.append(scores())
    toy["input"]["interpolation"] = "nearest"
    seen.append(scores())
    (tmp_path / "gap.py").write_text(PLUGIN.replace("1] - top", "1] + top"))
    seen.append(scores())
    assert len(set(seen)) == 4


def test_a_plain_class_keeps_its_arguments(run):
    class Scaled(oodbench.Detector):
        needs = {"images"}

        def __init__(self, factor=1):
            self.factor = factor

        def score(self, batch):
            return self.factor * batch.images.mean((1, 2, 3))

    assert scores_of(run(Scaled(2)), "scaled") == pytest.approx(2 * scores_of(run(Scaled()), "scaled"))


def test_damaged_cache_entries_are_rebuilt(run, tmp_path):
    first = run("knn").scores
    for file in [*(tmp_path / "cache").rglob("*.*"), *(tmp_path / "out" / "cells").iterdir()]:
        file.write_bytes(file.read_bytes()[:-40])
    assert run("knn").scores.equals(first)


@dataclass
class Faulty(oodbench.Detector):
    fault: str = oodbench.scoring("")
    needs = {"images"}

    def score(self, batch):
        good = batch.images[:, 0, 6:].mean((1, 2))
        if self.fault == "memory" and len(batch) > 5:
            raise torch.OutOfMemoryError("out of memory")
        return {"nan": good * torch.nan, "short": good[1:], "reversed": -good}.get(self.fault, good) + int(
            "oops" if self.fault == "raises" else 0
        )


def test_a_failure_ends_one_row(run):
    result = run({"use": Faulty, "sweep": {"fault": ["nan", "short", "raises", "reversed", "memory", "none"]}})
    causes = list(result.failed.values())
    assert [word in cause for word, cause in zip(("NaN", "shape", "oops"), causes, strict=True)] == [True] * 3
    assert result.table()["odd"].tolist() == [0, 1, 1]
    assert (scores_of(result, "faulty[fault=memory]") == scores_of(result, "faulty[fault=none]")).all()
    board = Path("out/leaderboard.md").read_text("utf-8")
    assert "| failed | ValueError: score returned NaN" in board
    assert "sign is not reversed" in board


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
