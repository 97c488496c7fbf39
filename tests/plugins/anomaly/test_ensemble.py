"""`patch_ensemble` from a table of parts to verdicts."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodbench
from oodbench.protocol.loading import load as load_protocol
from oodbench.registry import Registry
from oodbench.runs.experiment.backbone_choice import choose_backbones
from oodbench.runs.experiment.rows import expand
from tests.conftest import scores_of
from tests.support.line import PLUGIN, PLUGINS, SMALL_ENSEMBLE, export, load, plate

COLOURS = {"burn": (70, 60, 50), "paint": (150, 170, 200), "oil": (85, 150, 75)}
STICKER = (72, 8, 88, 24)  # on a few good plates


def save(name, seed, kind=None, sticker=False):
    """Saves a plate, perhaps with a stain of this kind and its mask. Returns its row of a table."""
    image = plate(seed)
    mask = Image.new("1", image.size)
    if sticker:
        image.paste((250, 250, 250), STICKER)
    if kind:
        left = 8 * (seed % 6)
        image.paste(COLOURS[kind], (left, 32, left + 16, 48))
        mask.paste(1, (left, 32, left + 16, 48))
    Path(name).parent.mkdir(exist_ok=True)
    image.save(name)
    mask.save(f"{name}.mask.png")
    return {"file": name, "label": "bad" if kind else "good", "defect": kind, "mask": f"{name}.mask.png"}


def plates(good=44, known=(), sticker=False):
    """Returns the rows of a fixed split, whose training side has bad plates of the `known` kinds."""
    train = [save(f"img/{seed}.png", seed) for seed in range(good)]
    train += [save(f"img/known{n}.png", 100 + n, kind, sticker) for n, kind in enumerate(known)]
    test = [save(f"img/test{n}.png", 200 + n, kind) for n, kind in enumerate([None] * 6 + [*COLOURS])]
    return pd.DataFrame([row | {"split": "train"} for row in train] + [row | {"split": "test"} for row in test])


def run_on(table, *detectors, inputs=(), **data):
    Path("plates.py").write_text(PLUGIN)
    table.to_csv("labels.csv", index=False)
    columns = {"path": "labels.csv", "good": "good", "defect": "defect", "mask": "mask"}
    columns |= {"split": "split"} if "split" in table else {}
    protocol = {
        "version": 1,
        "input": {"size": [64, 96], **dict(inputs)},
        "data": {"table": columns | {"join_similar": False}, "holdout": 0, **data},
        "backbones": {"net": {"use": "frozen"}},
        "detectors": list(detectors),
    }
    result = oodbench.run(protocol, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    assert [row["reason"] for row in result.record["rows"] if row["status"] != "ok"] == []
    return result


def ensemble(name="patch_ensemble", **params):
    return {"use": "patch_ensemble", "name": name, "backbone": "net", "params": SMALL_ENSEMBLE | params}


@pytest.mark.parametrize("data", [{}, {"leave_one_out": True, "leave_out_fits": 2}])
def test_it_needs_no_holdout_and_lists_wrong_labels_among_its_training_images(data):
    table = plates(good=24, known=["burn", "paint"])
    table.loc[table["split"] == "train", ["label", "defect"]] = ["good", None]
    result = run_on(table, ensemble(), **data)
    assert set(result.suspects["sample"][:2]) == {"img/known0.png", "img/known1.png"}
    assert result.table().loc["patch_ensemble", "test"] == 1
    assert abs(np.median(scores_of(result, "patch_ensemble")[:6])) < 1.5  # the planted ones do not shift the scale
    assert not data or len(pd.read_parquet("out/calibration.parquet")) == 26


@pytest.mark.parametrize("inputs", [{}, {"tile": 64}])
def test_bad_parts_raise_their_kind_and_lower_no_score(inputs):
    """The sticker is the hottest place of each known bad plate, so only the masks can show their stains."""
    table = plates(good=12, known=["burn", "burn"], sticker=True)
    result = run_on(table, ensemble(), ensemble("with_bad", outliers=True), inputs=inputs)
    assert ["outliers" in row["access"] for row in result.record["rows"]] == [False, True]
    rise = scores_of(result, "with_bad") - scores_of(result, "patch_ensemble")
    assert rise.min() >= 0
    assert rise[6] > 2 * rise[:6].max() + 1

    shutil.rmtree("out")
    unmasked = table.assign(mask=table["mask"].where(table["split"] == "test"))
    without_masks = run_on(unmasked, ensemble(outliers=True), inputs=inputs)
    assert scores_of(without_masks, "patch_ensemble")[6] != pytest.approx(scores_of(result, "with_bad")[6], rel=0.01)


def test_a_reject_names_its_kind_and_an_update_adds_one():
    run_on(plates(known=["burn"] * 6), ensemble(outliers=True), holdout=0.5)
    export("patch_ensemble", "a.ood", images=True)
    tested = [f"img/test{number}.png" for number in range(8)]
    verdicts = load("a.ood").score(tested)
    assert (verdicts["verdict"][:6] == "good").sum() >= 5
    assert verdicts["verdict"][6:].tolist() == ["bad", "bad"]
    assert verdicts["resembles"].tolist() == [""] * 6 + ["burn", ""]

    Path("new").mkdir()
    Path(save("new/paint/1.png", 301, "paint")["mask"]).unlink()
    oodbench.update("a.ood", "b.ood", bad=["new"], onnx="b.onnx", plugins=PLUGINS, quiet=True, device="cpu")
    assert load("b.ood").score(tested)["resembles"][6:].tolist() == ["burn", "paint"]

    with pytest.raises(oodbench.InputError, match="resembles the defect burn"):
        oodbench.update("a.ood", "c.ood", good=tested[6:7], plugins=PLUGINS, quiet=True, device="cpu")
    oodbench.update("a.ood", "c.ood", good=tested[6:7], confirm=True, plugins=PLUGINS, quiet=True, device="cpu")
    assert load("c.ood").score(tested[6:])["verdict"].tolist() == ["good", "bad"]
    with pytest.raises(oodbench.InputError, match="passes it. An update cannot undo that"):
        oodbench.update("c.ood", "d.ood", bad=tested[6:], plugins=PLUGINS, quiet=True, device="cpu")


def test_a_fit_on_all_the_bad_parts_quotes_the_misses_of_the_run():
    table = plates(good=6, known=["burn"] * 4).drop(columns="split")
    result = run_on(table, ensemble(outliers=True), folds=2, leave_one_out=True, leave_out_fits=2)
    export("patch_ensemble", "a.ood")
    assert f"missed {result.table('miss_rate').iloc[0, 0]:.1%} of the bad samples on the test" in load("a.ood").card


def test_a_defect_without_a_kind_lends_no_name():
    table = plates(known=["burn"] * 6)
    run_on(table.assign(defect=table["defect"].where(table["split"] == "test")), ensemble(outliers=True), holdout=0.5)
    export("patch_ensemble", "a.ood")
    assert load("a.ood").score(["img/test6.png"])[["verdict", "resembles"]].values.tolist() == [["bad", ""]]


def test_its_members_keep_their_backbones_beside_one_of_the_users(toy):
    protocol = load_protocol(toy | {"detectors": ["patch_ensemble", "knn"]}, {}).protocol
    _, (ensemble_row, knn) = choose_backbones(protocol, expand(protocol, Registry(), Path(), {}), ())
    backbones = [member.backbones for member in ensemble_row.detector.members]
    assert backbones == [("dinov2",)] * 2 + [("imagenet_resnet18",)] * 2
    assert knn.backbones == ["cnn"]


def test_a_stored_protocol_gives_members_the_backbones_that_they_had(toy):
    members = ["patch_relative", {"use": "patch_layout", "params": {"layers": ["layer2"]}}]
    detectors = [{"use": "patch_ensemble", "params": {"members": members}}, "knn"]
    protocol = load_protocol(toy | {"backbones": {}, "detectors": detectors}, {}).protocol
    for _ in range(2):
        protocol, rows = choose_backbones(protocol, expand(protocol, Registry(), Path(), {}), ())
        assert [row.backbones for row in rows] == [["dinov2", "imagenet_resnet18"], ["dinov2"]]


def test_a_member_that_cannot_leave_parts_out_is_refused(run):
    result = run({"use": "patch_ensemble", "params": {"members": ["energy", "knn"]}})
    assert "energy cannot score its own training images" in result.failed["patch_ensemble"]
