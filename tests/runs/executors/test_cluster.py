"""Cells on Ray, on two nodes of this machine."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

from oodbench.runs.executors import cluster as executor
from oodbench.runs.executors.cluster import _calls_per_worker, private_nodes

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


@pytest.mark.slow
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
    local = run(*names, **options)
    assert spread.scores["score"].to_numpy() == pytest.approx(local.scores["score"].to_numpy(), abs=1e-5)


def test_the_retry_of_a_task_that_passed_its_limit_reports_that(monkeypatch):
    exited = threading.Event()
    monkeypatch.setattr(executor, "install", lambda *_: None)
    monkeypatch.setattr(executor, "call", lambda method, *arguments: method(*arguments))
    monkeypatch.setattr(os, "_exit", lambda _: exited.set())
    limit = executor._TimeLimit(0.01, Path("late"))
    assert executor._run_task("token", b"", limit, (exited.wait, 30))
    with pytest.raises(TimeoutError):
        executor._run_task("token", b"", limit, (int,))
    assert not limit.marker.exists()


@pytest.mark.parametrize(
    ("gpus", "nodes", "calls"),
    [(0, [0, 8], 0), (1, [0, 1, 1], 0), (0.5, [1], 0), (4, [4], 0), (1, [1, 2], 1), (1, [0], 1)],
)
def test_ray_keeps_a_worker_unless_its_gpu_could_change(gpus, nodes, calls):
    assert _calls_per_worker(gpus, nodes) == calls
