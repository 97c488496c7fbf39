"""The export commands on report.html: each works, and its card says what the page said."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import oodbench
from false_alarms import PLUGINS, Factory, fixed_roles
from tests.report.support import numbers
from tests.support.products import run_products, save_products


@pytest.fixture
def factory():
    shutil.copy(PLUGINS[0], "mine.py")
    return Factory(np.random.default_rng(1))


def run(data, *detectors):
    protocol = {"version": 1, "input": {"size": 8, "channels": 1}, "data": data, "detectors": list(detectors)}
    return oodbench.run(protocol, plugins=["mine.py"], out="runs/a", quiet=True, device="cpu")


def exported(page, box, cli, monkeypatch):
    """Runs the command in a box of the page, as it says: in the run's directory. Returns the bundle's manifest."""
    with monkeypatch.context() as patch:
        patch.chdir("runs/a")
        status, card, error = cli(*shlex.split(page.inner_text(box))[1:])
    assert status == 0, error
    rows = len(oodbench.load_run("runs/a").table())
    assert (f"The interval allows for picking from {rows} rows." in " ".join(card.split())) == (rows > 1)
    return oodbench.load("runs/a/model.ood", plugins=["mine.py"]).manifest


def assert_as_promised(page, box, cli, monkeypatch):
    manifest = exported(page, box, cli, monkeypatch)
    said = page.inner_text(f"{box}-gives")
    threshold = manifest["threshold"]
    miss = (manifest["tested"] or threshold)["miss"]
    assert numbers(said)[0] == pytest.approx(threshold["value"], rel=5e-5)
    assert re.search(r"False alarms: ([\d.]+)%", said)[1] == f"{100 * threshold['false_alarm']['value']:.2f}"
    assert re.search(r"Misses: ([\d.]+)%", said)[1] == f"{100 * miss['value']:.2f}"
    return manifest


@pytest.mark.parametrize("design", ["fixed split", "cross-validation", "views", "leave-one-out"])
def test_the_commands_give_what_the_page_says(design, factory, visit, cli, monkeypatch):
    data = {
        "fixed split": lambda: fixed_roles({"images": factory.parts(300)}, {"images": factory.parts(90)}, factory),
        "cross-validation": lambda: factory.table(good=60),
        "views": lambda: factory.table(good=45, views=3),
        "leave-one-out": lambda: factory.table(good=10) | {"leave_one_out": True, "holdout": 0},
    }[design]()
    page = visit(run(data, "greedy" if design == "cross-validation" else "nearest").out / "report.html")
    manifest = assert_as_promised(page, "#export-false-alarm", cli, monkeypatch)
    assert manifest["threshold"]["target"] == (0.1 if design == "leave-one-out" else 0.05)
    assert ("folds' fits" in page.inner_text("#as-exported")) == (design != "fixed split")
    if design == "fixed split":
        assert float(page.inner_text("#threshold-value")) == pytest.approx(manifest["threshold"]["value"], rel=5e-5)
        assert numbers(page.inner_text("#false-alarms .count"))[0] == manifest["tested"]["false_alarm"]["events"]
        assert page.is_hidden("#export-recall")
    else:
        misses, alarms = (manifest["threshold"][rate] for rate in ("miss", "false_alarm"))
        answer = page.inner_text("body")
        assert f"{misses['value']:.2%} of the {misses['samples']} bad samples pass" in answer
        assert f"up to {misses['high']:.1%} of its bad parts pass, and up to {alarms['high']:.1%} of its good" in answer
        assert_as_promised(page, "#export-recall", cli, monkeypatch)
    for key in ("End", "Home"):
        page.press("#slider", key)
        target = assert_as_promised(page, "#export-false-alarm", cli, monkeypatch)["threshold"]["target"]
    assert target >= 0.4


def test_the_printed_threshold_gives_the_printed_counts(factory, visit):
    result = run(fixed_roles({"images": factory.parts(300)}, {"images": factory.parts(90)}, factory), "nearest")
    page = visit(result.out / "report.html")
    is_ood, scores = result.scores["is_ood"], result.scores["score"]
    page.press("#slider", "Home")
    for _ in range(25):
        is_flagged = scores > float(page.inner_text("#threshold-value"))
        assert numbers(page.inner_text("#false-alarms .count"))[0] == (is_flagged & ~is_ood).sum()
        assert numbers(page.inner_text("#misses .count"))[0] == (~is_flagged & is_ood).sum()
        page.press("#slider", "ArrowRight")


def test_no_figures_where_export_fits_again_and_no_command_where_it_refuses(factory, visit, cli, monkeypatch):
    page = visit(run(factory.table(good=12), "nearest").out / "report.html")
    assert page.inner_text("#export-false-alarm-gives") == ""
    assert exported(page, "#export-false-alarm", cli, monkeypatch)["threshold"]["leave_one_out"]
    Path("runs/a/model.ood").unlink()
    data = fixed_roles({}, {"images": factory.parts(30)}, factory)
    del data["train"]
    Path("mine.py").write_text(Path("mine.py").read_text().replace("data.train.map(flat).sum(0)", "torch.zeros(64)"))
    Path("mine.py").write_text(Path("mine.py").read_text().replace("= len(data.train)", "= 1"))
    page = visit(run(data, "centre").out / "report.html")
    assert page.is_hidden("#commands")
    assert "Give data.validation" in page.inner_text("#about-export")


@pytest.mark.parametrize("table", [{"split": "split"}, {}], ids=["fixed split", "cross-validation"])
def test_the_line_stands_for_each_variants_own_threshold(table, visit, cli, monkeypatch):
    save_products("products", {"smooth": 80, "rough": 80, "trial": 2})
    result = run_products(table=table)
    page = visit("out/report.html")
    assert page.inner_text("#threshold-origin").startswith("each variant's own")
    by_variant = result.results[result.results["set"].str.startswith("by:type=")]
    for box, metric, side in (("#false-alarms", "false_alarm_rate", "n_id"), ("#misses", "miss_rate", "n_ood")):
        rates = by_variant[by_variant["metric"] == metric]
        assert numbers(page.inner_text(f"{box} .count"))[0] == round((rates["value"] * rates[side]).sum())
    page.press("#slider", "Home")
    monkeypatch.chdir("out")
    assert cli(*shlex.split(page.inner_text("#export-false-alarm"))[1:])[0] == 0
    manifest = oodbench.load("model.ood", plugins=["../plates.py"]).manifest
    said = page.inner_text("#export-false-alarm-gives")
    assert f"False alarms: {manifest['threshold']['false_alarm']['value']:.2%}" in said
    assert f"Misses: {(manifest['tested'] or manifest['threshold'])['miss']['value']:.2%}" in said
    assert manifest["threshold"]["target"] >= 0.4
