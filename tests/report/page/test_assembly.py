"""What goes into report.html, its pictures, sites and the figures for papers. None of this needs a browser."""

import base64
import io
import itertools
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import TABLEAU_COLORS, to_hex, to_rgb
from PIL import Image

import oodbench
from made_up_run import made_up_run
from oodbench.report.content.answer import answer
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults
from oodbench.report.figures import charts
from oodbench.report.figures.colours import PALETTE, colours
from oodbench.report.page import thumbnails
from oodbench.report.writers import markdown
from oodbench.stats import levels
from oodbench.stats.score_matrix import ScoreMatrix
from tests.end_to_end.test_docs import blocks

ROOT = Path(__file__).parents[3]
SCORES = st.lists(st.floats(-1e9, 1e9) | st.integers(-3, 3).map(float), min_size=1, max_size=150).map(np.array)
SMALL = {"test": 30, "near": 30}


@given(SCORES, SCORES, st.integers(50, 400))
def test_levels_give_the_verdict_of_the_score_at_every_threshold(good, bad, limit):
    edges, scores = levels.histogram_edges(good, bad), np.concatenate([good, bad])
    thresholds = levels.choose_thresholds(good, bad, edges, limit)
    flagged = scores[:, None] > thresholds
    assert len(thresholds) <= limit
    assert (np.diff(edges) > 0).all() and np.isin(edges, thresholds).all()
    assert flagged[:, 0].all() and not flagged[:, -1].any()
    assert (flagged == (levels.levels(scores, thresholds)[:, None] > np.arange(len(thresholds)))).all()


def test_scores_are_lined_up_by_sample():
    def rows(detector, seed, names, scores):
        columns = {"detector": detector, "seed": seed, "fold": 0, "set": "test", "is_ood": False}
        return pd.DataFrame({"sample": list(names), "score": scores, **columns})

    scores = pd.concat([rows("a", 7, "xyyz", [1, 2, 3, 4]), rows("a", 0, "xyyz", 0), rows("b", 0, "yyx", [6, 7, 5])])
    matrix = ScoreMatrix.of(scores, ["a", "b"])
    assert (matrix.samples["sample"].tolist(), matrix.seeds) == (["x", "y", "y"], [7, 0])
    assert matrix.scores.tolist() == [[1, 2, 3], [5, 6, 7]]


def pictures_in(file):
    found = re.search('id="data-pictures">(.*?)</script>', Path(file).read_text("utf-8"))
    return json.loads(found[1]) if found else {}


def decoded(content, mode="L"):
    return np.asarray(Image.open(io.BytesIO(content)).convert(mode)).astype(float)


@pytest.mark.figures
def test_pictures_belong_to_their_samples_and_can_be_left_out(run, toy, rows, stages, cli, monkeypatch):
    toy["backbones"] = {"net": {"use": "frozen"}}
    run("patch_gaussian", plugins=[stages])
    monkeypatch.setattr("oodbench.report.figures.charts.draw", lambda *_: {})
    stored = pd.read_parquet("out/pictures.parquet").merge(pd.read_parquet("out/heat_maps.parquet"))
    assert len(stored) == len(pictures_in("out/report.html")) == 120
    for one in stored.itertuples():
        mask = decoded(Path(one.sample.replace(".png", "-mask.png")).read_bytes()) > 0
        assert np.abs(decoded(one.image) - decoded(Path(one.sample).read_bytes())).mean() < 6  # another's: 20
        assert bool(one.mask) == mask.any()
        if one.mask:
            line = decoded(one.mask, "RGBA")[..., 3]
            centre = (np.argwhere(line).mean(axis=0) + 0.5) * 32 / len(line) - 0.5
            assert centre == pytest.approx(np.argwhere(mask).mean(axis=0), abs=0.2)
            assert decoded(one.heat)[mask].mean() > decoded(one.heat)[~mask].mean()

    gallery = base64.b64encode(Path("out/figures/gallery.png").read_bytes()).decode()
    assert gallery in Path("out/report.html").read_text("utf-8")
    shutil.copytree("out", "published", ignore=shutil.ignore_patterns("*.parquet", "cells"))
    assert cli("report", "out", "out", "--out", "merged")[0] == 0
    assert pictures_in("merged/report.html") == pictures_in("out/report.html")
    assert cli("report", "out", "--out", "merged", "--no-pictures")[0] == 0
    assert cli("report", "out", "published", "--site", "site", "--no-pictures")[0] == 0
    for folder in ("merged", "out", "site/out", "site/published"):
        text = Path(folder, "report.html").read_text("utf-8")
        assert "image/webp" not in text and gallery not in text

    monkeypatch.setattr(
        "oodbench.report.page.assembly.MAX_BYTES", room := Path("out/report.html").stat().st_size + 20_000
    )
    cli("report", "out", "--pictures")
    assert 0 < len(pictures_in("out/report.html")) < 120
    assert Path("out/report.html").stat().st_size <= room
    for name in ("pictures", "heat_maps"):  # as the release stored its runs
        Path(f"out/{name}.parquet").unlink()
    cli("report", "out")
    assert [list(one["heat"]) for one in pictures_in("out/report.html").values()] == [["0"]] * 12


