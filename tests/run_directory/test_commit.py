"""A run directory changes as a whole, and replaces no file of the user's."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import oodbench
from tests.run_directory.support import row


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_two_runs_at_once_lose_nothing(run):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: run(row(name)), "ab"))
    assert {name for folder in ("out", "out/earlier/1") for name in oodbench.load_run(folder).table().index} == {
        "a",
        "b",
    }


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_a_kill_at_any_move_leaves_one_state(run, monkeypatch):
    run(row("old"))
    shutil.copytree("out", "start")
    replace = Path.replace
    for allowed in itertools.count():
        shutil.rmtree("out")
        shutil.copytree("start", "out")
        moves = itertools.count()

        def killed(self, target, moves=moves, allowed=allowed):
            if ".ready" in (*self.parts, target.name) and next(moves) == allowed:
                raise KeyboardInterrupt
            return replace(self, target)

        with monkeypatch.context() as patched:
            patched.setattr(Path, "replace", killed)
            try:
                run(row("new"))
                break
            except KeyboardInterrupt:
                pass
        texts = [f.read_text("utf-8") for f in Path("out").iterdir() if f.suffix in (".md", ".csv", ".json")]
        states = {"new," in text or "**new**" in text or '"new"' in text for text in texts}
        states |= {pd.read_parquet(f)["detector"][0] == "new" for f in Path("out").glob("[sc]*.parquet")}
        assert len(states) <= 1
        opened = oodbench.load_run("out")
        assert list(opened.table().index) == list(opened.scores["detector"].unique()) == ["new" if allowed else "old"]
        assert list(oodbench.load_run("out/earlier/1" if allowed else "out").table().index) == ["old"]
    assert allowed >= 7  # the staged folder and six files arrive


@pytest.mark.figures
def test_a_picture_added_to_a_run_stays(run, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("oodbench.report.figures.charts.draw", lambda *_: {})
        run(row("a"))
    (file := Path("out/figures/roc.png")).parent.mkdir()
    file.write_text("mine")
    with pytest.raises(oodbench.InputError, match="roc.png exists and is not a file of this run"):
        run(row("a"))
    assert file.read_text() == "mine"
