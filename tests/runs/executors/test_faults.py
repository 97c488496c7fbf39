"""Kills, crashes, full disks, damage and company."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import faults
import oodbench
from oodbench.cache import entries as cache
from oodbench.registry import Registry
from tests.conftest import scores_of

TROUBLE = """
import ctypes, time
from dataclasses import dataclass
import oodbench

@dataclass
class Trouble(oodbench.Detector):
    kind: str = oodbench.scoring("none")
    needs = {"images"}

    def score(self, batch):
        if self.kind == "crash":
            ctypes.string_at(0)
        time.sleep(600 * (self.kind == "hang"))
        return batch.images.mean((1, 2, 3))

@oodbench.hookimpl
def oodbench_detectors():
    return {"trouble": Trouble}
"""


def test_kills_at_random_moments(tmp_path):
    assert len(faults.trial(tmp_path, kills=3, steps=80, executor="inline")) == 3


def test_a_crash_or_a_hang_fails_alone(run, toy):
    Path("trouble.py").write_text(TROUBLE)
    hang = {"use": "trouble", "name": "hang", "params": {"kind": "hang"}, "seeds": [1]}
    result = run({"use": "trouble", "sweep": {"kind": ["crash", "none"]}}, hang, plugins=["trouble.py"], time_limit=3)
    assert result.failed == {
        "trouble[kind=crash]": "its process crashed (SIGSEGV)",
        "hang": "it passed the time limit of 3 s",
    }
    assert list(result.table().index) == ["trouble[kind=none]"]


def test_scoring_resumes_from_its_last_chunk(run, monkeypatch):
    monkeypatch.setattr("oodbench.runs.cells.chunks.SAMPLES", 16)
    energy = Registry().load("detectors", "energy")
    original = energy.score
    scored = []

    def counting(self, batch):
        if sum(scored) == 32 and not Path("stopped").exists():
            Path("stopped").touch()
            raise KeyboardInterrupt
        scored.append(len(batch))
        return original(self, batch)

    monkeypatch.setattr(energy, "score", counting)
    with pytest.raises(KeyboardInterrupt):
        run("energy")
    resumed = run("energy")
    assert sum(scored) == 60 + 40 + 48
    assert not list(Path("out/cells").glob("*.chunks"))
    assert (scores_of(resumed, "energy") == scores_of(run("energy", out="unbroken"), "energy")).all()


@pytest.mark.parametrize(("target", "resumes"), [(1, True), (2, False)])
def test_a_users_training_resumes_unless_its_loss_has_changed(run, monkeypatch, target, resumes):
    monkeypatch.setattr("oodbench.engine.training.loop.CHECKPOINT_SECONDS", 0)
    setting = {"target": 1, "stop at": 30}
    steps = []

    class Learner(oodbench.Detector):
        needs = {"images"}

        def setup(self):
            self.layer = torch.nn.Linear(64, 1)

        def fit(self, data):
            def loss(rows):
                steps.append(len(rows))
                if len(steps) == setting["stop at"]:
                    raise KeyboardInterrupt
                return (self.score(data.train.take(rows)) - setting["target"]).square().mean()

            data.optimize(self.layer, loss, len(data.train), oodbench.Training(steps=40, validations=1))

        def score(self, batch):
            return self.layer(batch.images.flatten(1))[:, 0]

    with pytest.raises(KeyboardInterrupt):
        run(Learner())
    setting.update({"target": target, "stop at": None})
    steps.clear()
    again = scores_of(run(Learner()), "learner")
    assert len(steps) == 1 + (15 if resumes else 40)  # the first step is tried, and the checkpoint is from step 25
    assert (again == scores_of(run(Learner(), out="unbroken"), "learner")).all()


def test_a_full_disk_at_any_write(run, monkeypatch, tmp_path):
    entries = "knn", {"use": "logit_flow", "params": {"training": {"steps": 4}}}
    expected, replace, count = run(*entries).scores["score"], Path.replace, iter(range(1000))
    monkeypatch.setenv("OODBENCH_CACHE", str(tmp_path / "other"))
    refused = set()

    def full(self, target):
        name = target.name.partition("-")[0] if "features" in target.parts else target  # a shard's ending varies
        if name not in refused:
            refused.add(name)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", full)
    while next(count) < 100:
        try:
            result = run(*entries, out="again")
            break
        except (OSError, oodbench.InputError) as error:
            assert "No space left" in str(error)
    assert len(refused) > 20
    assert not result.failed
    assert (result.scores["score"] == expected).all()
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_damaged_entries_are_rebuilt(run, damage):
    expected = run("knn").scores["score"]
    files = [
        f for folder in ("cache", "out/cells") for f in Path(folder).rglob("*") if f.suffix in (".npy", ".safetensors")
    ]
    assert {file.parts[1] for file in files} == {"samples", "features", "fits", "cells"}
    for file in files:
        content = bytearray(file.read_bytes())
        content[-2] ^= 0x40
        file.write_bytes(content if damage == "flip" else content[:-9])
    result = run("knn")
    assert result.record["cells_run"] == 1
    assert (result.scores["score"] == expected).all()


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


def test_the_cache_command(run, cli):
    run("knn")
    Path("cache/fits/.partial-1.safetensors").touch()
    assert "backbone outputs" in cli("cache")[1]
    assert "Removed 1 entries" in cli("cache", "prune")[1]
    with cache.in_use():
        assert "A run is using" in cli("cache", "prune", "--older-than", "0")[2]
    assert cli("cache", "prune", "fits", "features", "--older-than", "0")[0] == 0
    assert {entry.kind for entry in cache.entries()} == {"samples"}
    assert run("knn").record["cells_run"] == 0


def test_the_data_command(cli):
    code, printed, _ = cli("data", "digits", "--profile", "smoke")
    assert (code, "digits/train" in printed) == (0, True)
    assert {entry.kind for entry in cache.entries()} == {"samples"}
    assert "no local copy of cifar10" in cli("data", "cifar10_airplane")[2]


def test_a_row_that_only_cannot_keep_is_named(run, toy, capsys):
    run("msp", "knn")
    run("msp", {"use": "knn", "params": {"k": 3}}, only="msp", quiet=False)
    assert "knn is left off the leaderboard" in capsys.readouterr().err
