"""No finished row is lost when a run directory gets its next state."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.conftest import scores_of
from tests.run_directory.support import row


@pytest.mark.parametrize(
    "again",
    [
        lambda run: run(row("a"), row("b", 2)),
        lambda run: run(row("a")),
        lambda run: run(row("a"), row("b", 2), only="a"),
        lambda run: run(row("a"), row("b", np.nan)),
        lambda run: run(row("a"), row("b") | {"seeds": [7]}),
    ],
    ids=["changed", "removed", "only", "failed", "other seed"],
)
def test_a_row_that_goes_is_named_and_kept(run, again):
    first = run(row("a"), row("b"))
    with pytest.warns(UserWarning, match=r"earlier scores of b are .*earlier.1"):
        again(run)
    kept = oodbench.load_run("out/earlier/1")
    assert kept.scores.equals(first.scores)
    assert kept.results.equals(first.results)


def test_nothing_is_kept_when_nothing_goes(run, cli):
    run(row("a"))
    run(row("a"), row("b"), seeds=[0, 1])
    assert cli("report", "out")[0] == 0
    assert not Path("out/earlier").exists()


def test_added_scores_outlast_a_repeated_run(run, cli):
    run(row("a")).scores[["sample", "score"]].to_csv("theirs.csv", index=False)
    assert "two rows cannot" in cli("report", "out", "--out", "m", "--add", "x=theirs.csv", "--add", "x=b.csv")[2]
    assert cli("report", "out", "--out", "m", "--add", "theirs=theirs.csv")[0] == 0
    with pytest.warns(UserWarning, match="earlier scores of theirs"):
        run(row("a"), out="m")
    theirs = pd.read_csv("theirs.csv", float_precision="round_trip")["score"]
    assert (scores_of(oodbench.load_run("m/earlier/1"), "theirs") == theirs).all()
