"""Export, load and score."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from sklearn.metrics import roc_curve

import oodbench
from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.line.bundle.saving import load_fitted
from oodbench.registry import Registry
from oodbench.stats.thresholds.conformal import Rate, p_values, youden_threshold
from oodbench.stats.thresholds.rules import Rule
from tests.conftest import TINY_CDM, scores_of

ON_CROPS = ["resnet_full", "resnet_crop", "dual_branch", "multihead_cdm", "feature_type"]
SCORE_ALL = """
import json, sys, numpy as np, oodbench
source, names = sys.argv[1], sys.argv[2:]
items = np.load(source)["images"] if source.endswith(".npz") else source
print(json.dumps({n: oodbench.load(n, plugins=["stages.py"]).score(items)["score"].tolist() for n in names}))
"""


def brief(name):
    cls = Registry().load("detectors", name)
    params = dict(cls.check_params) | (TINY_CDM | {"mode": "calibrated"} if name in ("cdm", "multihead_cdm") else {})
    params |= {"training": {"steps": 3, "batch_size": 8, "validations": 1}} if hasattr(cls, "training") else {}
    return {"use": name, "params": params | ({"trials": 2} if name == "feature_cdm" else {})}


def in_a_new_process(source, names):
    for folder in ("out", "cache"):
        shutil.rmtree(folder)
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "nowhere", "HF_HUB_CACHE": "nowhere"}
    done = subprocess.run(
        [sys.executable, "-c", SCORE_ALL, source, *names], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_close(scores, expected, name):
    assert scores == pytest.approx(expected, rel=1e-4, abs=1e-4 * np.abs(expected).max()), name


# pytorch-ood cannot estimate the covariance of more features than there are samples.
NEED_FEW_FEATURES = [f"pytorch_ood_{name}" for name in ("mahalanobis", "rmd", "multimahalanobis", "mahalanobisodin")]


def test_every_detector_survives(run, toy, stages):
    names = [n for n, o in Registry().offers["detectors"].items() if o.provider == "oodbench" and n not in ON_CROPS]
    toy |= {
        "input": {"size": 32, "channels": 1},
        "backbones": {"net": {"use": "stages", "training": {"steps": 80, "batch_size": 32, "lr": 0.005}}},
    }
    toy["data"]["train"]["limit"] = 120
    toy["data"]["test"]["limit"] = toy["data"]["outliers"]["limit"] = 12
    np.savez("odd.npz", images=np.load("odd.npz")["images"][:6])
    toy["backbones"]["narrow"] = {"use": "small_cnn", "widths": [4, 4, 4], "hidden": 8, "training": {"steps": 40}}
    toy["default_backbone"] = "net"
    entries = [brief(name) | ({"backbone": "narrow"} if name in NEED_FEW_FEATURES else {}) for name in names]
    result = run(*entries, plugins=[stages])
    assert [(row["name"], row["reason"]) for row in result.record["rows"] if row["status"] != "ok"] == []
    for name in names:
        oodbench.export("out", name, name, plugins=[stages], quiet=True, device="cpu")
    for name, scores in in_a_new_process("odd.npz", names).items():
        assert_close(scores, scores_of(result, name, "odd"), name)


UNSTEADY = """
import dataclasses, itertools, torch, oodbench

CALLS = itertools.count()

@dataclasses.dataclass
class Unsteady(oodbench.Detector):
    "The distance to the nearest training image. For a training image, it changes from call to call."

    needs = {"images"}

    def fit(self, data):
        self.bank = torch.cat([batch.images.flatten(1) for batch in data.train])

    def score(self, batch):
        distances = (batch.images.flatten(1)[:, None] - self.bank).norm(dim=2).amin(1)
        return distances + next(CALLS) * (distances < 1e-3)

@oodbench.hookimpl
def oodbench_detectors():
    return {"unsteady": Unsteady}
