"""Shards, Ray and DDP."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import oodbench
from oodbench.runs.executors.cluster import private_nodes
from tests.conftest import scores_of

WATCHED = """
import os, pathlib, signal
import oodbench, ray
from oodbench.runs.cells import chunks

chunks.SAMPLES = 16

class Watched(oodbench.Detector):
    needs = {"logits"}

    def score(self, batch):
        if ray.is_initialized():
            with open("nodes.txt", "a") as file:
                print(ray.get_runtime_context().get_node_id(), file=file)
            if len(open("nodes.txt").readlines()) >= 3 and not os.path.exists("killed"):
                pathlib.Path("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return batch.normal() - batch.logits.amax(1)

class Failing(Watched):
    def score(self, batch):
        raise ValueError("no")

@oodbench.hookimpl
def oodbench_detectors():
    return {"watched": Watched, "failing": Failing}
"""


@pytest.mark.parametrize("first", [0, 1])
def test_shards_add_up(run, first):
    names = "msp", "energy", "knn", "maxlogit"
    results = [run(*names, shard=f"{first + index}/3", out="sharded") for index in range(3)]
    assert [bool(result.record.get("cells_left")) for result in results] == [True, True, False]
    assert results[-1].scores.equals(run(*names).scores)
    with pytest.raises(oodbench.InputError, match="I at most N"):
        run("msp", shard="4/3")


def test_two_ray_nodes_and_a_killed_worker(run, monkeypatch, tmp_path):
    monkeypatch.setattr("oodbench.runs.cells.chunks.SAMPLES", 16)
    Path("watched.py").write_text(WATCHED)
    names, options = ("watched", "knn", "failing"), {"plugins": ["watched.py"]}
    with private_nodes():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, object_store_memory=80_000_000, include_dashboard=False)
            assert cluster.address.startswith("127.0.0.1:")
            spread = run(*names, address=cluster.address, out="ray", **options)
        finally:
            cluster.shutdown()
    assert Path("killed").exists()
    assert len(set(Path("nodes.txt").read_text().split())) == 2
    assert spread.failed == {"failing": "ValueError: no"}
    shards = Path("cache/features").rglob("*.npy")
    assert sum(len(np.load(shard)) for shard in shards) == 240 + 60 + 40
    monkeypatch.setenv("OODBENCH_CACHE", str(tmp_path / "other"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        local = run(*names, **options)
    finally:
        torch.set_num_threads(threads)
    assert spread.scores["score"].to_numpy() == pytest.approx(local.scores["score"].to_numpy(), abs=1e-5)


def test_ddp_takes_the_steps_of_one_process(run):
    @dataclass
    class Regression(oodbench.Detector):
        devices: int = 1
        needs = {"images"}

        def setup(self):
            self.layer = torch.nn.Linear(64, 1)

        def fit(self, data):
            def loss(indices):
                Path(f"pid-{self.devices}-{os.getpid()}-{len(indices)}").touch()
                return (self.layer(data.train.take(indices).images.flatten(1)) - 1).square().mean()

            training = oodbench.Training(steps=30, batch_size=16, lr=0.01, devices=self.devices, validations=3)
            data.optimize(self.layer, loss, len(data.train), training)

        def score(self, batch):
            return self.layer(batch.images.flatten(1))[:, 0]

    result = run({"use": Regression(), "sweep": {"devices": [1, 2]}})
    assert not result.failed
    assert len(list(Path().glob("pid-2-*-8"))) == 2
    one, two = (scores_of(result, f"regression[devices={devices}]") for devices in (1, 2))
    assert two == pytest.approx(one, abs=1e-4)
