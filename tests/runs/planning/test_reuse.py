"""Nothing is reused, or exported, that would come out differently today."""

import os
import shutil
import types
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import torch

import oodbench
import staleness
from oodbench.cache.identity import is_built_in
from oodbench.registry import Registry
from tests.conftest import scores_of

GAIN = """
import os, oodbench

class Gain(oodbench.Detector):
    needs = {"images"}

    def brightness(self, batch):
        return batch.images.mean((1, 2, 3)) * float(os.environ["GAIN"])

    def fit(self, data):
        self.usual = data.train.map(self.brightness).mean()

    def score(self, batch):
        return self.brightness(batch) - self.usual

@oodbench.hookimpl
def oodbench_detectors():
    return {"gain": Gain}
"""


@pytest.mark.slow
def test_random_changes(tmp_path):
    made = staleness.trial(tmp_path, 19)
    assert len(made) == 19


SETTING = """
from pathlib import Path
import oodbench

class Offset(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.offset = float(Path("setting").read_text())

    def score(self, batch):
        return batch.images.mean((1, 2, 3)) + self.offset

class Smoothed(oodbench.Trainer):
    def loss(self, model, batch):
        from torch.nn.functional import cross_entropy
        return cross_entropy(model(batch.inputs), batch.labels, label_smoothing=float(Path("setting").read_text()))

@oodbench.hookimpl
def oodbench_detectors():
    return {"offset": Offset}

@oodbench.hookimpl
def oodbench_trainers():
    return {"smoothed": Smoothed}
"""


@pytest.fixture
def with_setting(run):
    """Runs with a plugin whose detector and trainer read a number from a file."""
    Path("setting.py").write_text(SETTING)

    def call(value, *detectors, **options):
        Path("setting").write_text(str(value))
        return run(*detectors, plugins=["setting.py"], **options)

    return call


def test_which_code_is_built_in():
    registry = Registry()
    for kind, name in (("detectors", "knn"), ("detectors", "cdm"), ("backbones", "timm"), ("trainers", "regmixup")):
        assert is_built_in(registry.load(kind, name)())

    class Mine(registry.load("detectors", "knn")):
        pass

    assert not is_built_in(Mine())
    assert not is_built_in(oodbench.ModuleBackbone(module=torch.nn.Flatten()))


@pytest.mark.filterwarnings("ignore:The earlier scores")
@pytest.mark.parametrize("executor", ["inline", "process"])
def test_a_users_detector_is_fitted_in_every_run(with_setting, executor):
    before = scores_of(with_setting(0, "offset", "knn"), "offset")
    after = with_setting(3, "offset", "knn", executor=executor)
    assert scores_of(after, "offset") == pytest.approx(before + 3)
    assert after.record["cells_run"] == 1


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_a_users_trainer_trains_in_every_run(with_setting, toy):
    toy["backbones"]["cnn"]["trainer"] = "smoothed"
    before = scores_of(with_setting(0, "knn"), "knn")
    after = scores_of(with_setting(0.5, "knn"), "knn")
    assert not np.allclose(before, after)
    assert (after == scores_of(with_setting(0.5, "knn", out="other"), "knn")).all()


def test_only_keeps_a_users_row(with_setting):
    before = scores_of(with_setting(1, "offset", "msp"), "offset")
    kept = with_setting(1, "offset", "msp", only="msp")
    assert kept.record["cells_run"] == 0
    assert (scores_of(kept, "offset") == before).all()


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_shards_publish_no_mixture_of_old_and_new_fits(with_setting):
    before = scores_of(with_setting(0, "offset", seeds=[0, 1]), "offset")
    assert with_setting(3, "offset", seeds=[0, 1], shard="1/2").record["cells_left"] == 1
    assert scores_of(with_setting(3, "offset", seeds=[0, 1], shard="2/2"), "offset") == pytest.approx(before + 3)


def test_export_writes_the_fit_that_was_measured(with_setting):
    measured = scores_of(with_setting(1, "offset"), "offset", "odd")
    with_setting(5, "offset", out="other")
    oodbench.export("out", "offset", "b.ood", plugins=["setting.py"], quiet=True, frame_check=False)
    verdicts = oodbench.load("b.ood", plugins=["setting.py"]).score(np.load("odd.npz")["images"][:5])
    assert verdicts["score"].to_numpy() == pytest.approx(measured[:5])
    shutil.rmtree("cache")
    with pytest.raises(oodbench.InputError, match="no longer gives the scores"):
        oodbench.export("out", "offset", "b.ood", plugins=["setting.py"], quiet=True)


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_a_built_in_detector_that_was_patched(run, monkeypatch):
    before = scores_of(run("energy"), "energy")
    energy = Registry().load("detectors", "energy")
    original = energy.score
    monkeypatch.setattr(energy, "score", lambda self, batch: 2 * original(self, batch))
    for _ in range(2):  # a dry run leaves the evidence in place
        assert "stored scores" in run("energy", dry_run=True).cells["why"][0]
    assert scores_of(run("energy"), "energy") == pytest.approx(2 * before)


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_a_network_that_changes_only_on_real_images(run, monkeypatch):
    class Dark(torch.nn.Module):
        def forward(self, images):
            is_striped = images.mean(3).amax((1, 2)) > 2.5 * images.mean((1, 2, 3))
            return images.flatten(1) + is_striped[:, None] * float(os.environ["SHIFT"])

    backbones = {"cnn": oodbench.ModuleBackbone(module=Dark(), head=False)}
    monkeypatch.setenv("SHIFT", "0")
    before = scores_of(run("knn", backbones=backbones), "knn")
    assert run("knn", backbones=backbones).record["cells_run"] == 0
    monkeypatch.setenv("SHIFT", "1")
    assert not np.allclose(scores_of(run("knn", backbones=backbones), "knn"), before)


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_another_directory_does_not_hide_a_change(run, monkeypatch):
    Path("gain.py").write_text(GAIN)
    monkeypatch.setenv("GAIN", "1")
    first = scores_of(run("gain", "msp", plugins=["gain.py"]), "gain")
    monkeypatch.setenv("GAIN", "2")
    expected = scores_of(run("gain", plugins=["gain.py"], out="other"), "gain")
    assert expected == pytest.approx(2 * first)
    assert list(run("gain", "msp", plugins=["gain.py"], only="msp").table().index) == ["msp"]
    assert (scores_of(run("gain", plugins=["gain.py"]), "gain") == expected).all()


