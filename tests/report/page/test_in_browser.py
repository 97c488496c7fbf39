"""report.html in a browser: each panel is driven as a reader would, and its numbers are compared with Python's."""

import csv
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import oodbench
from browsers import FIREFOX
from made_up_run import made_up_run
from oodbench.registry import Registry
from oodbench.report.api import write_report
from oodbench.stats.thresholds.conformal import Rate
from page_speed import SWEEP, wrong_counts
from tests.data.vectors.support import measurements, protocol_of
from tests.data.vectors.support import run as run_vectors
from tests.line.station.support import wait_until
from tests.report.support import ROOT, SMALL, decoded, numbers, plain_record
from tests.support.mislabelled import PLANTED, Suspicious, write_parts, write_review

AWKWARD = "</script><img src=x onerror=alert(1)>\"'&amp;<!--{{ 7*7 }}"
DETECTORS = {"weak": [], "fair": [], "good": [], "tutored": ["labels"]}
PHONE = {"width": 360, "height": 700}
# Notes the box of each number that is drawn on a chart, since it was last cleared.
NOTE_TICKS = """
const { clearRect, fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...box) {
  this.canvas.ticks = [];
  clearRect.apply(this, box);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const size = this.measureText(text);
  const box = [x - size.actualBoundingBoxLeft, x + size.actualBoundingBoxRight];
  if (text && !Number.isNaN(Number(text))) this.canvas.ticks.push([text, this.textAlign, ...box]);
  fillText.call(this, text, x, y);
};"""


def reported(store):
    write_report(store.folder, Registry())
    return oodbench.load_run(store.folder)


@pytest.fixture(scope="module")
def ood_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    published = [{"method": "Theirs", "source": "A paper", "values": {"near": 0.9123}, "detector": "fair"}]
    sizes = {"test": 150, "near": 120, "other": 60}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OODBENCH_CACHE", str(folder / "cache"))
        patch.setattr("oodbench.report.figures.charts.draw", lambda *_: {})
        return reported(made_up_run(folder / "run", DETECTORS, sizes, headline="near", published=published))


def scores_on(run, detector, *sets):
    return run.scores[(run.scores["detector"] == detector) & run.scores["set"].isin(["test", *sets])]


def threshold(page):
    return float(page.get_attribute("#threshold-value", "title"))


def names_in(page, selector):
    while (more := page.locator(f"{selector} .more")).is_visible():
        more.click()
    return page.locator(f"{selector} .name").all_text_contents()


def type_in(page, field, value):
    """In Firefox, `fill` would add to what a number's field holds."""
    page.press(field, "ControlOrMeta+a")
    page.keyboard.type(str(value))


def download(page, button):
    """Clicks a button, and keeps what it saves as label-review.csv. Firefox tells Playwright of no download."""
    if FIREFOX:
        page.evaluate("() => { URL.createObjectURL = (blob) => { window.saved = blob; return 'data:,'; }; }")
        page.click(button)
        Path("label-review.csv").write_bytes(bytes(page.evaluate("async () => [...await saved.bytes()]")))
        return
    with page.expect_download() as saving:
        page.click(button)
    saving.value.save_as("label-review.csv")


def assert_in_view(cells):
    """Asserts that the window holds the whole width of each."""
    sides = cells.evaluate_all("(all) => all.map((cell) => cell.getBoundingClientRect()).map((r) => [r.left, r.right])")
    assert sides and np.min(sides) >= 0 and np.max(sides) <= cells.page.viewport_size["width"]


def assert_rates(page, rows, limit):
    for box, side in (("#false-alarms", rows[~rows["is_ood"]]), ("#misses", rows[rows["is_ood"]])):
        rate = Rate.of(((rows["score"] > limit)[side.index] != side["is_ood"]).to_numpy(), side["group"].to_numpy())
        assert numbers(page.inner_text(f"{box} .count")) == [rate.events, rate.samples]
        assert numbers(page.inner_text(f"{box} strong")) == pytest.approx([100 * rate.value], abs=0.0051)
        low, high = numbers(page.inner_text(f"{box} .range"))[1:3]
        assert low - 1e-6 <= 100 * rate.interval()[0] < low + 0.01
        assert high - 0.01 < 100 * rate.interval()[1] <= high + 1e-6