"""


def test_the_saved_fit_is_compared_on_held_out_samples(run):
    """With fewer samples than dimensions, ViM's scores of its own training samples are magnified rounding error."""
    Path("unsteady.py").write_text(UNSTEADY)
    options = {"plugins": ["unsteady.py"], "quiet": True, "device": "cpu"}
    result = run("unsteady", **options)
    oodbench.export("out", "unsteady", "bundle", **options)
    scores = oodbench.load("bundle", plugins=["unsteady.py"]).score(np.load("odd.npz")["images"])["score"]
    assert_close(scores.tolist(), scores_of(result, "unsteady", "odd"), "unsteady")


def test_a_fit_that_scores_held_out_samples_differently_is_not_exported(run, monkeypatch):
    def load_wrongly(*arguments):
        loaded = load_fitted(*arguments)
        loaded.detector.origin = loaded.detector.origin + 10
        return loaded

    run("vim")
    monkeypatch.setattr("oodbench.line.export.api.load_fitted", load_wrongly)
    with pytest.raises(oodbench.InputError, match="scores differently once saved and loaded"):
        oodbench.export("out", "vim", "bundle", quiet=True, device="cpu")


def test_detectors_of_crops_survive(run, prints, stages):
    table = prints.assign(split=["test" if "003" in name else "train" for name in prints["file_name"]])
    table.to_csv("prints/metadata.csv")
    table.query("split == 'test'").drop(columns="label").to_csv("prints/new.csv", sep=";", decimal=",")
    result = run(*map(brief, ON_CROPS), plugins=[stages], overrides={"data.table.split": "split"})
    for name in ON_CROPS:
        oodbench.export("out", name, name, false_alarm=0.2, plugins=[stages], quiet=True, device="cpu")
    for name, scores in in_a_new_process("prints/new.csv", ON_CROPS).items():
        assert_close(scores, scores_of(result, name), name)
    with pytest.raises(oodbench.InputError, match="must be told the feature and template and box"):
        oodbench.load("feature_type").score("prints/images")


def test_pretrained_backbones_travel_in_the_bundle(run, toy, stages, real_data):
    toy["backbones"] = {"r18": {"use": "timm", "size": 32}, "dino": {"use": "dinov2", "size": 14}}
    result = run({"use": "knn", "backbone": ["r18", "dino"]})
    oodbench.export("out", "knn", "knn", quiet=True, device="cpu")
    assert_close(in_a_new_process("odd.npz", ["knn"])["knn"], scores_of(result, "knn", "odd"), "knn")


def test_a_bundle_with_a_locator_takes_whole_images(run, prints):
    Path("cheat.py").write_text(
        "import oodbench\n@oodbench.hookimpl\ndef oodbench_locators():\n    return {'cheat': 'test_boxes:Cheat'}"
    )
    run("feature_type", plugins=["cheat.py"], overrides={"locator.use": "cheat", "data.table.boxes": "detected"})
    oodbench.export("out", "feature_type", "b", false_alarm=0.2, plugins=["cheat.py"], quiet=True)
    table = oodbench.load("b", plugins=["cheat.py"]).score("prints/images/synthetic_0002.png").set_index("feature")
    assert list(table.index) == ["angle", "dist.6", "dots", "e.rought4"]
    assert table["error"].tolist() == ["", "", "the locator did not find dots", ""]


SPOT = """
import torch, oodbench

class Spot(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.mean, self.count = data.train.map(lambda batch: batch.images).mean(0), len(data.train)

    def score(self, batch):
        heat = (batch.images - self.mean).abs().mean(1)
        return oodbench.Scores(heat.mean((1, 2)) / (batch.images.amax((1, 2, 3)) > 0), heat)

@oodbench.hookimpl
def oodbench_detectors():
    return {"spot": Spot}
"""


@pytest.fixture
def exported(run, rows):
    Path("spot.py").write_text(SPOT)
    run("spot", plugins=["spot.py"])
    return lambda **options: oodbench.export("out", "spot", "b.ood", plugins=["spot.py"], quiet=True, **options)


@pytest.fixture
def score(exported, cli):
    exported()
    return lambda *arguments: cli("score", "b.ood", *arguments, "--plugin", "spot.py")


