"""No finished row and no file of the user's is lost, and a run directory changes as a whole."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodbench
from tests.conftest import scores_of


@dataclass
class Brightness(oodbench.Detector):
    scale: float = 1

    needs = {"images"}

    def score(self, batch):
        return self.scale * batch.images.amax((1, 2, 3))


def row(name, scale=1):
    return {"use": Brightness(scale), "name": name}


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


def test_access_without_added_rows_is_pointed_out(run, cli):
    run(row("a"))
    status, out, _ = cli("report", "out", "--access", "labels")
    assert (status, "--access is ignored" in out) == (0, True)


def test_added_scores_outlast_a_repeated_run(run, cli):
    run(row("a")).scores[["sample", "score"]].to_csv("theirs.csv", index=False)
    assert "two rows cannot" in cli("report", "out", "--out", "m", "--add", "x=theirs.csv", "--add", "x=b.csv")[2]
    assert cli("report", "out", "--out", "m", "--add", "theirs=theirs.csv")[0] == 0
    with pytest.warns(UserWarning, match="earlier scores of theirs"):
        run(row("a"), out="m")
    theirs = pd.read_csv("theirs.csv", float_precision="round_trip")["score"]
    assert (scores_of(oodbench.load_run("m/earlier/1"), "theirs") == theirs).all()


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


@pytest.mark.parametrize("name", ["scores.parquet", "figures/roc.png", "logs/a-seed-0.csv", "results.csv"])
def test_files_that_are_not_ours_stay(run, name):
    (file := Path("out", name)).parent.mkdir(parents=True)
    file.write_text("mine")
    Path("out/cells").mkdir()  # a biologist's
    with pytest.raises(oodbench.InputError, match="Choose another --out"):
        run(row("a"))
    assert file.read_text() == "mine"


@pytest.mark.figures
def test_a_picture_added_to_a_run_stays(run, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("oodbench.report.figures.charts.draw", lambda *_: {})
        run(row("a"))
    (file := Path("out/figures/roc.png")).parent.mkdir()
    file.write_text("mine")
    with pytest.raises(oodbench.InputError, match="roc.png was not written by oodbench"):
        run(row("a"))
    assert file.read_text() == "mine"


def test_an_output_may_not_be_an_input(run, toy, rows, cli):
    toy["detectors"], toy["backbones"] = ["autoencoder"], {}
    run(overrides={"detectors.autoencoder.params": {"widths": [4], "training": {"steps": 2}}})
    oodbench.export("out", "autoencoder", "b.ood", quiet=True)
    assert cli("score", "b.ood", "img/0.png", "--out", "v.csv", "--overlays", "o")[0] == 0
    assert cli("score", "b.ood", "img/0.png", "--out", "v.csv", "--overlays", "o")[0] == 0
    Image.new("L", (20, 20)).save(next(Path("o").rglob("*.png")))
    assert cli("report", "out", "--out", "m")[0] == 0
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file() and "cache" not in file.parts}
    for command in (
        "score b.ood v.csv --out img/../v.csv",
        "score b.ood img/0.png --out v.csv --overlays o",
        "init labels.csv --good ok --out labels.csv --force",
        "report out --csv out/scores.parquet",
        "report out --csv t --latex t",
        "report m --out m",
    ):
        assert cli(*command.split())[0] == 2, command
    assert all(file.read_bytes() == content for file, content in before.items())


@pytest.mark.filterwarnings("ignore:.*are flagged")
def test_threads_that_share_a_bundle_get_their_own_scores(run, toy):
    toy["detectors"] = ["knn"]
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, images = oodbench.load("b.ood"), np.load("train.npz")["images"]
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda image: bundle.score(image)["score"][0], images))
    assert together == pytest.approx(bundle.score(images)["score"].to_numpy(), abs=1e-5)