def test_the_answer_and_the_ranking(visit, ood_run):
    page, aurocs = visit(ood_run.out / "report.html"), ood_run.table()["near"]
    assert page.inner_text(".verdict") == f"Take {aurocs.idxmax()}."
    assert f"{100 * aurocs.max():.2f}" in page.inner_text(".answer")

    def groups():
        return [table.locator(".opener:visible").all_inner_texts() for table in page.locator(".ranking").all()]

    best_first = list(aurocs.drop("tutored").sort_values(ascending=False).index)
    assert groups() == [best_first, ["tutored"]]
    for title, order in (("AUROC", best_first), ("AUROC", best_first[::-1]), ("FPR95", best_first)):
        page.locator(".ranking th button", has_text=title).last.click()
        assert groups() == [order, ["tutored"]]
    page.locator(".ranking th button", has_text="Detector").first.click()
    assert groups() == [["fair", "good", "weak"], ["tutored"]]
    page.check("#row-leading")
    assert "weak" not in groups()[0] and "good" in groups()[0] and groups()[1] == ["tutored"]
    page.uncheck("#row-leading")
    page.fill("#row-search", "FAI")
    assert groups() == [["fair"], []]

    row = page.locator(".ranking tbody:visible")
    result = ood_run.results.set_index(["detector", "set", "metric"]).loc["fair", "near", "auroc"]
    shown = numbers(row.locator(".interval").first.inner_text())
    assert shown == pytest.approx(100 * result[["value", "ci_low", "ci_high"]].to_numpy(float), abs=0.1)
    assert row.locator(".published").inner_text() == "published, in other settings: 91.23"
    assert "Citation" not in row.inner_text()
    row.locator(".opener").click()
    assert all(text in row.inner_text() for text in ("k: 5", "2 ms per image", "Random scores", "ROC on other"))
    assert row.locator("canvas").count() == 2