def shows_samples(file):
    text = Path(file).read_text("utf-8")
    gallery = base64.b64encode(Path("out/figures/gallery.png").read_bytes()).decode()
    return "image/webp" in text or gallery in text


@pytest.mark.figures
def test_pictures_leave_only_when_asked_for(run, toy, rows, stages, cli, monkeypatch):
    def gallery_alone(board, scores, store):
        (store.folder / "figures").mkdir()
        shutil.copyfile("img/0.png", store.folder / "figures/gallery.png")
        return {"figures/gallery.png": "The worst misses"}

    monkeypatch.setattr("oodbench.report.figures.charts.draw", gallery_alone)
    toy["backbones"] = {"net": {"use": "frozen"}}
    run("knn", plugins=[stages])
    assert cli("report", "out", "--site", "site")[0] == 0
    assert shows_samples("out/report.html")
    assert not shows_samples("site/out/report.html")
    assert {file.name for file in Path("site").rglob("*.*")} == {".nojekyll", "index.html", "report.html"}
    assert "picture files would be published" in cli("report", "out", "--site", ".")[2]

    cli("report", "out", "--no-pictures")
    cli("report", "out", "--site", "site")
    assert not shows_samples("out/report.html")
    cli("report", "out", "--out", "merged")
    assert not shows_samples("merged/report.html")
    run("knn", plugins=[stages])
    assert not shows_samples("out/report.html")

    cli("report", "out", "--site", "site", "--pictures")
    assert shows_samples("out/report.html")
    assert shows_samples("site/out/report.html")


@pytest.mark.figures
def test_with_little_room_the_worst_mistakes_keep_their_pictures(run, monkeypatch):
    monkeypatch.setattr("oodbench.report.figures.charts.draw", lambda *_: {})
    monkeypatch.setattr("oodbench.runs.publishing.pictures.MAX_PICTURES", 10)
    result = run("knn")
    good, bad = (side.sort_values("score")["sample"] for _, side in result.scores.groupby("is_ood"))
    assert set(pd.read_parquet("out/pictures.parquet")["sample"]) == {*good[-5:], *bad[:5]}
    assert "Sun" in result.record["rows"][0]["citation"]


def test_a_defect_of_one_pixel_keeps_its_outline():
    mask = np.zeros((2000, 3000), bool)
    mask[1000, 1500] = True
    assert np.argwhere(decoded(thumbnails.outline(mask, 300), "RGBA")[..., 3]).mean(axis=0).tolist() == [100, 150]


def test_the_answer_names_rivals_and_what_is_lacking():
    run = oodbench.load_run(ROOT / "leaderboards/visa_fryum")
    board = RunResults(run.record, run.results)
    reasons, others = answer(board).reasons, board.ranked[1:]
    assert [name for name in others if name in reasons["How sure"]] == list(filter(board.tied, others)) != []
    assert "good ones first" in reasons["To be surer"] and "several seeds" in reasons["To be surer"]


