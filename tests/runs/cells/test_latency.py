"""Every row is timed on one sample. The clock is a counter that the work advances, so nothing is really timed."""

import json
import types
from pathlib import Path

import pytest

import oodbench
from oodbench.data.images.kind import Images
from oodbench.engine import latency
from oodbench.engine.backbones.network import Network
from oodbench.engine.backbones.passes import to_inputs
from oodbench.line.bundle import card
from tests.support.line import export, run_plates

NEAREST = {"use": "patch_neighbours", "backbone": "net", "params": {"layers": ["layer2"]}}
KNN = {"use": "knn", "params": {"k": 1}}


@pytest.fixture
def clock(monkeypatch):
    """Resizing an image takes 3 ms, and passing it or a tile through a backbone 20 ms."""
    now = [0.0]
    monkeypatch.delenv("OODBENCH_LATENCY")
    monkeypatch.setattr(latency, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))

    def charge(owner, method, seconds):
        original = getattr(owner, method)

        def charged(self, given, *others):
            now[0] += seconds(given)
            return original(self, given, *others)

        monkeypatch.setattr(owner, method, charged)

    charge(Images, "decode", lambda _: 0.003)
    charge(Network, "_run", lambda inputs: 0.02 * len(inputs))


def milliseconds(result):
    return (1000 * result.cells.set_index("detector")["latency_seconds"]).round(6).to_dict()


@pytest.mark.figures
def test_it_counts_the_resizing_and_a_pass_that_no_cache_spares(clock):
    result = run_plates(NEAREST, KNN, "brightest")
    assert milliseconds(result) == {"patch_neighbours": 23, "knn": 23, "brightest": 3}
    board = Path("out/leaderboard.md").read_text("utf-8")
    assert all(text in board for text in ("Latency, ms", "| 23 |", "| 3 |", "on 1 thread", "figures/latency.png"))
    assert "against the time for one sample" in Path("out/report.html").read_text("utf-8")
    assert "to its score in torch: 23 ms on 1 thread." in "\n".join(card.lines(export("knn", "knn.ood")))


def test_rows_that_read_only_outputs_share_one_timing_of_their_backbone(clock, monkeypatch):
    passes = []
    monkeypatch.setattr(latency, "to_inputs", lambda *given: passes.append(1) or to_inputs(*given))
    assert milliseconds(run_plates(KNN, "mahalanobis")) == {"knn": 23, "mahalanobis": 23}
    assert 2 <= len(passes) <= 1 + latency.CALLS


def test_it_counts_all_the_tiles_of_an_image(clock):
    result = run_plates(NEAREST, size=[32, 48], tile=32)
    assert milliseconds(result) == {"patch_neighbours": 43}


def test_a_row_that_fails_on_one_sample_keeps_its_scores(toy, monkeypatch):
    class NeedsTwo(oodbench.Detector):
        needs = {"images"}

        def score(self, batch):
            return batch.images.mean((1, 2, 3)).unsqueeze(1).squeeze()

    monkeypatch.delenv("OODBENCH_LATENCY")
    result = oodbench.run(toy, detectors=[NeedsTwo()], out="out", quiet=True)
    (row,) = json.loads(Path("out/run.json").read_text("utf-8"))["rows"]
    assert not result.failed
    assert "it has no latency" in row["notes"][0]
    assert "Latency" not in Path("out/leaderboard.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("durations", "budget", "expected", "calls"),
    [([1, 0.3, 0.1, 0.2, 0.5, 0.4, 9], 60, 0.3, 6), ([1, 0.3, 0.1], 0.05, 0.3, 2), ([7, 1], 2, 7, 1)],
)
def test_the_first_call_warms_up_and_the_calls_are_bounded(monkeypatch, durations, budget, expected, calls):
    spent = []
    monkeypatch.setattr(latency, "time", types.SimpleNamespace(perf_counter=lambda: sum(spent)))
    assert latency.median_seconds(lambda: spent.append(durations[len(spent)]), budget) == pytest.approx(expected)
    assert len(spent) == calls
