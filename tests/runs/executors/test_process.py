"""Workers compute cells side by side. One that crashes or hangs fails only the cell that is to blame."""

from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from oodbench.runs.executors import process
from tests.runs.support import Stripe
from tests.support.cores import with_cores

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


def test_a_crash_or_a_hang_fails_alone(run, toy):
    Path("trouble.py").write_text(TROUBLE)
    hang = {"use": "trouble", "name": "hang", "params": {"kind": "hang"}, "seeds": [1]}
    result = run({"use": "trouble", "sweep": {"kind": ["crash", "none"]}}, hang, plugins=["trouble.py"], time_limit=3)
    assert result.failed == {
        "trouble[kind=crash]": "its process crashed (SIGSEGV)",
        "hang": "it passed the time limit of 3 s",
    }
    assert list(result.table().index) == ["trouble[kind=none]"]


KILLED_ONCE = """
import os, signal
from pathlib import Path
import numpy as np, scipy.linalg, torch
import oodbench

class Sums(oodbench.Detector):
    needs = {"features"}

    def fit(self, data):
        if not Path("killed").exists() and self.context.seed == 1:
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        values = np.random.default_rng(0).normal(size=400_000).astype(np.float32)
        sums = values @ values, scipy.linalg.blas.sdot(values, values), torch.from_numpy(values).square().sum()
        self.offset = sum(map(float, sums))  # the last bits of each would depend on its threads

    def score(self, batch):
        return batch.features.sum(1).double() + self.offset

@oodbench.hookimpl
def oodbench_detectors():
    return {"sums": Sums}
"""


def test_two_workers_share_their_backbones_outlive_a_kill_and_score_as_one(run, monkeypatch, capsys):
    Path("sums.py").write_text(KILLED_ONCE)
    options = {"plugins": ["sums.py"], "seeds": [0, 1]}
    with_cores(monkeypatch, 2)
    monkeypatch.setattr(process.memory, "free_bytes", lambda: 8_000_000_000)
    two = run("msp", "knn", "sums", executor="process", quiet=False, **options)
    messages = capsys.readouterr().err
    assert not two.failed
    assert "going on with one worker fewer" in messages
    assert messages.count("Training the backbone cnn") == 2
    assert sum(len(np.load(shard)) for shard in Path("cache/features").rglob("*.npy")) == 2 * (240 + 60 + 40)
    assert not list(Path("cache/features").glob("*team*"))

    monkeypatch.setenv("OODBENCH_CACHE", "other")
    with_cores(monkeypatch, 3)
    with threadpool_limits(3):
        one = run("msp", "knn", "sums", out="inline", **options)
    assert two.scores.equals(one.scores)


@pytest.mark.parametrize(
    ("cores", "free_gb", "at_once"),
    [
        (1, [100], [1]),
        (4, [100], [4]),
        (64, [100], [6]),
        (4, [2.5], [2]),
        (4, [0.5], [1]),
        (4, [100, 5, 5, 50], [4, 2]),
    ],
)
def test_workers_follow_the_cores_the_cells_and_the_memory(run, monkeypatch, cores, free_gb, at_once):
    """`at_once` lists how many are busy at the start, and after any were dismissed."""
    busy = set()
    counts = []

    class InThisProcess:
        """Makes its calls when it is asked for the fourth time."""

        calls_left = 0

        def __init__(self, worker, *_):
            self.worker = worker

        def begin(self, calls):
            self.calls, self.asked, self.running = calls, 0, Future()
            busy.add(self)

        def has_ended(self):
            self.asked += 1
            if self.asked < 4:
                return False
            self.running.set_result([call.method(self.worker, *call.arguments) for call in self.calls][-1])
            self.close()
            return True

        def close(self):
            busy.discard(self)

    readings = iter(free_gb)
    with_cores(monkeypatch, cores)
    monkeypatch.setattr(process, "WorkerProcess", InThisProcess)
    monkeypatch.setattr(process, "wait_briefly", lambda _: counts.append(len(busy)))
    monkeypatch.setattr(process.memory, "free_bytes", lambda: int(1e9 * next(readings, free_gb[-1])))
    result = run(Stripe(), seeds=range(6), executor="process")
    assert [counts[0], counts[3]] == [at_once[0], at_once[-1]]
    assert result.scores["seed"].nunique() == 6