@pytest.mark.parametrize("name", ["run/report.html", "site/index.html", "site/run/report.html"])
def test_a_page_of_the_users_own_stays(cli, name):
    made_up_run(Path("run"), {"a": []}, SMALL)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("mine")
    status, _, error = cli("report", "run", "--site", "site")
    assert (status, "was not written by oodbench" in error, Path(name).read_text()) == (2, True, "mine")


def test_runs_of_one_name_get_a_page_each(cli):
    made_up_run(Path("x/run"), {"from_x": []}, SMALL)
    made_up_run(Path("y/run"), {"from_y": []}, SMALL)
    assert cli("report", "x/run", "y/run", "--site", "site")[0] == 0
    assert "from_x" in Path("site/run/report.html").read_text("utf-8")
    assert "from_y" in Path("site/run-2/report.html").read_text("utf-8")
    assert "is another run" in cli("report", "x/run", "--site", "y")[2]


def test_a_used_site_keeps_the_pages_of_other_results(cli):
    made_up_run(Path("monday/run"), {"first": []}, SMALL)
    made_up_run(Path("tuesday/run"), {"second": []}, SMALL)
    made_up_run(Path("extended/run"), {"first": [], "third": []}, SMALL)
    for day in ("monday", "tuesday", "extended"):
        assert cli("report", f"{day}/run", "--site", "site")[0] == 0
    assert "third" in Path("site/run/report.html").read_text("utf-8")
    assert "second" in Path("site/run-2/report.html").read_text("utf-8")
    links = re.findall(r'href="([\w-]+)/report.html"', Path("site/index.html").read_text("utf-8"))
    assert links == ["run", "run-2"]


def test_synthetic_results_are_called_so_wherever_they_are_shown(cli):
    store = made_up_run(Path("run"), {"a": [], "b": ["labels"]}, SMALL)
    real = {"source": "parts", "credit": "", "used": 30, "available": 30, "official": None, "hash": ""}
    store.write_record(store.read_record() | {"data": {"good": real, "bad": real | {"synthetic": True}}})
    terminal = cli("report", "run", "--site", "site", "--latex", "table.tex")[1]
    assert terminal.count("(synthetic defects)") == 2
    verdict = re.search('class="verdict">(.*?)</p>', Path("run/report.html").read_text("utf-8"))[1]
    assert verdict.startswith("On synthetic defects <strong>b</strong> is best")
    assert Path("site/index.html").read_text("utf-8").count("<td>synthetic</td>") == 2
    assert "made\\_up (synthetic defects)" in Path("table.tex").read_text()
    assert "on synthetic defects" in cli("compare", "run", "a", "b")[1]
    assert json.loads(cli("compare", "run", "a", "b", "--json")[1])[0]["synthetic"]


def test_the_footer_says_which_rows_have_other_seeds():
    run = oodbench.load_run(ROOT / "leaderboards/cifar10_airplane")
    assert "; seed 42 (seeds 42, 123, 456 for feature_cdm);" in markdown.write(
        leaderboard(RunResults(run.record, run.results))
    )


def test_the_thesis_figures_stand_beside_its_own_method_alone():
    published = yaml.safe_load((ROOT / "protocols/cifar10_airplane.yaml").read_text("utf-8"))["published"]
    assert {entry["detector"] for entry in published if "detector" in entry} == {"cdm"}


def test_a_run_from_elsewhere_cannot_put_other_files_on_its_page(cli):
    folder = shutil.copytree(ROOT / "leaderboards/visa_fryum", Path("run"))
    Path("private.png").write_bytes(b"private pixels!")
    record = json.loads((folder / "run.json").read_bytes())
    (folder / "run.json").write_text(json.dumps(record | {"rows": [], "figures": {"figures/../../private.png": "x"}}))
    assert cli("report", "run")[0] == 0
    assert base64.b64encode(b"private pixels!").decode() not in Path("run/report.html").read_text("utf-8")


