"""Merging runs on the same data, and refusing others."""

from pathlib import Path

import numpy as np
import pandas as pd

import oodbench
from made_up_run import made_up_run
from oodbench.run_directory.store import RunStore
from tests.conftest import stripes
from tests.report.support import SMALL, plain_record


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


def test_a_failed_row_gives_way_to_a_finished_one_in_either_order(cli):
    made_up_run(Path("finished"), {"a": []}, SMALL)
    store = made_up_run(Path("failed"), {"a": [], "b": []}, SMALL)
    record = plain_record(store)
    record["rows"][0] |= {"status": "failed", "reason": "it broke", "cells": []}
    store.write_record(record)
    store.write_tables({name: table[table["detector"] == "b"] for name, table in store.read_tables().items()})
    for runs in (["finished", "failed"], ["failed", "finished"]):
        assert cli("report", *runs, "--out", f"{runs[0]}-first")[0] == 0
        rows = RunStore(Path(f"{runs[0]}-first")).read_record().rows
        assert sorted((row.name, row.status) for row in rows) == [("a", "ok"), ("b", "ok")]
