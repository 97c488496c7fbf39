"""The command `run`, and what the commands import."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import oodbench
from oodbench.stats.metrics.separation import METRICS


@pytest.mark.figures
def test_digits_from_the_command_line(cli):
    status, out, _ = cli("run", "digits", "--profile", "smoke", "--offline")
    folder = Path("runs/digits-smoke")
    scores, results = pd.read_parquet(folder / "scores.parquet"), pd.read_csv(folder / "results.csv")
    assert status == 0
    assert "leaderboard.md" in out
    assert list(scores)[:7] == ["detector", "seed", "fold", "set", "sample", "is_ood", "score"]
    rows = scores[(scores["detector"] == "energy") & (scores["set"] != "outlier_digits")]
    stored = results[(results["detector"] == "energy") & (results["set"] == "new_digits")].set_index("metric")
    assert stored["value"][list(METRICS)].to_dict() == pytest.approx(
        oodbench.compute_metrics(rows["is_ood"], rows["score"])
    )
    assert 0.7 < stored["ci_low"]["auroc"] < stored["value"]["auroc"] < stored["ci_high"]["auroc"]
    board = (folder / "leaderboard.md").read_text("utf-8")
    assert "oodbench run digits --profile smoke" in board
    assert all(f"figures/{file.name}" in board for file in (folder / "figures").iterdir())
    (folder / "leaderboard.md").unlink()
    assert "torch" not in imported_by("report", str(folder))
    assert (folder / "leaderboard.md").read_text("utf-8") == board


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "oodbench", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_quick_commands_import_nothing_heavy(argument):
    modules = imported_by(argument)
    assert "typer" in modules
    assert not modules & {"torch", "pandas", "numpy"}
