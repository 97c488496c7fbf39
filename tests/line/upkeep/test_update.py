"""`oodbench evaluate` and `oodbench update`."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.linear_model import LogisticRegression

import oodbench
from oodbench.data.pixels import content_hashes
from oodbench.line.bundle.calibration import kept_images
from oodbench.line.upkeep.new_images import decoded
from tests.line.export.test_api import brief
from tests.line.onnx.test_file import assert_alike, outputs
from tests.support.line import PLUGIN, PLUGIN_OPTION, PLUGINS, SPOT, export, load, plate, run_plates, save_plates

STICKER = (10, 10, 30, 30)  # on parts that are good all the same


def update(old="b.ood", out="new.ood", **options):
    return oodbench.update(old, out, plugins=PLUGINS, quiet=True, device="cpu", **options)


def on_the_backbone(name, **params):
    entry = brief(name)
    return entry | {"backbone": "net", "params": entry["params"] | params}


@pytest.fixture
def later():
    """A bundle, and next week's parts: 30 good, 10 bad, and 2 bad ones that look good."""
    run_plates("brightest")
    export("brightest", "b.ood")
    save_plates("later/ok", range(500, 530))
    save_plates("later/ng", range(600, 610), SPOT)
    save_plates("later/ng", range(610, 612))


def test_evaluate_counts_what_score_says(later, cli):
    Image.new("RGB", (96, 64)).save("later/ok/dead.png")
    shutil.copy("plates/train/good/0.png", "later/ok/old.png")
    status, out, error = cli("evaluate", "b.ood", "later", "--json", "--out", "judged.csv", *PLUGIN_OPTION)
    result, scored = json.loads(out), load("b.ood").score(["later/ok", "later/ng"]).set_index("file")["verdict"]
    alarms = [f"later/ok/{seed}.png" for seed in range(500, 530) if scored[f"later/ok/{seed}.png"] == "bad"]
    misses = [name for name, verdict in scored.items() if "ng" in name.split("/") and verdict == "good"]
    assert (status, sorted(result["false_alarms"]), sorted(result["misses"])) == (0, alarms, misses)
    false_alarms, missed, unjudged = result["rates"]
    assert (unjudged["measured"]["events"], unjudged["measured"]["samples"], error) == (1, 31, "")
    assert (false_alarms["measured"]["samples"], missed["measured"]["samples"]) == (30, 12)
    interval = stats.binomtest(len(misses), 12).proportion_ci()
    assert (missed["measured"]["low"], missed["measured"]["high"]) == pytest.approx(tuple(interval))
    assert false_alarms["promised"] == load("b.ood").manifest["threshold"]["false_alarm"]
    assert ["left out" in result["notes"][0], "could not be judged" in result["notes"][1]] == [True, True]
    assert pd.read_csv("judged.csv")["label"].value_counts().to_dict() == {"good": 31, "bad": 12}


def test_evaluate_points_out_a_broken_promise(later, cli):
    assert "No rate is clearly above" in cli("evaluate", "b.ood", "later", *PLUGIN_OPTION)[1]
    save_plates("later/ok", range(500, 530), STICKER)
    rows = [f"ok/{seed}.png;fein;{seed // 2}" for seed in range(500, 530)] + ["ng/600.png;kaputt;x"]
    Path("later/week.csv").write_text("\n".join(["file;quality;part", *rows]))
    out = cli("evaluate", "b.ood", "later/week.csv", "--good", "fein", *PLUGIN_OPTION)[1]
    assert "Clearly above the card: false alarms; false alarms, per part." in out
    assert "15 of 15" in out
    assert "every image" in cli("evaluate", "b.ood", "plates/train", *PLUGIN_OPTION)[2]


@pytest.mark.parametrize("name", ["patch_neighbours", "anomaly_dino", "patchcore", "knn"])
def test_a_false_alarm_is_taught_without_the_data(name):
    params = {"knn": {"k": 1}, "patchcore": {"coreset": 1.0}}.get(name, {"bank": 500})
    run_plates(on_the_backbone(name, **params))
    export(name, "b.ood")
    for folder in ("plates", "out", "cache"):
        shutil.rmtree(folder)
    plate(700, STICKER).save("alarm.png")
    manifest = update(good=["alarm.png"])
    parts = ["alarm.png", plate(701, (50, 16, 90, 56))]
    assert load("b.ood").score(parts)["verdict"].tolist() == ["bad", "bad"]
    assert (new := load("new.ood")).score(parts)["verdict"].tolist() == ["good", "bad"]
    assert manifest["threshold"]["value"] == load("b.ood").threshold
    assert not kept_images(new.folder)
    assert "added 1 good and 0 bad images" in new.card


