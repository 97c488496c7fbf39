"""The answer in plain words."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from made_up_run import made_up_run
from oodbench.registry import Registry
from oodbench.report.api import write_report
from oodbench.report.content.answer import answer
from oodbench.report.content.run_results import RunResults
from oodbench.report.overview import overview
from tests.report.support import ROOT, SMALL

TILES = ROOT / "leaderboards/magnetic_tile_cv"


def test_the_answer_names_rivals_and_what_is_lacking():
    run = oodbench.load_run(TILES)
    results = RunResults(run.record, run.results)
    rival, *behind = results.league_of(results.best)[1:]
    p = np.where(run.results["detector"] == rival, 0.5, 0.001)
    reasons = answer(RunResults(run.record, run.results.assign(p_holm=p, p_seeds=p))).reasons
    assert behind
    assert f"The lead may be luck: {rival} cannot be told from it." in reasons["How sure"]
    assert "bad ones first" in reasons["To be surer"] and "several seeds" in reasons["To be surer"]


def with_rates(misses, by_defect=0.0, alarms=0.16, misses_of_others=None):
    """The answer for a published run of parts, whose rows are given these rates."""
    run = oodbench.load_run(TILES)
    aurocs = run.results[run.results["metric"] == "auroc"]
    results = pd.concat([aurocs.assign(metric=name) for name in ("auroc", "miss_rate", "false_alarm_rate")])
    is_misses = results["metric"] == "miss_rate"
    results.loc[is_misses, ["value", "ci_low", "ci_high"]] = misses, misses - 0.05, misses + 0.1
    results.loc[is_misses & results["set"].str.startswith("defect:"), "value"] = by_defect
    results.loc[results["metric"] == "false_alarm_rate", ["value", "ci_low", "ci_high"]] = alarms, 0.07, 0.3
    if misses_of_others:
        is_another = results["detector"] != RunResults(run.record, results).best
        results.loc[is_misses & is_another, "value"] = misses_of_others
    return answer(RunResults(run.record, results))


def test_it_says_how_many_bad_parts_pass_and_whether_that_will_do():
    fair = with_rates(0.1)
    assert fair.verdict[0] == "Take "
    assert list(fair.reasons)[:2] == ["At its threshold", "Fit for use?"]
    assert "folds, 10.00% of the bad samples pass (95% interval 5.0–20.0%)" in fair.reasons["At its threshold"]
    assert "more than the 5% false alarms" in fair.reasons["At its threshold"]
    assert "up to 20.0% of its bad parts pass, and up to 30.0% of its good" in fair.reasons["Fit for use?"]
    assert "Most bad" not in fair.reasons["Fit for use?"]
    assert "Most bad samples pass for" in with_rates(0.1, by_defect=0.6).reasons["Fit for use?"]
    poor = with_rates(0.6)
    assert poor.verdict[0] == "Take none yet: "
    assert poor.reasons["Fit for use?"].startswith("No: most bad parts pass")
    assert " lets " not in poor.reasons["Fit for use?"]
    assert " lets 30.00% of the bad parts pass" in with_rates(0.6, misses_of_others=0.3).reasons["Fit for use?"]


def test_a_row_that_rejects_most_good_parts_is_not_taken():
    start, _, end = with_rates(0.1, alarms=0.9).verdict
    assert (start, end) == ("Take none yet: ", " leads, but most good parts are rejected at its threshold.")


def answer_of(store):
    run = write_report(store.folder, Registry())
    return answer(RunResults(run.record, run.results))


def test_rates_are_not_said_to_be_of_samples_that_had_no_threshold():
    store = made_up_run(Path("run"), {"a": []}, SMALL, folds=3)
    said = answer_of(store).reasons["At its threshold"]
    assert said.startswith("As a mean over 3 folds, ")
    store.write_table("calibration", store.read_table("calibration").query("fold > 0 or group < 18"))
    said = answer_of(store).reasons["At its threshold"]
    assert said.startswith("Only some of its fits have one")
    assert "of the OOD samples pass" in said
    assert "mean over 2 folds" in said


@pytest.mark.parametrize(
    ("sizes", "start", "end"),
    [
        ({"missed": 10}, "100.00% of the 10 OOD samples pass", "."),
        (
            {"missed": 10, "caught": 30},
            "As a mean over 2 sets, 50.00% of the OOD",
            "25.00% of the 40 OOD samples pass.",
        ),
    ],
)
def test_only_a_share_of_all_samples_is_given_with_their_number(sizes, start, end):
    store = made_up_run(Path("run"), {"a": []}, {"test": 30, **sizes})
    scores = store.read_table("scores")
    store.write_table("scores", scores.assign(score=np.where(scores["set"] == "caught", 9.0, -9.0)))
    said = answer_of(store).reasons["At its threshold"]
    assert said.startswith(start)
    assert said.endswith(end)


def test_the_classifiers_accuracy_comes_first():
    run = oodbench.load_run(ROOT / "leaderboards/cifar10_ood")
    replicas = [run.record["backbones"][0] | {"name": "net", "accuracy": accuracy} for accuracy in (0.9, 0.6)]
    results = RunResults(run.record | {"backbones": replicas}, run.results)
    said = "The ID accuracy of net is 75.00% (from 60.00% to 90.00%)."
    assert next(iter(answer(results).reasons.values())) == overview(results).remarks[0] == said


def test_a_row_of_another_group_that_equals_the_best_is_as_good():
    store = made_up_run(Path("run"), {"taught": ["outliers"], "plain": []}, SMALL)
    scores = store.read_table("scores")
    store.write_table("scores", scores.assign(score=scores["score"] + 100 * scores["is_ood"]))
    assert "taught reaches 100.00, and cannot be told from plain" in answer_of(store).reasons["With other means"]


def test_rows_of_other_groups_are_tested_against_the_best():
    store = made_up_run(Path("run"), {"weak": [], "twin": ["labels"], "best": ["outliers"]}, {"test": 150, "near": 150})
    scores = store.read_table("scores")
    twin = scores.loc[scores["detector"] == "best", "score"].to_numpy(copy=True)
    twin[0] += 10  # one good sample's
    scores.loc[scores["detector"] == "twin", "score"] = twin
    store.write_table("scores", scores)
    run = write_report(store.folder, Registry())
    assert oodbench.compare(run, "best", "weak")["p"][0] < 0.01 < 0.1 < oodbench.compare(run, "best", "twin")["p"][0]
    reasons = answer(RunResults(run.record, run.results)).reasons
    assert re.search(r"weak reaches [\d.]+, and is clearly behind best", reasons["With other means"])
    assert re.search(
        r"With class labels, twin reaches [\d.]+, and cannot be told from best", reasons["With other means"]
    )


def test_a_row_of_parts_without_a_threshold_is_not_taken():
    run = oodbench.load_run(TILES)
    results = run.results.query("metric not in ('miss_rate', 'false_alarm_rate')")
    start, _, end = answer(RunResults(run.record, results)).verdict
    assert start == "Take none yet: "
    assert "no threshold" in end


def test_more_seeds_are_advised_where_only_they_keep_rows_tied():
    run = oodbench.load_run(TILES)
    for p_holm, is_advised in ((0.001, True), (0.5, False)):
        results = RunResults(run.record, run.results.assign(p_holm=p_holm, p_seeds=0.5))
        assert ("Run more seeds" in answer(results).reasons["To be surer"]) == is_advised


def test_the_verdict_goes_by_the_fit_that_export_writes():
    stored = oodbench.load_run(TILES)
    run = RunResults(stored.record, stored.results)
    for misses, start in ((0.1, "Take "), (0.6, "Take none yet: ")):
        rate = {"value": 0.1, "ci_low": 0.0, "ci_high": 0.7, "samples": 10}
        rates = {run.best: {"miss_rate": rate | {"value": misses}, "false_alarm_rate": rate}}
        assert answer(run.with_exported(rates)).verdict[0] == start


def test_the_fastest_rival_is_that_of_the_ranking():
    stored = oodbench.load_run(TILES)
    run = RunResults(stored.record, stored.results.assign(p_holm=0.5, p_seeds=0.5))
    for name, row in run.rows.items():
        for cell in row.cells:
            cell.latency_seconds = 0.055 if name == run.best else 0.1
            cell.hardware = "a processor"
            cell.latency_threads = 1
    assert f"{run.best} is the fastest, with a latency of 55 ms." in answer(run).reasons["How sure"]
