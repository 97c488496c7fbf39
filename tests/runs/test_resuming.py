"""A run goes on after a kill, a full disk or damage to its files, and gives the scores of an unbroken one."""

import errno
from pathlib import Path

import pytest
import torch

import faults
import oodbench
from tests.conftest import scores_of


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path):
    assert len(faults.trial(tmp_path, kills=3, steps=80, executor="inline")) == 3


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


def test_damaged_cache_entries_are_rebuilt(run, tmp_path):
    first = run("knn").scores
    for file in [*(tmp_path / "cache").rglob("*.*"), *(tmp_path / "out" / "cells").iterdir()]:
        file.write_bytes(file.read_bytes()[:-40])
    assert run("knn").scores.equals(first)