def test_the_commands_of_the_docs_build_the_leaderboards(cli, monkeypatch):
    monkeypatch.setattr("oodbench.report.page.assembly._complete_citations", lambda *_: None)  # it imports every plugin
    shutil.copytree(ROOT / "leaderboards", "leaderboards", ignore=shutil.ignore_patterns("report.html"))
    made_up_run(Path("runs/parts"), {"a": []}, SMALL)
    for line in blocks("report.md", "sh")[0].splitlines():
        words = shlex.split(line, comments=True)[1:]
        assert cli(*(path for word in words for path in (Path().glob(word) if "*" in word else [word])))[0] == 0
    links = re.findall(r'href="(\w+/report.html)"', Path("site/index.html").read_text("utf-8"))
    assert len(links) == len(list(Path("leaderboards").glob("*/run.json")))
    assert all("data:image/png" in Path("site", link).read_text("utf-8") for link in links)


@pytest.mark.figures
def test_figures_for_papers(cli, monkeypatch):
    store = made_up_run(Path("run"), dict.fromkeys(["a", "b[k=1]", "b[k=2]", "c"], ()), SMALL | {"far": 30})
    record, drawn, save = store.read_record(), {}, charts._save
    for k in (1, 2):
        record["rows"][k] |= {"entry": "b", "swept": {"k": k}}
    store.write_record(record)

    def keep(board, some, store, suffix):
        drawn.update({f"{one.name}.{suffix}": one.figure for one in some})
        return save(board, some, store, suffix)

    monkeypatch.setattr(charts, "_save", keep)
    assert cli("report", "run")[0] == 0
    run = oodbench.load_run("run")
    colour_of = colours(RunResults(run.record, run.results))
    assert len(set(colour_of.values())) == 3
    for name in ("roc", "histograms", "sweep-1"):
        content = Path(f"run/figures/{name}.pdf").read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1]) == 3.25 * 72
        assert b"/Type3" not in content and b"/Subtype /Image" not in content  # publishers refuse both
        assert (
            min(text.get_fontsize() for text in drawn[f"{name}.pdf"].findobj(lambda x: hasattr(x, "get_fontsize"))) >= 7
        )
        assert base64.b64encode(content).decode() in Path("run/report.html").read_text("utf-8")
    for suffix in ("png", "pdf"):
        legend = drawn[f"roc.{suffix}"].legends[0]
        lines = {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.get_lines(), strict=True)}
        fills = {
            axes.get_title(): to_hex(axes.patches[1].get_facecolor()) for axes in drawn[f"histograms.{suffix}"].axes
        }
        assert lines == fills == {name: colour_of[name] for name in lines}
        assert drawn[f"sweep-1.{suffix}"].axes[1].lines[0].get_color() == colour_of["b[k=1]"]


@pytest.mark.parametrize("plane", [[0.11238, 0.88762, 0.00401], [0.29275, 0.70725, -0.02234]], ids=["protan", "deutan"])
def test_the_colours_differ_without_red_or_green_cones(plane):
    """The simulation is Viénot, Brettel and Mollon's, and the distance is CIE76's, in which 2.3 is just noticeable."""
    red, green, blue = plane
    simulate = np.array([[red, green, 0], [red, green, 0], [blue, -blue, 1]])
    to_xyz = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])  # white is 1

    def distance(*pair):
        x, y, z = np.cbrt(to_xyz @ (simulate @ np.array(list(map(to_rgb, pair))).T ** 2.2).clip(0, 1))
        return np.linalg.norm(np.diff([116 * y, 500 * (x - y), 200 * (y - z)]))

    assert min(itertools.starmap(distance, itertools.combinations(PALETTE, 2))) > 15
    assert min(itertools.starmap(distance, itertools.combinations(TABLEAU_COLORS, 2))) < 15  # matplotlib's own fail
