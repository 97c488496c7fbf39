"""results.csv of stored runs, and with plugins' metrics."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import oodbench
from made_up_run import made_up_run
from oodbench.registry import Registry
from oodbench.report.api import write_report
from tests.stats.support import STORED

PLUGIN = """
import oodbench

@oodbench.hookimpl
def oodbench_metrics():
    return {
        "lost": oodbench.Metric(lambda is_ood, score: (score[is_ood] < 1).mean(), "Lost <1", higher_is_better=False),
        "gap": lambda is_ood, score: score[is_ood].mean() - score[~is_ood].mean(),
        "flagged": oodbench.Metric(lambda is_ood, is_flagged: is_flagged.mean(), reads="verdicts"),
    }
"""


@pytest.fixture
def reported(cli):
    Path("mine.py").write_text(PLUGIN)
    made_up_run(Path("run"), {"a": [], "b": []}, {"test": 80, "odd": 60}, metrics=["lost", "gap", "flagged"])
    status, out, _ = cli("report", "run", "--plugin", "mine.py")
    assert status == 0
    assert "Lost <1" in out
    return oodbench.load_run("run")


def test_a_plugins_metrics_have_results_intervals_and_columns(reported):
    results = reported.results.query("detector == 'a' and set == 'odd'").set_index("metric")
    share = (reported.scores.query("detector == 'a' and is_ood")["score"] < 1).mean()
    assert results.loc["lost", "value"] == pytest.approx(share)
    exact = stats.binomtest(round(60 * share), 60).proportion_ci()
    assert results.loc["lost", ["ci_low", "ci_high"]].tolist() == pytest.approx(list(exact), abs=0.04)
    gap = results.loc["gap"]
    assert gap["ci_low"] < gap["value"] < gap["ci_high"]
    text = Path("run/leaderboard.md").read_text("utf-8")
    assert "| FPR95 ↓ | Lost &lt;1 ↓ | gap | flagged ↑ |" in text
    assert f"| {100 * share:.2f} (" in text
    assert f"| {gap['value']:.4g} ({gap['ci_low']:.4g} to " in text
    assert f"| {100 * results.loc['flagged', 'value']:.2f} (" in text


def test_a_stored_run_reports_them_without_the_plugin(reported, cli):
    before = Path("run/leaderboard.md").read_text("utf-8")
    Path("run/leaderboard.md").unlink()
    assert cli("report", "run")[0] == 0
    assert Path("run/leaderboard.md").read_text("utf-8") == before
    assert "Lost &lt;1 ↓" in Path("run/report.html").read_text("utf-8")
    key = ["detector", "set", "metric"]
    tables = [run.results.set_index(key).sort_index() for run in (reported, oodbench.load_run("run"))]
    pd.testing.assert_frame_equal(*tables)


def test_a_copy_keeps_them_without_the_plugin(reported, cli):
    assert cli("report", "run", "--out", "copy")[0] == 0
    assert "Lost &lt;1 ↓" in Path("copy/leaderboard.md").read_text("utf-8")


def test_a_merge_asks_for_the_plugin(reported, cli):
    assert cli("report", "run", "--out", "copy")[0] == 0
    status, _, error = cli("report", "run", "copy", "--out", "merged")
    assert status == 2
    assert "'lost' must be measured again" in error


def test_earlier_intervals_are_corrected_or_not_claimed():
    for name in ("kept", "published"):
        shutil.copytree(STORED / "run-v1", name)
    Path("published/scores.parquet").unlink()
    for name, corrected in (("kept", True), ("published", False)):
        assert ("p_seeds" in write_report(Path(name), Registry()).results) == corrected
        assert ("allows for their spread" in Path(name, "leaderboard.md").read_text("utf-8")) == corrected
