"""The figures that a run writes, for a screen and for a paper."""

import base64
import itertools
import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib.colors import to_hex

import oodbench
from made_up_run import made_up_run
from oodbench.report.content.run_results import RunResults
from oodbench.report.figures import charts
from oodbench.report.figures.colours import colours
from oodbench.report.figures.distributions import histograms
from oodbench.report.figures.latency import against_latency
from oodbench.report.figures.layout import PAPER_STYLE, SCREEN_STYLE
from oodbench.run_directory.store import RunStore
from tests.report.support import ROOT, SMALL, plain_record
from tests.support.products import run_products


@pytest.mark.figures
def test_figures_for_papers(cli, monkeypatch):
    store = made_up_run(Path("run"), dict.fromkeys(["a", "b[k=1]", "b[k=2]", "c"], ()), SMALL | {"far": 30})
    record = plain_record(store)
    drawn = {}
    save = charts._save
    for k in (1, 2):
        record["rows"][k] |= {"entry": "b", "swept": {"k": k}}
    store.write_record(record)

    def keep(run, some, store, suffix):
        drawn.update({f"{one.name}.{suffix}": one.figure for one in some})
        return save(run, some, store, suffix)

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


@pytest.mark.figures
def test_a_plain_entry_beside_a_sweep_of_the_same_title(run):
    result = run("knn", {"use": "knn", "sweep": {"k": [1, 3]}})
    assert len(result.table()) == 3
    assert Path("out/figures/sweep-1.png").is_file()


def test_many_long_names_leave_room_for_the_latency_plot_and_can_be_told_apart(cli):
    names = [f"flow_masks[mask=alternating,repetitions={number}]" for number in range(14)]
    store = made_up_run(Path("run"), dict.fromkeys(names, ()), SMALL)
    record = plain_record(store)
    for number, row in enumerate(record["rows"], 1):
        row["cells"][0] |= {"latency_seconds": number / 1000, "latency_threads": 1}
    store.write_record(record)
    assert cli("report", "run")[0] == 0
    with matplotlib.rc_context(SCREEN_STYLE):
        (chart,) = against_latency(RunResults.read(store))
        chart.figure.draw_without_rendering()
    (axes,) = chart.figure.axes
    assert axes.yaxis.label.get_window_extent().height < axes.get_window_extent().height
    assert len({bars.lines[0].get_marker() for bars in axes.containers}) == len(axes.containers) == 12


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_ticks_of_any_scores_are_whole_and_apart(scale):
    run = RunResults.read(RunStore(ROOT / "tests/stored/run-v1"))
    scores = RunStore(ROOT / "tests/stored/run-v1").read_table("scores")
    scores["score"] = scale * (12345 + scores["score"].rank(pct=True))
    with matplotlib.rc_context(PAPER_STYLE):
        figure = histograms(run, {run.best: scores}, paper=True).figure
        figure.draw_without_rendering()
    (axes,) = figure.axes
    labels = axes.get_xticklabels()
    assert [float(label.get_text()) for label in labels] == pytest.approx(axes.get_xticks(), rel=1e-10, abs=0)
    boxes = [label.get_window_extent() for label in labels]
    assert boxes and not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))


def test_a_histogram_parts_good_from_bad_where_each_variant_does():
    result = run_products()
    assert result.table().iloc[0, 0] == 1
    scores = result.scores.query("fold == 0 and variant != 'trial'")
    (axes,) = histograms(RunResults(result.record, result.results), {"brightest": scores}).figure.axes
    good, bad = (stairs.get_data().values.nonzero()[0] for stairs in axes.patches)
    assert scores.query("is_ood")["score"].min() < scores.query("not is_ood")["score"].quantile(0.9)
    assert good.max() < bad.min()