def test_the_refit_uses_all_but_whole_calibration_parts(exported):
    manifest = exported(false_alarm=0.1, calibration=0.4)
    rate = manifest["threshold"]["false_alarm"]
    assert (rate["samples"], rate["parts"], manifest["trained_on"]) == (36, 12, 54)
    assert (
        "none among 30 held-out bad samples of 10 parts, so up to 26%"
        in oodbench.load("b.ood", plugins=["spot.py"]).card
    )
    assert exported(recall=0.9)["threshold"]["miss"]["value"] <= 0.1
    assert exported(youden=True)["threshold"]["false_alarm"]["events"] == 0
    with pytest.raises(oodbench.InputError, match="30 held-out good parts.*99 is the least that can support"):
        exported(false_alarm=0.01)


def test_export_from_another_folder_and_after_the_data_changed(exported, monkeypatch, tmp_path):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    oodbench.export("../out", "spot", "b", plugins=["../spot.py"], quiet=True)
    monkeypatch.chdir(tmp_path)
    Image.new("L", (32, 32), 9).save("img/5.png")
    with pytest.raises(oodbench.InputError, match="has changed since the run"):
        exported()


def test_paths_images_and_arrays_agree(exported):
    exported()
    pixels = np.asarray(Image.open("img/0.png"))
    items = ["img/0.png", Path("img/0.png").read_bytes(), Image.open("img/0.png"), pixels, pixels / 255]
    with oodbench.load("b.ood", plugins=["spot.py"]) as bundle:
        table = bundle.score(items)
        assert bundle.score(np.stack([pixels] * 2))["score"].tolist() == table["score"].tolist()[:2]
    assert list(table) == ["file", "score", "p_value", "verdict", "error"]
    assert table["score"].nunique() == 1
    assert set(table["verdict"]) == {"bad"}


def test_files_as_they_come(score):
    Path("new").mkdir()
    pixels = np.asarray(Image.open("img/4.png"))
    grey = Image.fromarray(pixels)
    grey.save("new/=cmd.PNG")
    Image.fromarray(pixels.astype(np.uint16) * 257).save("new/deep.TIFF")
    grey.convert("P").save("new/palette.png")
    grey.convert("RGBA").save("new/rgba.png")
    (exif := Image.Exif())[0x0112] = 6
    grey.rotate(90).save("new/turned.png", exif=exif)
    Path("new/x_cut.png").write_bytes(Path("img/4.png").read_bytes()[:300])
    Image.new("1", (10_000, 9_000)).save("new/y_huge.png")
    Image.new("L", (32, 32)).save("new/z_black.png")
    for name in ("Thumbs.db", "._a.JPG"):
        Path("new", name).write_bytes(b"x")
    shutil.copy("new/=cmd.PNG", "=1+1.png")
    code, _, error = score("new", "gone.png", "=1+1.png", "--overlays", "heat")
    table = pd.read_csv("scores.csv")
    assert (code, "Skipped 2" in error) == (1, True)
    assert table["verdict"].tolist() == ["good"] * 5 + ["error"] * 4 + ["good"]
    assert table["score"].nunique() == 1
    for cause, text in zip(
        ("truncated", "80,000,000 pixels", "infinity", "No such file"), table["error"][5:], strict=False
    ):
        assert cause in text
    assert table["file"].iloc[-1] == "'=1+1.png"
    assert len(list(Path("heat/good").iterdir())) == 6


def test_nothing_else_is_overwritten(score, cli):
    before = Path("labels.csv").read_bytes()
    assert score("img", "--out", "labels.csv")[0] == 2
    assert cli("export", "out", "spot", "--out", "labels.csv", "--plugin", "spot.py")[0] == 2
    assert Path("labels.csv").read_bytes() == before


