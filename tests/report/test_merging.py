"""Merging runs, external scores, comparisons and tables for papers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.conftest import stripes


def test_merged_runs_equal_one_run(run, cli):
    whole = run("msp", "knn", seeds=[0, 1])
    run("msp", "knn", seeds=[0], out="ann")
    run("msp", "knn", {"use": "energy"}, seeds=[0, 1], only=["msp", "knn"], out="bo")
    run({"use": "knn", "params": {"k": 1}}, out="cy")
    assert cli("report", "ann", "bo", "--out", "both")[0] == 0
    pd.testing.assert_frame_equal(oodbench.load_run("both").results, whole.results)
    assert cli("report", "both", "cy", "--out", "all")[0] == 0
    assert list(oodbench.load_run("all").table().index) == ["msp", "knn", "knn@cy"]
    assert "a run of its own" in cli("report", "ann", "--out", "bo")[2]


def test_a_merged_run_says_which_rows_had_another_profile(run, toy, cli):
    toy["profiles"] = {"smoke": {}}
    run("msp", out="ann")
    run("energy", out="bo", profile="smoke")
    assert cli("report", "ann", "bo", "--out", "both")[0] == 0
    assert "The rows from bo ran with the profile smoke." in Path("both/leaderboard.md").read_text()


def test_what_differs_is_named(run, cli):
    run("msp", out="a")
    run("msp", out="b", overrides={"data.holdout": 0.3, "data.test.limit": 30})
    np.savez("odd.npz", **stripes(40, [6, 7], 9))
    run("msp", out="c")
    error = cli("report", "a", "b", "--out", "m")[2]
    assert all(line in error for line in ("data.holdout: 0.2 against 0.3", "data.test: 60 against 30 samples"))
    assert cli("report", "a", "c", "--out", "m")[2].endswith(
        "differs:\n  data.ood.odd: as many samples, but other pixels, labels or order\n"
    )
    assert not Path("m").exists()


@pytest.mark.figures
def test_external_scores_and_exports(run, cli):
    result, name = run("msp", {"use": "knn", "name": "=k_1 & <b>|50%"}), "=k_1 & <b>|50%"
    theirs = result.scores.query("detector == 'msp'")[["sample", "score"]].sample(frac=1, random_state=0)
    theirs.to_csv("theirs.csv", sep=";", decimal=",", index=False)
    assert cli("report", "out", "--out", "m", "--add", "tool=theirs.csv", "--latex", "t.tex", "--csv", "t.csv")[0] == 0
    table = oodbench.load_run("m").table()
    assert table.loc["tool", "odd"] == table.loc["msp", "odd"]
    assert "With access that was not declared" in Path("m/leaderboard.md").read_text("utf-8")
    assert r"=k\_1 \& \textless{}b\textgreater{}\textbar{}50\% & " in Path("t.tex").read_text()
    wide = pd.read_csv("t.csv", index_col="detector")
    assert wide.loc[f"'{name}", "odd auroc"] == pytest.approx(table.loc[name, "odd"])
    theirs[1:].to_csv("theirs.csv", index=False)
    assert "no score for 1 of the 100" in cli("report", "out", "--out", "m", "--add", "tool=theirs.csv")[2]


def test_compare_is_delongs_test(run, cli):
    result = run("msp", "maxlogit", overrides={"backbones.cnn.training.steps": 8})
    placements = []
    for name in ("msp", "maxlogit"):
        good, bad = (
            rows["score"].to_numpy() for _, rows in result.scores[result.scores["detector"] == name].groupby("is_ood")
        )
        placements.append((np.sign(bad[:, None] - good) + 1) / 2)
    wins = placements[0] - placements[1]
    error = np.sqrt(wins.mean(0).var(ddof=1) / 60 + wins.mean(1).var(ddof=1) / 40)
    row = json.loads(cli("compare", "out", "msp", "maxlogit", "--json")[1])[0]
    assert row["difference"] == pytest.approx(wins.mean())
    assert error > 0
    assert (row["ci_high"] - row["ci_low"]) / 2 == pytest.approx(1.96 * error, rel=0.05)
    assert "Did you mean 'msp'" in cli("compare", "out", "mps", "maxlogit")[2]