def test_a_value_without_an_interval_sorts_among_the_others(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    interval = page.locator('.ranking tr:has(.opener:has-text("weak")) .interval').first
    interval.evaluate("(span) => span.replaceWith(span.textContent.split(' ')[0])")  # as such a value is written
    page.locator(".ranking th button", has_text="AUROC").last.click()
    best_first = ood_run.table()["near"].drop("tutored").sort_values(ascending=False).index.tolist()
    assert page.locator(".ranking").first.locator(".opener").all_inner_texts() == best_first


def test_dragging_the_threshold(visit, ood_run):
    page, rows = visit(ood_run.out / "report.html"), scores_on(ood_run, "fair", "near")
    page.select_option("#detector", label="fair")
    for box, metric in (("#false-alarms", "false_alarm_rate"), ("#misses", "miss_rate")):
        assert page.inner_text(f"{box} strong") == f"{100 * ood_run.table(metric).loc['fair', 'near']:.2f}%"
    assert page.inner_text("#threshold-origin") == "set on held-out samples"
    assert page.get_by_text("is optimistic").is_hidden()
    page.locator("#slider").hover()
    area, start, seen = page.locator("#histogram .u-over").bounding_box(), threshold(page), []
    page.mouse.down()
    for share in (0.2, 0.5, 0.95):
        page.mouse.move(x := area["x"] + share * area["width"], area["y"] + 20)
        assert page.locator("#slider").bounding_box()["x"] == pytest.approx(x, abs=area["width"] / 40)
        seen.append(threshold(page))
        assert_rates(page, rows, seen[-1])
    page.mouse.up()
    assert seen == sorted(set(seen))
    assert page.inner_text("#threshold-origin") == "picked on the test scores"
    assert page.get_by_text("is optimistic").is_visible()
    page.click("#threshold-reset")
    assert threshold(page) == start
    page.locator("#gallery-filters").get_by_label("Set").select_option(label="other")
    rows = scores_on(ood_run, "fair", "other")
    assert_rates(page, rows, start)
    missed = rows[rows["is_ood"] & (rows["score"] <= start)].sort_values("score")["sample"].tolist()
    assert names_in(page, "#missed-list") == missed
    page.select_option("#gallery-order", "nearest")
    assert names_in(page, "#missed-list") == missed[::-1]
    steps = page.evaluate(SWEEP)
    assert len(steps) > len(rows)
    assert wrong_counts(steps, rows) == 0


def test_a_right_click_leaves_the_threshold(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    start = threshold(page)
    page.click("#histogram .u-over", button="right", position={"x": 20, "y": 20})
    assert threshold(page) == start


@pytest.mark.skipif(bool(FIREFOX), reason="Playwright can move a finger only in Chromium")
def test_a_finger_drags_the_threshold_only_sideways(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    start = threshold(page)
    device = page.context.new_cdp_session(page)
    for across, down in ((4, -80), (80, 4)):
        assert threshold(page) == start
        page.locator("#histogram").scroll_into_view_if_needed()
        area = page.locator("#histogram .u-over").bounding_box()
        for kind, share in (("touchStart", 0), ("touchMove", 0.1), ("touchMove", 0.5), ("touchMove", 1)):
            finger = {"x": area["x"] + 20 + share * across, "y": area["y"] + 150 + share * down}
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        device.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    assert threshold(page) < start


def test_links_reloads_and_back_return_to_the_same_place(visit, ood_run):
    file = ood_run.out / "report.html"
    page = visit(file, "#section-compare-two")

    def top():
        page.wait_for_selector("body[data-ready]")
        return page.locator("#section-compare-two").bounding_box()["y"]

    assert top() == pytest.approx(56, abs=3)
    page.fill("#row-search", "fai")
    type_in(page, "#miss-cost", 7)
    cheapest = page.inner_text("#cheapest")
    page.select_option("#detector", label="weak")
    page.evaluate("document.getElementById('section-compare-two').scrollIntoView(); scrollBy(0, 120)")
    wait_until(lambda: page.evaluate("history.state?.id === 'section-compare-two' && history.state.top < 0"))
    place = top()
    page.goto("about:blank")
    page.go_back()
    assert top() == pytest.approx(place, abs=3)
    wanted = page.input_value("#row-search")
    assert wanted == "fai" or FIREFOX  # which may start with empty fields
    assert set(page.locator(".opener:visible").all_inner_texts()) == {name for name in DETECTORS if wanted in name}
    chosen = page.locator("#detector option:checked").inner_text()
    assert page.inner_text("#about-gallery").startswith(f"Of {chosen},")
    page.select_option("#detector", label="tutored")
    assert (page.inner_text("#cheapest") == cheapest) == (page.input_value("#miss-cost") == "7")
    page.evaluate("document.getElementById('section-compare-two').scrollIntoView(); scrollBy(0, -150)")
    wait_until(lambda: page.evaluate("history.state.top > 150"))
    place = top()
    page.reload()
    assert top() == pytest.approx(place, abs=3)


def test_large_scores_do_not_overprint_the_axes(visit):
    store = made_up_run(Path("run"), {"a": [], "b": []}, SMALL)
    for name in ("scores", "calibration"):
        table = store.read_table(name)
        store.write_table(name, table.assign(score=123_456_789_000 + 1000 * table["score"]))
    reported(store)
    visit.page.add_init_script(NOTE_TICKS)
    visit.page.set_viewport_size(PHONE)
    page = visit("run/report.html")
    for chart in ("#histogram", "#scatter"):
        ticks, width = page.locator(f"{chart} canvas").evaluate("(canvas) => [canvas.ticks, canvas.width]")
        below = [tick for tick in ticks if tick[1] == "center"]
        assert below and all(abs(float(text) - 123_456_789_000) < 10_000 for text, *_ in below)
        assert all(one[3] < other[2] for one, other in itertools.pairwise(below))
        assert below[0][2] >= 0 and below[-1][3] <= width
        assert all(left > 25 for _, side, left, _ in ticks if side == "right")  # the axis's title takes 25 px


def test_a_large_run_is_exact_at_each_of_its_fewer_thresholds(visit, monkeypatch):
    monkeypatch.setattr("oodbench.report.page.explorer.FEW_SCORES", 0)
    monkeypatch.setattr("oodbench.report.page.explorer.MAX_SCORES", 8000)
    run = reported(made_up_run(Path("run"), dict.fromkeys("abc", ()), {"test": 1000, "near": 1000}, folds=2))
    page = visit("run/report.html")
    assert page.locator("#detector option").all_inner_texts() == ["c", "b"]
    assert "the lowest rows (1) cannot be chosen" in page.inner_text("#about-scores")
    page.locator("#threshold-filters").get_by_label("Fold").select_option(label="class 1")
    steps = page.evaluate(SWEEP)
    assert 150 < len(steps) <= 255
    assert (steps[0][1:], steps[-1][1:]) == ([1000, 0], [0, 1000])
    assert wrong_counts(steps, scores_on(run, "c", "near").query("fold == 1")) == 0


def test_the_intervals_are_clopper_and_pearsons(visit, ood_run):
    random = np.random.default_rng(0)
    sizes = np.geomspace(1, 200_000, 150).astype(int).tolist()
    cases = [[int(random.choice([1, size, random.integers(1, size + 1)])), size, size] for size in sizes]
    in_parts = [[int(random.integers(size + 1)), size, int(random.integers(1, size + 1))] for size in sizes]
    script = (
        "async (cases) => { const m = await import('report/intervals'); return cases.map((c) => m.rateInterval(...c)) }"
    )
    found = visit(ood_run.out / "report.html").evaluate(script, cases + in_parts)
    expected = [stats.binomtest(events, size).proportion_ci() for events, size, _ in cases]
    expected += [Rate(*case).interval() for case in in_parts]
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-8)


def test_the_cheapest_threshold(visit, ood_run):
    page, rows = visit(ood_run.out / "report.html"), scores_on(ood_run, "tutored", "near")
    page.select_option("#detector", label="tutored")
    good, bad = (side["score"].to_numpy() for _, side in rows.groupby("is_ood"))
    for share, miss, alarm in ((2, 50, 3), (40, 1, 1), (100, 1, 1)):
        for field, value in (("#defect-share", share), ("#miss-cost", miss), ("#alarm-cost", alarm)):
            type_in(page, field, value)
        page.click("#use-cheapest")
        limits = np.array([threshold(page), -np.inf, *good, *bad])[:, None]
        costs = 10 * (share * miss * np.mean(bad <= limits, 1) + (100 - share) * alarm * np.mean(good > limits, 1))
        assert costs[0] == costs.min()
        assert numbers(page.inner_text("#cheapest"))[3] == pytest.approx(costs.min(), rel=1e-3)
    type_in(page, "#defect-share", 101)
    assert page.is_disabled("#use-cheapest")
    assert "from 0 to 100" in page.inner_text("#cheapest")


def test_comparing_two(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    page.select_option("#detector", label="weak")
    page.press("#slider", "PageDown")
    limits = {"weak": threshold(page)}
    page.select_option("#detector", label="good")
    limits["good"] = threshold(page)
    for pair in (("good", "weak"), ("weak", "good")):
        page.select_option("#first", label=pair[0])
        page.select_option("#second", label=pair[1])
        expected = oodbench.compare(ood_run.out, *pair).set_index("set").loc[["near", "other", "mean:near"]]
        shown = np.array([numbers(text) for text in page.locator("#differences tbody tr").all_inner_texts()])
        assert shown[:, :5] == pytest.approx(100 * expected.iloc[:, :5].to_numpy(float), abs=0.0051)
        assert shown[:, 5] == pytest.approx(expected["p"].clip(lower=0.001), rel=0.01)
    wrong = {}
    for name, limit in limits.items():
        rows = scores_on(ood_run, name, "near")
        wrong[name] = set(rows.loc[(rows["score"] > limit) != rows["is_ood"], "sample"])
    assert set(names_in(page, "#only-first")) == wrong["weak"] - wrong["good"] != set()
    assert set(names_in(page, "#only-second")) == wrong["good"] - wrong["weak"] != set()
    picture = "document.querySelector('#scatter canvas').toDataURL()"
    before = page.evaluate(picture)
    page.select_option("#second", label="fair")
    wait_until(lambda: page.evaluate(picture) != before)


def test_choosing_a_category_shows_its_own_disagreements(visit):
    data = {"table": {"path": "parts", "good": "good", "split": "split", "category": "category", "by": ["category"]}}
    store = made_up_run(Path("run"), {"a": [], "b": []}, {"test": 150, "near": 150}, folds=2, data=data)
    scores = store.read_table("scores").assign(set="test")
    store.write_table("scores", scores.assign(**{"by:category": scores["fold"].map({0: "bottle", 1: "cable"})}))
    reported(store)
    page = visit("run/report.html")
    filters = page.locator("#compare-filters")
    filters.get_by_label("category").select_option(label="cable")
    assert filters.get_by_label("Fold").input_value() == "1"
    wrong = {}
    for name in ("a", "b"):
        page.select_option("#detector", label=name)
        rows = scores[(scores["detector"] == name) & (scores["fold"] == 1)]
        wrong[name] = set(rows.loc[(rows["score"] > threshold(page)) != rows["is_ood"], "sample"])
    page.select_option("#first", label="a")
    page.select_option("#second", label="b")
    page.wait_for_timeout(300)  # the lists follow the last change after a pause
    assert set(names_in(page, "#only-first")) == wrong["a"] - wrong["b"] != set()
    filters.get_by_label("Fold").select_option(label="class 0")
    assert filters.get_by_label("category").input_value() == "0"
    assert numbers(page.inner_text("#misses .count"))[1] == 150


def test_a_filter_does_not_move_the_cheapest_threshold(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    page.click("#use-cheapest")
    cheapest = threshold(page)
    sentence = page.inner_text("#cheapest")
    page.locator("#gallery-filters").get_by_label("Set").select_option(label="other")
    page.click("#use-cheapest")
    assert threshold(page) == cheapest
    assert page.inner_text("#cheapest") == sentence
    assert "120 OOD samples, without the filters (Set: other)" in page.inner_text("#about-cost")


def test_the_tables_by_set_sort_within_each_group_of_access(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    tables = page.locator("table.sortable:not(.ranking)")
    tables.first.locator("th button", has_text="other").click()
    best_first = ood_run.table()["other"].drop("tutored").sort_values(ascending=False).index.tolist()
    assert [table.locator("td:first-child").all_inner_texts() for table in tables.all()] == [best_first, ["tutored"]]
    assert page.get_by_role("heading", name="With class labels").count() == 2


def test_the_keyboard_reaches_everything_and_a_narrow_dark_window_holds_it(visit, ood_run):
    page = visit(ood_run.out / "report.html")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.evaluate("addEventListener('focusin', (event) => { event.target.dataset.reached = true })")
    controls = page.locator(":is(a, button, input, select, [role=slider]):not(:disabled):visible")
    for _ in range(controls.count()):
        page.keyboard.press("Tab")
    assert controls.evaluate_all("(all) => all.filter((one) => !one.dataset.reached).map((one) => one.outerHTML)") == []
    before = threshold(page)
    page.press("#slider", "ArrowLeft")
    assert threshold(page) < before
    page.locator(".opener").first.press("Enter")
    assert page.locator(".details").first.is_visible()
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    wait_until(lambda: page.evaluate("document.querySelector('#histogram canvas').clientWidth < 360"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    if not FIREFOX:  # whose theme Playwright cannot change
        assert sum(numbers(page.evaluate("getComputedStyle(document.body).backgroundColor"))) < sum(numbers(light)) / 4


def test_names_stay_text_on_the_page_and_in_the_saved_marks(visit):
    names = [f"=SUM(A1){AWKWARD}", '@a,"b"\nc', "-1+不良.png"]
    store = made_up_run(Path("run"), {"a": [], "b": [], f"-{AWKWARD}": []}, {"test": 40, "near": 30, "@far": 20})
    scores, record = store.read_table("scores"), plain_record(store)
    for group, name, score in zip((0, 40, 70), names, (50, -50, -40), strict=True):
        scores.loc[scores["group"] == group, ["sample", "score"]] = name, score
    store.write_table("scores", scores)
    record["rows"][0] |= {"params": {AWKWARD: AWKWARD}, "citation": AWKWARD}
    record["rows"].append(record["rows"][0] | {"name": "broken", "status": "failed", "reason": AWKWARD, "cells": []})
    store.write_record(record | {"name": AWKWARD, "command": AWKWARD})
    reported(store)
    page = visit("run/report.html")
    assert (page.inner_text("h1"), page.title()) == (AWKWARD, f"{AWKWARD} · oodbench")
    assert f"broken failed: {AWKWARD}" in page.inner_text(".warning")
    page.select_option("#detector", label=f"-{AWKWARD}")

    table = scores.pivot(index=["is_ood", "sample"], columns="detector", values="score")
    good, bad = table.loc[False], table.loc[True]
    votes = pd.concat([(good > bad.median()).sum(axis=1), (bad < good.median()).sum(axis=1)])
    offered = names_in(page, "#review-list")
    assert set(names) <= set(offered) == set(votes.index[votes >= 2])
    for name, mark in zip(names, ("wrong", "right", "unsure"), strict=True):
        page.locator("#review-list select").nth(offered.index(name)).select_option(mark)
    download(page, "#save-marks")
    page.locator(".confirm:visible").click()
    with Path("label-review.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["sample", "set", "fold", "label", "mark", "detectors_wrong", "detectors"],
            [f"'{names[0]}", "test", "", "in-distribution", "wrong", "3", "3"],
            [f"'{names[1]}", "near", "", "OOD", "right", "3", "3"],
            [f"'{names[2]}", "'@far", "", "OOD", "unsure", "3", "3"],
        ]
    assert page.locator("main img").count() == 0

    page.set_viewport_size(PHONE)
    assert_in_view(page.locator(".ranking tr:not(.details) > :nth-child(-n + 3)"))
    page.locator(".scrolls").first.evaluate("(box) => box.scrollTo(1000, 0)")
    assert_in_view(page.locator(".opener"))


def test_a_table_s_rows_are_shown_as_text(visit):
    for seed, name in enumerate(["train", "test", "odd"]):
        table = measurements(40, seed, shift=seed / 2).rename(columns={"gap": AWKWARD})
        table.to_parquet(f"{name}.parquet")
    protocol = protocol_of("train.parquet")
    protocol["data"]["holdout"] = 0.5
    run_vectors(protocol, "knn")
    page = visit("out/report.html")
    card = page.locator("#missed-list .card").first
    row = int(card.locator(".name").inner_text().removeprefix("odd.parquet/"))
    lines = card.locator(".preview").inner_text().splitlines()
    assert lines[1].startswith("</script><img_src=x")
    assert [float(line.rpartition(": ")[2]) for line in lines] == pytest.approx(table.iloc[row].tolist())
    assert page.locator("#samples img").count() == 0


def warns_before_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def save_marks(page, button):
    """Saves the marks beside the protocol, and returns each sample's label and mark."""
    download(page, button)
    assert warns_before_leaving(page)  # a download may have been cancelled
    page.locator(".confirm:visible").first.click()
    assert not warns_before_leaving(page)
    return {line.sample: (line.label, line.mark) for line in pd.read_csv("label-review.csv").itertuples()}


def test_suspicious_samples_are_marked_and_the_marks_are_given_back(visit, run, toy):
    write_parts(toy)
    Image.new("L", (16, 16), 255).save("parts/test/spot/1.png")  # so that it is doubtful once it is called good
    run(Suspicious())
    page = visit("out/report.html")
    cards = page.locator("#suspect-list .card")
    assert "4 of 40 good images" in page.inner_text("#about-suspects")
    assert names_in(page, "#suspect-list")[:4] == PLANTED
    assert cards.filter(has_text="stands out").count() == 4
    assert cards.locator("img").evaluate_all("(all) => all.map((img) => img.naturalWidth)") == [16] * 40
    assert "label_review: label-review.csv" in page.inner_text("#suspects")
    assert "holds pictures of" not in page.inner_text("#about-gallery")  # it has all of the tested samples
    for place, mark in enumerate(["wrong", "unsure", "right"]):
        cards.nth(place).locator("select").select_option(mark)
    first = save_marks(page, "#save-suspects")
    assert first == {PLANTED[0]: ("good", "wrong"), PLANTED[1]: ("good", "unsure"), PLANTED[2]: ("good", "right")}

    with Path("label-review.csv").open("a") as file:
        file.write("test/spot/1.png,,,bad,wrong\n")
    toy["data"]["table"]["label_review"] = "label-review.csv"
    run(Suspicious())
    page = visit("out/report.html")
    assert names_in(page, "#suspect-list")[0] == PLANTED[3]
    cards.first.locator("select").select_option("wrong")
    kept = first | {PLANTED[3]: ("good", "wrong"), "test/spot/1.png": ("bad", "wrong")}
    assert save_marks(page, "#save-marks") == kept
    relabelled = page.get_by_label("The label of test/spot/1.png")  # the page shows it as good, which is as marked
    assert relabelled.input_value() == "right"
    relabelled.select_option("wrong")
    assert save_marks(page, "#save-marks") == kept | {"test/spot/1.png": ("bad", "right")}


def test_a_suspect_names_its_category_though_an_earlier_one_has_no_scores(visit):
    data = {"table": {"path": "parts", "good": "good", "split": "split", "category": "category"}}
    store = made_up_run(Path("run"), {"a": []}, {"test": 20, "near": 20}, folds=3, data=data)
    store.write_table("scores", store.read_table("scores").query("fold > 0").assign(set="test"))
    judged = {"detector": "a", "fold": [1, 2], "role": "train", "sample": ["x.png", "y.png"], "repeat": 0, "group": 0}
    store.write_table(
        "suspects", pd.DataFrame(judged).assign(score=1.0, distance=1.0, stands_out=False, reviewed=False)
    )
    reported(store)
    page = visit("run/report.html")
    for menu in page.locator("#suspect-list select").all():
        menu.select_option("wrong")
    download(page, "#save-suspects")
    names = [fold.name for fold in store.read_record().folds]
    assert pd.read_csv("label-review.csv", dtype=str)["fold"].tolist() == names[1:]


def test_the_only_obeyed_mark_can_be_taken_back(visit, run, toy):
    write_parts(toy)
    Image.new("L", (16, 16), 255).save("parts/test/spot/1.png")  # so that it is doubtful once it is called good
    toy["data"]["table"]["label_review"] = write_review("test/spot/1.png,bad,wrong")
    run(Suspicious())
    page = visit("out/report.html")
    page.get_by_label("The label of test/spot/1.png").select_option(label="not marked")
    assert page.inner_text("#save-marks + [role=status]") == "0 marked (the run has obeyed 1), not yet saved"
    label, mark = save_marks(page, "#save-marks")["test/spot/1.png"]
    assert label == "bad" and pd.isna(mark)


def test_the_gallery_of_a_cross_validation(visit, run, toy, rows, stages):
    table = pd.read_csv("labels.csv", dtype=str)
    table.assign(camera=np.resize(["left", "<b>right"], len(table))).to_csv("labels.csv", index=False)
    toy["data"]["table"]["by"], toy["backbones"] = ["camera"], {"net": {"use": "frozen"}}
    toy["detectors"], toy["false_alarm"] = ["patch_gaussian", "knn"], 0.1
    result, page = run(plugins=[stages]), visit("out/report.html")
    page.select_option("#detector", label="patch_gaussian")
    scores = result.scores[result.scores["detector"] == "patch_gaussian"]
    quartiles = scores[~scores["is_ood"]].groupby("fold")["score"].quantile([0.25, 0.5, 0.75]).unstack()
    low, median, high = quartiles.loc[scores["fold"]].to_numpy().T
    assert_rates(page, scores.assign(score=(scores["score"] - median) / (high - low)), threshold(page) + 1e-9)
    assert page.inner_text("#threshold-origin").startswith("on the folds' common scale")

    page.press("#slider", "End")  # every bad part is now a miss
    page.locator("#gallery-filters").get_by_label("Defect").select_option(label="b")
    page.locator("#gallery-filters").get_by_label("camera").select_option(label="<b>right")
    chosen = scores[(scores["by:camera"] == "<b>right") & (scores["defect"] != "a")]
    assert set(names_in(page, "#missed-list")) == set(chosen.loc[chosen["is_ood"], "sample"])
    assert_rates(page, chosen, np.inf)
    first = page.locator("#missed-list .card").first
    assert first.locator("img").evaluate_all("(all) => all.map((img) => img.naturalWidth > 0)") == [True] * 3
    page.locator("[name=mask]").first.uncheck()
    assert not first.locator(".mask").is_visible()
    first.locator(".enlarge").press("Enter")
    enlarged = page.locator("#enlarged")
    assert all(line in enlarged.inner_text() for line in first.inner_text().splitlines())
    with_heat = decoded(enlarged.locator(".image").screenshot())
    enlarged.get_by_label("Heat map").uncheck()
    assert not first.locator(".heat").is_visible()
    plain = decoded(enlarged.locator(".image").screenshot())
    assert np.median(np.abs(with_heat - plain)) <= 5 < np.abs(with_heat - plain).max()  # only what is hot changes
    assert not enlarged.get_by_label("Mask").is_checked()
    enlarged.get_by_label("Mask").check()
    assert enlarged.locator(".mask").is_visible()
    page.keyboard.press("Escape")

    page.select_option("#first", label="knn")
    page.select_option("#second", label="patch_gaussian")
    expected = oodbench.compare(result, "knn", "patch_gaussian").set_index("set").loc[["defect:a", "defect:b"]]
    shown = np.array([numbers(text) for text in page.locator("#differences tr", has_text="defect:").all_inner_texts()])
    assert shown[:, :5] == pytest.approx(100 * expected.iloc[:, :5].to_numpy(float), abs=0.0051)


def test_a_line_scan_cameras_strips_stay_legible(visit, run, toy, rows, stages):
    toy["input"] |= {"size": [64, 1024], "resize": "stretch"}
    toy["backbones"], toy["detectors"] = {"net": {"use": "frozen"}}, [{"use": "knn", "params": {"k": 1}}]
    run(plugins=[stages])
    page = visit("out/report.html")
    page.press("#slider", "End")
    image = page.locator("#missed-list .strip").first
    assert image.evaluate("(img) => [img.naturalHeight, img.naturalWidth]") == [64, 1024]
    assert image.bounding_box()["width"] == page.locator("#missed-list").bounding_box()["width"]


def test_runs_that_lack_something(visit, cli):
    shutil.copytree(ROOT / "tests/stored/run-v1", "old")
    store = made_up_run(Path("failed"), {"a": []}, {"test": 5, "near": 5})
    record = plain_record(store)
    record["rows"][0] |= {"status": "failed", "reason": "it broke", "cells": []}
    store.write_record(record)
    store.write_table("scores", store.read_table("scores")[:0])
    store = made_up_run(Path("constant"), {"a": [], "b": []}, {"test": 20, "near": 20})
    store.write_table("scores", store.read_table("scores").assign(score=0.0))
    Path("constant/calibration.parquet").unlink()
    assert cli("report", "old", "failed", "constant")[0] == 0

    page = visit("old/report.html")
    old = oodbench.load_run("old")
    assert_rates(page, old.scores, threshold(page))
    assert "holds no pictures" in page.inner_text("#about-gallery")
    assert "Suspicious" not in page.inner_text("body")
    page = visit("failed/report.html")
    page.add_init_script("delete Uint8Array.fromBase64")  # the next page opens as in an older browser
    assert page.inner_text(".verdict") == "No detector has a result."
    assert "a failed: it broke" in page.inner_text(".warning")
    page = visit("constant/report.html")
    assert page.inner_text(".verdict").startswith("Take none yet")
    assert (page.inner_text("#misses strong"), page.inner_text("#threshold-origin")) == (
        "100.00%",
        "picked on the test scores",
    )


def test_a_site_of_published_runs(visit, cli):
    folder = shutil.copytree(ROOT / "leaderboards/magnetic_tile_cv", Path("a #1"))
    assert cli("report", folder, "--site", "site", "--pictures")[0] == 0
    page = visit("site/index.html")
    assert (
        page.get_by_role("link", name="a #1").evaluate("(link) => link.href")
        == Path("site/a #1/report.html").resolve().as_uri()
    )
    page.set_viewport_size(PHONE)
    leading = page.locator("tbody tr").first.locator("td:nth-child(-n + 3)")
    assert f"{100 * oodbench.load_run(folder).table()['test'].max():.2f}" in page.inner_text("table")
    assert_in_view(leading)
    page = visit("site/a #1/report.html")
    assert page.locator("a.back").evaluate("(link) => link.href") == Path("site/index.html").resolve().as_uri()
    figures = [path for path in json.loads((folder / "run.json").read_bytes())["figures"] if path.endswith(".png")]
    assert page.locator("figure img").evaluate_all("(all) => all.map((img) => img.naturalWidth > 0)") == [True] * len(
        figures
    )
    assert set(page.locator(".opener").all_inner_texts()) == set(oodbench.load_run(folder).table().index)
    assert page.get_by_text("holds no per-sample scores").is_visible()
