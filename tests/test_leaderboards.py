from pathlib import Path

import pytest

import oodbench
from oodbench.report import tables
from oodbench.report.board import Board
from oodbench.report.markdown import render

COMMITTED = sorted((Path(__file__).parents[1] / "leaderboards").glob("*/run.json"))


@pytest.mark.parametrize("folder", [file.parent for file in COMMITTED], ids=lambda folder: folder.name)
def test_a_committed_leaderboard_is_what_its_results_generate(folder):
    run = oodbench.load_run(folder)
    assert (folder / "leaderboard.md").read_text("utf-8") == render(Board(run.record, run.results))
    assert all((folder / figure).is_file() for figure in run.record["figures"])


def test_the_index_is_current():
    runs, index = [oodbench.load_run(file.parent) for file in COMMITTED], COMMITTED[0].parents[1] / "README.md"
    assert index.read_text("utf-8") == tables.index({run.out: Board(run.record, run.results) for run in runs}, index)
