"""`rank_by`: every report follows the one metric that ranks the rows."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

import oodbench
from made_up_run import made_up_run
from oodbench.report.content.run_results import RunResults
from oodbench.run_directory.store import RunStore

PLUGIN = """
import oodbench

def cost(is_ood, score):
    return 1000 * (score[is_ood] < 1.5).mean()

@oodbench.hookimpl
def oodbench_metrics():
    return {
        "cost": oodbench.Metric(cost, "Cost", higher_is_better=False, percent=False),
        "least": oodbench.Metric(lambda is_ood, score: score[is_ood].min(), "Least", percent=False, interval=None),
        "bare": cost,
    }
"""


class Flat(oodbench.Detector):
    needs = {"images"}

    def score(self, batch):
        return batch.images.amax((1, 2, 3))


@dataclass
class Hot(Flat):
    sign: int = 1

    def score(self, batch):
        return oodbench.Scores(super().score(batch), self.sign * batch.images[:, 0])


def two_kinds(rank_by):
    """`spiky` is perfect but for a tenth of the outliers, so it has the best AUROC and the worst FPR95."""
    Path("mine.py").write_text(PLUGIN)
    store = made_up_run(Path("run"), {"spiky": [], "even": [], "twin": []}, {"test": 300, "odd": 300}, rank_by=rank_by)
    scores = store.read_table("scores")
    noise = np.random.default_rng(1).normal(size=600)
    is_ood = np.arange(600) >= 300
    spiky = noise + np.where(np.arange(600) % 10, 9, -1) * is_ood
    even = noise + 1.5 * is_ood
    store.write_table("scores", scores.assign(score=np.concatenate([spiky, even, even + 0.1 * noise[::-1]])))
    record = store.read_record()
    for number, row in enumerate(record.rows):
        row.entry, row.swept = "sweep", {"k": number}
    store.write_record(record)
    return store


def report(cli, *options):
    status, out, error = cli("report", "run", *options)
    assert status == 0, error
    return RunResults.read(RunStore(Path("run"))), out, Path("run/leaderboard.md").read_text("utf-8")


def test_every_report_follows_fpr95(cli):
    scores = two_kinds("fpr95").read_table("scores")
    expected = {}
    for name, own in scores.groupby("detector"):
        flagged, caught, _ = roc_curve(own["is_ood"], own["score"], drop_intermediate=False)
        expected[name] = flagged[caught >= 0.95][0]
    run, out, text = report(cli, "--latex", "t.tex", "--csv", "t.csv", "--site", "site")
    best, second, last = sorted(expected, key=expected.get)
    assert run.ranked == [best, second, last] == list(pd.read_csv("t.csv")["detector"])
    assert max(run.ranked, key=lambda name: run.main(name, "auroc")["value"]) == last == "spiky"
    assert [run.tied(name) for name in run.ranked] == [False, True, False]
    assert oodbench.load_run("run").table()["odd"].to_dict() == pytest.approx(expected)
    assert "FPR95 on odd" in out
    assert f"**{best}**, {100 * expected[best]:.2f} (" in text
    assert "| # | Detector | FPR95 ↓ | AUROC ↑ |" in text
    assert text.count("| better |") == 2
    assert "It has the lowest FPR95" in Path("run/report.html").read_text("utf-8")
    assert "FPR95</th>" in Path("site/index.html").read_text("utf-8")
    (line,) = [line for line in Path("t.tex").read_text().splitlines() if line.startswith(second)]
    assert [r"\approx" in cell for cell in line.split(" & ")] == [False, True, False]
    compared = oodbench.compare("run", best, last).iloc[0]
    assert compared["difference"] == pytest.approx(expected[best] - expected[last])
    assert compared["ci_low"] < compared["difference"] < compared["ci_high"] < 0


def test_a_plugins_metric_ranks_in_its_own_unit_also_without_the_plugin(cli):
    two_kinds("cost")
    run, _, text = report(cli, "--plugin", "mine.py")
    assert (run.best, run.tied("even")) == ("spiky", False)
    assert run.as_chosen("spiky")["ci_low"] < run.main("spiky")["ci_low"] < 100 < run.as_chosen("spiky")["ci_high"]
    assert "**spiky**, 100 (" in text
    assert text.count("| worse |") == 2
    assert report(cli)[2] == text
    tested, stored = (
        json.loads(cli("compare", "run", "even", "spiky", "--json", *more)[1])[0] for more in (["--plugin=mine.py"], [])
    )
    assert tested["difference"] == pytest.approx(stored["difference"])
    assert (tested["p"] < 0.001, stored["p"]) == (True, None)
    assert "Cost (lower is better)" in cli("compare", "run", "even", "spiky")[1]


def test_a_metric_without_an_interval_claims_no_lead(cli):
    two_kinds("least")
    run, _, text = report(cli, "--plugin", "mine.py", "--latex", "t.tex")
    assert run.ranked[-1] == "spiky"
    assert "Least has no interval and no test" in text
    assert "nan" not in text.split()
    assert "clearly ahead" not in Path("run/report.html").read_text("utf-8")
    assert "Differences are not tested" in Path("t.tex").read_text()


def test_a_row_without_a_threshold_is_not_ranked_by_verdicts(cli):
    store = two_kinds("f1")
    store.write_table("calibration", store.read_table("calibration").query("detector != 'spiky'"))
    run, _, text = report(cli, "--latex", "t.tex")
    assert run.ranked[-1] == "spiky"
    assert run.main("even")["ci_low"] < run.value("even") < run.main("even")["ci_high"]
    assert "Not ranked, for lack of F1, which needs a threshold: spiky." in text
    assert "| – | spiky | – |" in text
    assert "do not both have f1" in cli("compare", "run", "even", "spiky")[2]


def test_a_metric_that_no_row_has_leaves_auroc(cli):
    two_kinds("aurc")
    run, out, _ = report(cli)
    assert run.best == "spiky"
    assert "No row has AURC" in out
    result = oodbench.load_run("run")
    assert result.table().loc["spiky", "odd"] == run.value("spiky")


def test_pixels_rank_the_rows_that_have_heat_maps(run, toy, rows, cli):
    toy["rank_by"] = "aupro"
    toy["data"]["folds"] = 2
    result = run(Flat, {"use": Hot, "sweep": {"sign": [-1, 1]}})
    ranked = RunResults(result.record, result.results)
    assert ranked.ranked == ["hot[sign=1]", "hot[sign=-1]", "flat"]
    assert cli("report", "out", "--latex", "t.tex")[0] == 0
    compared = oodbench.compare("out", *ranked.ranked[:2])
    assert compared["difference"].tolist() == pytest.approx([1])


@pytest.mark.parametrize(
    ("rank_by", "message"),
    [("fpr", "rank_by: unknown metric 'fpr'"), ("bare", "which way is better"), ("aupro", "only a data.table")],
)
def test_what_cannot_rank_is_refused_before_any_work(run, toy, rank_by, message):
    Path("mine.py").write_text(PLUGIN)
    toy["rank_by"] = rank_by
    with pytest.raises(oodbench.InputError, match=message):
        run("msp", plugins=["mine.py"])
    assert not Path("out").exists()
