"""What the exported fit learns from, and which samples measure it."""

import re
from pathlib import Path

import numpy as np
import pytest

import oodbench
from false_alarms import PLUGINS, Factory, export, fixed_roles, run


@pytest.fixture
def factory():
    return Factory(np.random.default_rng(0))


def test_recall_is_not_set_on_the_bad_samples_that_stopped_the_fit(factory):
    data = fixed_roles({"images": factory.parts(200)}, {"images": factory.parts(20)}, factory) | {"holdout": 0.25}
    np.savez("outliers", images=factory.parts(100, is_bad=True))
    run(data | {"outliers": {"path": "outliers.npz"}}, ["nearest", "greedy"])
    manifests = [oodbench.load(export(name, recall=0.9), plugins=PLUGINS).manifest for name in ("nearest", "greedy")]
    assert [(one["refitted"], one["threshold"]["miss"]["samples"]) for one in manifests] == [(False, 25), (True, 15)]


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
