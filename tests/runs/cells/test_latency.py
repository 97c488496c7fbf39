"""Every row is timed on one sample. The clock is a counter that the work advances, so nothing is really timed."""

import json
import types
from pathlib import Path

import pytest

import oodbench
from oodbench.data.images.kind import Images
from oodbench.engine import latency
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.network import Network
from oodbench.engine.backbones.passes import to_inputs
from oodbench.line.bundle import card
from oodbench.report.content.latency import explanation
from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.latency import against_latency
from tests.support.line import export, run_plates

NEAREST = {"use": "patch_neighbours", "backbone": "net", "params": {"layers": ["layer2"]}}
KNN = {"use": "knn", "params": {"k": 1}}


@pytest.fixture(autouse=True)
def scheduler_counts(monkeypatch, tmp_path):
    """Until this file is written, the system does not say how long a thread has waited."""
    monkeypatch.setattr(latency, "SCHEDULER_COUNTS", tmp_path / "schedstat")
    return latency.SCHEDULER_COUNTS


@pytest.fixture
def clock(monkeypatch):
    """Resizing an image takes 3 ms, and passing it or a tile through a backbone 20 ms."""
    now = [0.0]
    monkeypatch.setattr(Accelerator, "hardware", lambda _: "Slow CPU, 2 cores, float32")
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
    assert all(
        text in board for text in ("Latency, ms", "| 23 |", "| 3 |", "1 thread of Slow CPU", "figures/latency.png")
    )
    assert "against the time for one sample" in Path("out/report.html").read_text("utf-8")
    assert "to its score in torch: 23 ms on 1 thread of Slow CPU." in "\n".join(card.lines(export("knn", "knn.ood")))


def test_rows_that_read_only_outputs_share_one_timing_of_their_backbone(clock, monkeypatch):
    passes = []
    monkeypatch.setattr(latency, "to_inputs", lambda *given: passes.append(1) or to_inputs(*given))
    assert milliseconds(run_plates(KNN, "mahalanobis")) == {"knn": 23, "mahalanobis": 23}
    assert 2 <= len(passes) <= 1 + latency.CALLS


def with_cells(**changes):
    """Returns the run in `out`, with these keys changed in the cells of each named row."""
    record = json.loads(Path("out/run.json").read_text("utf-8"))
    for row in record["rows"]:
        row["cells"][0] |= changes.get(row["name"], {})
    Path("out/run.json").write_text(json.dumps(record), "utf-8")
    result = oodbench.load_run("out")
    return RunResults(result.record, result.results)


def test_the_figure_can_be_read_and_has_the_rows_of_one_processor(clock):
    run_plates("brightest", KNN, "mahalanobis")
    run = with_cells(brightest={"hardware": "Fast CPU, 8 cores, float32"})
    assert "brightest on 1 thread of Fast CPU" in " ".join(explanation(run))
    for seconds in (0.00005, 0.002, 0.023, 0.03, 0.06, 30):
        (chart,) = against_latency(with_cells(knn={"latency_seconds": seconds}))
        (axes,) = chart.figure.axes
        assert axes.get_xlabel().endswith("on 1 thread of Slow CPU")
        assert set(axes.get_legend_handles_labels()[1]) == {"knn", "mahalanobis"}
        left, right = axes.get_xlim()
        assert 2 <= sum(left <= tick <= right for tick in axes.get_xticks()) <= 14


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


@pytest.mark.parametrize(
    ("waiting", "under_load", "expected"), [(0.13, False, 0.06), (0.13, True, 0.19), (0.5, False, 0.19)]
)
def test_waiting_for_a_core_counts_only_under_load(monkeypatch, scheduler_counts, waiting, under_load, expected):
    calls = []

    def call():
        calls.append(0.19)
        scheduler_counts.write_text(f"7 {round(len(calls) * waiting * 1e9)} 3\n")

    monkeypatch.setattr(latency, "time", types.SimpleNamespace(perf_counter=lambda: sum(calls)))
    assert latency.median_seconds(call, 60, under_load=under_load) == pytest.approx(expected)