def test_drift_is_pointed_out(score):
    good = [f"img/{number}.png" for number in range(120) if number // 3 % 4]
    assert "Warning" not in score(*good)[2]
    for file in good:
        Image.open(file).point(lambda value: value + 30).save(file)
    assert "90 of 90 are flagged" in score(*good)[2]


def rewrite(name, change):
    with zipfile.ZipFile("b.ood") as old:
        members = {member: old.read(member) for member in old.namelist()}
    with zipfile.ZipFile("b.ood", "w") as new:
        for member, content in members.items():
            new.writestr(member, change(content) if member == name else content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("b.ood").write_bytes(Path("b.ood").read_bytes()[:-200]), "truncated, damaged or not a bundle"),
        (lambda: rewrite("detector.safetensors", lambda c: c[:-1] + b"x"), "detector.safetensors does not match"),
        (lambda: rewrite("bundle.json", lambda c: c.replace(b'"value": 0', b'"value": 9')), "bundle.json does not"),
        (lambda: rewrite("bundle.json", lambda c: c.replace(b'version": 1', b'version": 2')), "Upgrade oodbench"),
        (
            lambda: Path("spot.py").write_text(SPOT.replace('"spot"', '"other"')),
            "needs the detector 'spot' from spot.py",
        ),
    ],
)
def test_a_bundle_that_cannot_be_trusted(score, damage, message):
    damage()
    code, _, error = score("img/0.png")
    assert code == 2
    assert message in error
    assert not Path("scores.csv").exists()


def test_changed_code_is_noticed(score):
    Path("spot.py").write_text(SPOT.replace("heat.mean(", "heat.sum("))
    status, _, error = score("img/0.png")
    assert (status, "a test pattern" in error, Path("scores.csv").exists()) == (2, True, False)


def test_a_bundle_holds_only_data(exported):
    exported()
    names = zipfile.ZipFile("b.ood").namelist()
    assert {Path(name).suffix for name in names} == {".json", ".md", ".safetensors", ""}


@pytest.mark.parametrize("count", [19, 30, 100])
def test_the_false_alarm_rate_over_200_trials(count):
    """With normal scores, each trial's true rate is known exactly."""
    rates, covered, none = [], 0, CalibrationScores(np.empty(0), np.empty(0))
    for seed in range(200):
        good = CalibrationScores(np.random.default_rng(seed).normal(size=count), np.arange(count))
        threshold = Rule("false_alarm", 0.05).apply(good, none)
        rates.append(stats.norm.sf(threshold["value"]))
        covered += threshold["false_alarm"]["low"] <= rates[-1] <= threshold["false_alarm"]["high"]
    assert threshold["false_alarm"]["value"] <= 0.05
    assert np.mean(rates) == pytest.approx(threshold["false_alarm"]["value"], abs=3 * stats.sem(rates))
    assert covered >= 182


def test_rates_and_rules_against_references():
    assert Rate(0, 20, 20).interval()[1] == pytest.approx(0.139, abs=1e-3)
    assert Rate(3, 40, 40).interval() == pytest.approx(tuple(stats.binomtest(3, 40).proportion_ci()))
    good, bad = np.sort(np.random.default_rng(0).normal([[0], [1]], size=(2, 50)))
    fpr, tpr, _ = roc_curve(np.repeat([0, 1], 50), np.concatenate([good, bad]))
    threshold = youden_threshold(good, bad)
    assert np.mean(bad > threshold) - np.mean(good > threshold) == pytest.approx((tpr - fpr).max())
    chosen = Rule("false_alarm", 0.1).apply(
        CalibrationScores(good, np.arange(50)), CalibrationScores(bad, np.arange(50))
    )["value"]
    assert ((p_values(good, bad) <= 0.1) == (bad > chosen)).all()


def test_a_rate_held_for_parts(exported, cli):
    status, out, _ = cli(
        "export", "out", "spot", "--out", "b", "--plugin", "spot.py", "--per", "part", "--false-alarm", 0.1
    )
    assert status == 0
    assert "set for 10% false alarms per part" in out
    assert "Expected false alarms, per image:" in out
    assert "Expected false alarms, per part:" in out
    rate = exported(per="part", false_alarm=0.1)["threshold"]["per_part"]["false_alarm"]
    assert rate["samples"] == rate["parts"] >= 9
    assert rate["value"] <= 0.1
    threshold = exported(per="part")["threshold"]  # half of the 30 good parts are too few for 5%
    assert threshold["leave_one_out"]
    assert threshold["per_part"]["false_alarm"]["samples"] == 30
    with pytest.raises(oodbench.InputError, match="49 is the least"):
        exported(per="part", false_alarm=0.02)
    with pytest.raises(oodbench.InputError, match="--per is image or part"):
        exported(per="batch")
