"""The best of many rows is also the luckiest, and reports allow for that."""

from pathlib import Path

import numpy as np
import pytest

import oodbench
from best_of_many import Setting, best_row, recommended
from made_up_run import made_up_run
from oodbench.report.content.run_results import RunResults
from oodbench.stats.intervals.selection import allowing_for_choice


@pytest.mark.parametrize(
    "setting", [Setting(20, 300, 300), Setting(20, 100, 15), Setting(20, 30, 8, views=10)], ids=str
)
def test_rows_that_all_guess_are_recommended_in_at_most_5_percent_of_runs(setting):
    above_chance, taken = recommended(setting, trials=400)
    assert taken <= 0.05
    assert taken < above_chance


def test_the_interval_of_the_best_row_holds_its_true_auroc():
    random = np.random.default_rng(0)
    results = [allowing_for_choice(best_row(Setting(20, 300, 300), random), 20) for _ in range(400)]
    assert np.mean([result["ci_low"] <= 0.5 <= result["ci_high"] for result in results]) >= 0.95


def test_a_real_winner_is_still_recommended():
    assert recommended(Setting(20, 300, 300, winner=0.65), trials=200)[1] >= 0.95


def test_no_report_takes_the_luckiest_guess(cli):
    store = made_up_run(Path("run"), {f"guess{number}": [] for number in range(20)}, {"test": 60, "near": 60})
    scores = store.read_table("scores")
    store.write_table("scores", scores.assign(score=np.random.default_rng(6).random(len(scores))))
    terminal = cli("report", "run", "--latex", "table.tex", "--index", "index.md")[1]
    run = oodbench.load_run("run")
    board = RunResults(run.record, run.results)
    assert board.main(board.ranked[0])["ci_low"] > 0.5  # on its own, this row would be taken
    assert "Take none yet" in Path("run/report.html").read_text("utf-8")
    for text in (terminal, Path("table.tex").read_text(), Path("run/leaderboard.md").read_text("utf-8")):
        assert "may be little or no better than guessing" in text
    assert "may be guessing" in Path("index.md").read_text("utf-8")
