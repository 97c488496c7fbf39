"""Which samples set a threshold, and that its rate holds on fresh parts."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import false_alarms
import oodbench
from false_alarms import PLUGINS, Factory, export, fixed_roles, run
from oodbench.stats.thresholds.conformal import conformal_threshold
from threshold_plugin import Perceptron

TRIALS = 2


@pytest.fixture
def factory():
    return Factory(np.random.default_rng(0))


def calibration_ids(detector):
    table = pd.read_parquet("run/calibration.parquet")
    return set(table.loc[table["detector"] == detector, "sample"])


@pytest.mark.parametrize("scenario", false_alarms.SCENARIOS)
def test_every_route_holds_its_rate(scenario):
    """A few trials leave room for chance: three standard errors of a threshold from so many parts."""
    table = false_alarms.simulate(scenario, TRIALS)
    chance = 3 * np.sqrt(table["promised"] * (1 - table["promised"]) / (table["calibration_parts"] + 2) / TRIALS)
    assert (table["measured"] <= table["promised"] + false_alarms.ALLOWANCE + chance).all(), table


@given(st.lists(st.integers(1, 6), min_size=10, max_size=25), st.integers(0, 99))
def test_each_part_in_turn_as_the_new_one_is_flagged_at_most_at_the_rate(sizes, seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(range(len(sizes)), sizes)
    scores = random.normal(size=len(sizes))[groups] + random.normal(0, 0.3, len(groups))
    flagged = []
    for part in range(len(sizes)):
        threshold = conformal_threshold(scores[groups != part], 0.2, groups[groups != part])
        flagged.append(np.mean(scores[groups == part] > threshold))
    assert np.mean(flagged) <= 0.2 + 1e-9


def test_copies_of_a_score_do_not_move_the_threshold():
    scores = np.arange(39.0)
    groups = np.repeat(np.arange(39), np.arange(39) % 7 + 1)
    assert conformal_threshold(scores[groups], 0.05, groups) == conformal_threshold(scores, 0.05) == 37
    with pytest.raises(oodbench.InputError, match="2 held-out good parts, whose 20 images count once"):
        conformal_threshold(np.arange(20.0), 0.05, np.arange(20) // 10)


def test_a_fit_that_reads_the_holdout_gets_the_half_that_it_never_saw(factory):
    data = fixed_roles({"images": factory.parts(200)}, {"images": factory.parts(20)}, factory) | {"holdout": 0.25}
    run(data, ["nearest", "greedy"])
    assert (len(calibration_ids("nearest")), len(calibration_ids("greedy"))) == (50, 25)
    assert (pd.read_parquet("run/calibration.parquet")["score"] > 0).all()
    result = run(data | {"reserve": False}, ["nearest", "greedy"])
    assert list(result.table("false_alarm_rate").index) == ["nearest"]
    assert "No threshold is set for greedy: the whole holdout served" in Path("run/leaderboard.md").read_text()


def test_a_loaded_classifier_gets_no_threshold_from_its_training_data(factory):
    torch.save(Perceptron().build((1, 8, 8), 4).state_dict(), "mine.pth")
    backbones = {"net": {"use": "perceptron", "weights": "mine.pth", "mean": [0.5], "std": [0.15]}}
    data = fixed_roles(factory.classes(100), factory.classes(40), factory) | {"holdout": 0.4, "leave_one_out": True}
    result = run(data, ["msp", "nearest"], backbones=backbones)
    assert list(result.table("false_alarm_rate").index) == ["nearest"]
    assert "Give data.validation" in Path("run/leaderboard.md").read_text()
    with pytest.raises(oodbench.InputError, match=r"net is loaded.*Give data\.validation"):
        export("msp")


def test_own_weights_on_a_table_of_parts_must_say_that_they_never_saw_it(factory):
    torch.save(Perceptron().build((1, 8, 8), 4).state_dict(), "mine.pth")
    backbone = {"use": "perceptron", "weights": "mine.pth", "classes": 4, "mean": [0.5], "std": [0.15]}
    data = factory.table(good=50)
    run(data, ["knn"], backbones={"net": backbone})
    with pytest.raises(oodbench.InputError, match=r"`access: \[pretrained\]` under backbones\.net"):
        export("knn")
    run(data, ["knn"], backbones={"net": backbone | {"access": ["pretrained"]}})
    assert oodbench.load(export("knn"), plugins=PLUGINS).manifest["threshold"]["false_alarm"]["parts"] >= 19


def test_recall_is_not_set_on_the_bad_samples_that_stopped_the_fit(factory):
    data = fixed_roles({"images": factory.parts(200)}, {"images": factory.parts(20)}, factory) | {"holdout": 0.25}
    np.savez("outliers", images=factory.parts(100, is_bad=True))
    run(data | {"outliers": {"path": "outliers.npz"}}, ["nearest", "greedy"])
    manifests = [oodbench.load(export(name, recall=0.9), plugins=PLUGINS).manifest for name in ("nearest", "greedy")]
    assert [(one["refitted"], one["threshold"]["miss"]["samples"]) for one in manifests] == [(False, 25), (True, 15)]


def test_false_alarms_never_set_the_threshold_of_an_update(factory):
    run(factory.table(good=60), ["nearest", "centre"])
    week = factory.parts(1500)
    bad = factory.parts(100, is_bad=True)

    def update(**options):
        return oodbench.update("a.ood", "b.ood", plugins=PLUGINS, quiet=True, **options)

    alarms = list(week[false_alarms.is_flagged(export("nearest"), week)][:25])
    assert update(good=alarms)["threshold"]["value"] == oodbench.load("a.ood", plugins=PLUGINS).threshold
    assert not false_alarms.is_flagged("b.ood", alarms).any()
    assert false_alarms.is_flagged("b.ood", bad).mean() >= false_alarms.is_flagged("a.ood", bad).mean() - 0.05
    assert "Expected misses: unknown since the update" in oodbench.load("b.ood", plugins=PLUGINS).card
    with pytest.raises(oodbench.InputError, match=f"flags {len(alarms)} of these"):
        update(calibrate_on=[*alarms, *week[~false_alarms.is_flagged("a.ood", week)][:2]])
    export("centre")
    with pytest.raises(oodbench.InputError, match="Add --calibrate-on with at least 19 good parts"):
        update(good=alarms)


def test_training_samples_that_the_validation_set_repeats_set_no_threshold(factory):
    train = factory.parts(100)
    data = fixed_roles({"images": train}, {"images": factory.parts(20)}, factory)
    np.savez("validation", images=np.concatenate([factory.parts(48), train[:2]]))
    run(data | {"validation": {"path": "validation.npz"}}, ["nearest"])
    assert len(calibration_ids("nearest")) == 48


def test_leave_one_out_fits_are_not_mixed_with_an_older_fit_of_users_code(factory):
    scaled = PLUGINS[0].read_text().replace("bank = data.train.map(flat)", "bank = data.train.map(flat) * gain()")
    Path("mine.py").write_text(f"{scaled}\ndef gain():\n    return float(open('gain.txt').read())\n")
    Path("gain.txt").write_text("1")
    data = fixed_roles({"images": factory.parts(30)}, {"images": factory.parts(20)}, factory)
    protocol = {"version": 1, "input": {"size": 8, "channels": 1}, "data": data, "detectors": ["nearest"]}
    oodbench.run(protocol, plugins=["mine.py"], out="run", quiet=True)
    assert oodbench.export("run", "nearest", "a.ood", plugins=["mine.py"], quiet=True)["threshold"]["leave_one_out"]
    Path("gain.txt").write_text("10")
    with pytest.raises(oodbench.InputError, match="no longer gives the scores"):
        oodbench.export("run", "nearest", "a.ood", plugins=["mine.py"], quiet=True)


def test_the_run_knows_when_too_little_would_be_left_for_its_shots(factory):
    result = run(factory.table(good=50) | {"folds": 5, "shots": [32]}, ["nearest"])
    assert "only 30 samples to train on" in result.record["rows"][0]["export_obstacles"][0]


def test_the_card_expects_what_the_test_set_shows_if_the_holdout_is_unlike_it(factory):
    run(fixed_roles({"images": factory.parts(400)}, {"images": factory.parts(50, True)}, factory), ["nearest"])
    card = oodbench.load(export("nearest"), plugins=PLUGINS).card
    assert float(re.search(r"Expected false alarms[^:]*: ([\d.]+)%", card)[1]) > 80