@pytest.mark.parametrize("name", ["patch_gaussian", "padim"])
def test_an_updated_gaussian_is_that_of_all_the_images(name):
    run_plates(on_the_backbone(name))
    export(name, "b.ood", images=True)
    save_plates("more", range(700, 705), STICKER)
    update(good=["more"])
    old, held = load("b.ood"), set(pd.read_parquet("out/calibration.parquet")["sample"])
    files = [file for file in Path("plates/train/good").iterdir() if file.relative_to("plates").as_posix() not in held]
    samples = decoded(old, list(old.parts([*files, "more"])), "good")
    patches = old.fitted.detector.patches(old.fitted.batch_builder.batch(samples))
    new = load("new.ood")
    assert new.threshold == pytest.approx(new.score(list(kept_images(new.folder)["good"].pixels))["score"].max(), 1e-3)
    detector = new.fitted.detector
    if name == "padim":
        old.fitted.detector.model.gaussian.fit(patches.contiguous())
        expected, found = old.fitted.detector.model.gaussian, detector.model.gaussian
        torch.testing.assert_close(found.mean, expected.mean, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(found.inv_covariance, expected.inv_covariance, atol=0.01, rtol=1e-3)
    else:
        rows = patches.flatten(0, 2).double()
        torch.testing.assert_close(detector.mean.double(), rows.mean(0), atol=1e-5, rtol=1e-5)
        covariance = rows.T.cov(correction=0)
        ridged = covariance + detector.ridge * covariance.trace() / len(covariance) * torch.eye(len(covariance))
        whitening = detector.whitening.double()
        torch.testing.assert_close(whitening.T @ ridged @ whitening, torch.eye(len(ridged)).double(), atol=1e-2, rtol=0)


def test_bad_images_move_a_probe_as_a_new_fit_would(run):
    Path("plates.py").write_text(PLUGIN)
    run("linear_probe", overrides={"data.holdout": 0.25})
    export("linear_probe", "b.ood", frame_check=False, images=True)
    images = np.random.default_rng(0).integers(0, 100, (12, 8, 8), dtype=np.uint8)
    images[:, 1] += 150
    update(bad=list(images))
    old, new = load("b.ood"), load("new.ood")
    assert (new.score(images)["score"] > old.score(images)["score"]).all()
    given = [np.load(f"{name}.npz")["images"] for name in ("train", "outliers")]
    sides = [decoded(old, list(old.parts(pixels)), "") for pixels in (*given, images)]
    held = np.concatenate([content_hashes(kept.pixels) for kept in kept_images(old.folder).values()])
    features = [old.fitted.batch_builder.batch(side[~np.isin(side.hashes, held)]).features for side in sides]
    probe, labels = old.fitted.detector, np.repeat([0, 1, 1], [len(rows) for rows in features])
    rows = ((torch.cat(features) - probe.mean) / probe.std).double().numpy()
    refit = LogisticRegression(C=1, class_weight=dict(enumerate(probe.sample_weights)), tol=1e-8).fit(rows, labels)
    expected = refit.decision_function(rows[-12:])
    moved = np.abs(expected - old.score(images)["score"]).mean()
    assert np.abs(new.score(images)["score"] - expected).mean() < 0.15 * moved


def test_where_the_threshold_comes_from(cli):
    run_plates(on_the_backbone("patch_gaussian"))
    export("patch_gaussian", "b.ood", review=0.1)
    assert "held-out.safetensors" not in zipfile.ZipFile("b.ood").namelist()
    save_plates("more", range(700, 725))
    with pytest.raises(oodbench.InputError, match="Add --calibrate-on with at least 19"):
        update(good=["more"])
    save_plates("fresh", range(800, 830))
    given = ["--good", "more/700.png", "more/701.png", "plates/train/good/0.png", "--calibrate-on", "fresh"]
    status, out, error = cli("update", "b.ood", *given, "--out", "c.ood", "--onnx", "c.onnx", *PLUGIN_OPTION)
    assert (status, "added 2 good" in out, "1 are left out" in error, "sent to review" in out) == (0, True, True, True)
    assert load("c.ood").threshold == pytest.approx(load("c.ood").score("fresh")["score"].max())
    assert_alike(outputs("c.onnx", plate(1, SPOT)), next(load("c.ood").stream([plate(1, SPOT)])), 1)


def test_update_refuses_with_the_cause(later, cli):
    run_plates(on_the_backbone("patch_gaussian"))
    export("patch_gaussian", "g.ood")
    Image.new("RGB", (96, 64)).save("dead.png")
    Path("later/week.csv").write_text("file;quality\nok/500.png;1\nng/600.png;0")
    for folder in ("words/io", "words/nio", "digits/0", "digits/1"):
        save_plates(folder, [900])
    cases = {
        "has the labels io, nio": ["g.ood", "--good", "words"],
        "digits: it has the labels 0, 1": ["g.ood", "--good", "digits"],
        "has the labels ng, ok": ["g.ood", "--good", "later"],
        "has the labels good, spot": ["g.ood", "--calibrate-on", "plates/test"],
        "has the labels 0, 1": ["g.ood", "--good", "later/week.csv"],
        "ends in .onnx": ["g.ood", "--good", "later/ok", "--onnx", "new.ood"],
        "cannot learn from new images": ["b.ood", "--good", "later/ok"],
        "learns from good images alone": ["g.ood", "--bad", "later/ng"],
        "dead.png cannot serve as a good image: the frame is blank": ["g.ood", "--good", "later/ok", "dead.png"],
        "No such file": ["g.ood", "--good", "gone.png"],
        "all of these images already": ["g.ood", "--good", "plates/train"],
        "both --good and --calibrate-on": ["g.ood", "--good", "later/ok", "--calibrate-on", "later/ok"],
        "Give new images": ["g.ood"],
    }
    for message, arguments in cases.items():
        status, _, error = cli("update", *arguments, "--out", "new.ood", *PLUGIN_OPTION)
        assert (status, message in error, Path("new.ood").exists()) == (2, True, False), error
    assert "also an input" in cli("update", "g.ood", "--good", "later/ok", "--out", "g.ood")[2]
    assert update(calibrate_on=["later/ok"])["threshold"]["false_alarm"]["samples"] == 30


def test_update_keeps_the_rule_or_refuses(monkeypatch):
    run_plates(on_the_backbone("patch_gaussian"))
    save_plates("fresh", range(800, 830))
    export("patch_gaussian", "b.ood", per="part", images=True)
    assert update(good=["fresh/800.png"])["threshold"]["per"] == "part"
    with pytest.raises(oodbench.InputError, match="set with --per part"):
        update(calibrate_on=["fresh"])
    monkeypatch.setattr("oodbench.line.bundle.calibration.KEPT_IMAGES", 18)
    export("patch_gaussian", "b.ood", images=True)
    with pytest.raises(oodbench.InputError, match="Add --calibrate-on with at least 19"):
        update(good=["fresh"])


def test_update_reads_the_labels_of_the_training_table():
    Path("plates.py").write_text(PLUGIN)
    save_plates("parts", range(60))
    save_plates("parts", range(60, 100), SPOT)
    rows = [f"{seed}.png,{'passt' if seed < 60 else 'fehler'}" for seed in range(100)]
    Path("parts/all.csv").write_text("\n".join(["file,Urteil", *rows]))
    table = {"path": "parts/all.csv", "label": "Urteil", "good": "passt"}
    protocol = {"version": 1, "input": {"size": 32}, "data": {"table": table, "folds": 2}}
    protocol |= {"backbones": {"net": {"use": "frozen"}}, "detectors": ["linear_probe"]}
    oodbench.run(protocol, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    export("linear_probe", "b.ood", recall=0.5, images=True)
    save_plates("parts", [500, 501])
    Path("parts/week.csv").write_text("file,Urteil\n500.png,passt\n501.png,fehler")
    with pytest.raises(oodbench.InputError, match="has the labels fehler, passt"):
        update(good=["parts/week.csv"])
    Path("parts/week.csv").write_text("file,Urteil\n500.png,passt\n501.png,passt")
    assert update(good=["parts/week.csv"])["updates"][0]["good"] == 2
    with pytest.raises(oodbench.InputError, match="--recall, which good images do not move"):
        update(calibrate_on=["parts/week.csv"])