def test_a_dry_run_says_why(run, toy, monkeypatch):
    def why(entry="knn"):
        return run(entry, dry_run=True).cells["why"][0]

    assert why() == "it has not been run"
    assert run("knn").record["versions"]["torch"] == metadata.version("torch")
    assert why() == ""
    assert why({"use": "knn", "params": {"k": 3}}) == "changed: its code or parameters"
    with monkeypatch.context() as patched:
        patched.setattr("importlib.metadata.version", lambda name: "99")
        assert "the version of torch" in why()
    np.savez("odd.npz", images=np.load("odd.npz")["images"][1:])
    assert why() == "changed: the test data or masks"
    toy["backbones"]["cnn"]["hidden"] = 8
    assert why() == "changed: the backbone cnn, the test data or masks"


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_renamed_classes(run):
    @dataclass
    class Named(oodbench.Detector):
        needs = {"images"}

        def fit(self, data):
            self.length = len(self.context.classes[0])

        def score(self, batch):
            return batch.images.mean((1, 2, 3)) + self.length

    before = scores_of(run(Named()), "named")
    for name in ("train.npz", "test.npz"):
        stored = dict(np.load(name))
        np.savez(name, images=stored["images"], labels=stored["labels"] + 10)
    assert scores_of(run(Named()), "named") == pytest.approx(before + 1)


class Settings:
    def __init__(self, factor):
        self.factor = factor

    def apply(self, values):
        return values * self.factor


SETTINGS, OPTIONS = Settings(2), types.SimpleNamespace(offset=0)


@dataclass
class Configured(oodbench.Detector):
    transform: object = None

    needs = {"images"}

    def fit(self, data):
        self.level = SETTINGS.factor + OPTIONS.offset

    def score(self, batch):
        level = batch.images.mean((1, 2, 3)) + self.level
        return self.transform(level) if self.transform else level


@pytest.mark.filterwarnings("ignore:The earlier scores")
@pytest.mark.parametrize(("holder", "name"), [(SETTINGS, "factor"), (OPTIONS, "offset")])
def test_a_global_object_that_only_fit_reads(run, monkeypatch, holder, name):
    before = scores_of(run(Configured()), "configured")
    monkeypatch.setattr(holder, name, getattr(holder, name) + 3)
    assert scores_of(run(Configured()), "configured") == pytest.approx(before + 3)


def test_bound_methods_of_different_objects(run):
    rows = [{"use": Configured(Settings(factor).apply), "name": f"times{factor}"} for factor in (1, 2)]
    result = run(*rows)
    assert scores_of(result, "times2") == pytest.approx(2 * scores_of(result, "times1"))


@pytest.mark.filterwarnings("ignore:The earlier scores")
def test_a_cached_fit_is_tested_on_other_test_data_too(run, monkeypatch):
    Path("gain.py").write_text(GAIN)
    monkeypatch.setenv("GAIN", "1")
    before = scores_of(run("gain", plugins=["gain.py"]), "gain", "test")
    monkeypatch.setenv("GAIN", "2")
    np.savez("odd.npz", images=np.load("odd.npz")["images"][1:])
    assert scores_of(run("gain", plugins=["gain.py"]), "gain", "test") == pytest.approx(2 * before)


def test_a_hook_on_batch_norm_acts(run):
    layers = torch.nn.Conv2d(1, 2, 8), torch.nn.BatchNorm2d(2), torch.nn.Flatten(), torch.nn.Linear(2, 3)
    network = torch.nn.Sequential(*layers).eval()
    network[1].register_forward_hook(lambda _module, _inputs, output: 5 * output)
    expected = -network(torch.from_numpy(np.load("odd.npz")["images"][:, None]) / 255).amax(1).detach().numpy()
    assert scores_of(run("maxlogit", backbones={"cnn": network}), "maxlogit", "odd") == pytest.approx(
        expected, abs=1e-5
    )


def test_only_what_is_missing_runs(run):
    first = run("msp", "knn")
    assert run("msp", "knn", "energy", dry_run=True).cells["status"].tolist() == ["cached", "cached", "to run"]
    second = run("msp", "knn", "energy")
    assert (first.record["cells_run"], second.record["cells_run"]) == (2, 1)
    third = run("msp", "knn", "energy", "maxlogit", only=["msp"])
    assert (third.record["cells_run"], list(third.table().index)) == (0, ["msp", "knn", "energy"])
