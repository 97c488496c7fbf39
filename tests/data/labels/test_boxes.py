"""Boxes, crops, features and the other layouts of labelled parts."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import precision_recall_curve, roc_auc_score

import oodbench
from oodbench.data.images import preprocess
from oodbench.data.images.image_files import upright_size
from oodbench.protocol.schema import Input
from oodbench.stats.metrics.detection import mean_average_precision
from oodbench_cdm.multihead import MultiheadCdm
from oodbench_datasets.inkjet import INKJET_PRINTS
from tests.conftest import prepared

CORNERS = ["x1", "y1", "x2", "y2"]


def boxes_of(toy, **changes):
    data = prepared(toy, **{f"data.table.{key}": value for key, value in changes.items()})
    return data.folds[0].tests["test"].samples.details.box


def test_a_crop_is_the_padded_box():
    pixels = np.random.default_rng(0).integers(0, 255, (40, 80), dtype=np.uint8)
    region = preprocess.Region(pixels, (20 / 80, 10 / 40, 30 / 80, 20 / 40), 0.2)
    assert (preprocess.prepare(region, Input(size=14, channels=1))[0] == pixels[8:22, 18:32]).all()


def test_even_exposure():
    pixels = np.random.default_rng(0).integers(20, 60, (16, 16), dtype=np.uint8) * 2
    dim, bright = (preprocess.prepare(p, Input(size=16, exposure="even")).astype(int) for p in (pixels // 2, pixels))
    assert np.abs(dim - bright).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_box_pixels_count_in_the_upright_image(suffix):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("L", (30, 10)).save(file := Path(f"turned{suffix}"), exif=exif)
    assert upright_size(file) == preprocess.open_image(file).size == (10, 30)


def test_every_way_to_give_boxes_agrees(toy, prints):
    expected, table = boxes_of(toy), prints.copy()
    low, high = table[CORNERS[:2]].to_numpy(), table[CORNERS[2:]].to_numpy()
    table["spaced"] = [" ".join(map(str, row)).replace(".", ",") for row in np.hstack([low, high])]
    table["listed"] = [str(row.tolist()) for row in np.hstack([low, high - low])]
    table[["cx", "cy", "w", "h"]] = np.hstack([(low + high) / 2, high - low]) / ([384, 216] * 2)
    table.to_csv("prints/metadata.csv", index=False)
    Path("prints/labels").mkdir()
    names = ["unused", *sorted(set(table["feature"]), reverse=True)]
    Path("prints/labels/classes.txt").write_text("\n".join(names))
    for file, rows in table.groupby("file_name"):
        lines = [f"{names.index(r.feature)} {r.cx} {r.cy} {r.w} {r.h}" for r in rows.itertuples()]
        Path("prints/labels", Path(file).stem + ".txt").write_text("\r\n".join([*lines, "0 .5 .5 .1 .1", ""]))
    for changes in (
        {"box": "spaced"},
        {"box": "listed", "box_format": "xywh"},
        {"box": ["cx", "cy", "w", "h"], "box_format": "yolo"},
        {"box": None, "box_labels": "prints/labels"},
    ):
        assert boxes_of(toy, **changes) == pytest.approx(expected)
    with pytest.raises(oodbench.InputError, match="not pixels. Set `box_format`"):
        boxes_of(toy, box=["cx", "cy", "w", "h"])
    with pytest.raises(oodbench.InputError, match="row 2: as xyxy, its box is empty or leaves the image"):
        boxes_of(toy, box=["x2", "y1", "x1", "y2"])


def test_the_generator_repeats(prints):
    Path("again").mkdir()
    INKJET_PRINTS.generate(Path("again"), 3, 0)
    assert Path("again/images/synthetic_0002.png").read_bytes() == Path("prints/images/synthetic_0002.png").read_bytes()
    assert (prints["feature"].nunique(), prints["template"].nunique()) == (8, 3)


def test_the_baseline_and_auroc_by_feature(run, prints):
    result = run("feature_type")
    scores = result.scores.assign(file=result.scores["sample"].str.split("#").str[0])
    assert (scores.groupby("file")["fold"].nunique() == 1).all()
    assert len(scores) == len(prints)
    assert scores["is_ood"].sum() == (prints["label"] == 0).sum()
    assert (scores.groupby(["fold", "feature"])["score"].nunique() == 1).all()
    assert result.table().loc["feature_type", "feature:e.rought2"] == 0.5


@dataclass
class Width(oodbench.Detector):
    needs = {"meta", "scenes"}

    def score(self, batch):
        assert batch.scenes.shape[1:] == (1, 48, 48)
        return batch.meta.box[:, 2] - batch.meta.box[:, 0]


def test_meta_follows_its_rows(run, prints):
    result = run(Width())
    widths = ((prints["x2"] - prints["x1"]) / 384).set_axis(prints["file_name"] + "#" + prints["feature"])
    assert result.scores["score"].to_numpy() == pytest.approx(widths[result.scores["sample"]], abs=1e-6)
    folds = [rows for _, rows in result.scores.query("feature == 'e.rought2'").groupby("fold")]
    expected = np.mean([roc_auc_score(rows["is_ood"], rows["score"]) for rows in folds if rows["is_ood"].any()])
    assert result.table().loc["width", "feature:e.rought2"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "heads"),
    [({}, []), ({"features": ("a",), "boxed": True}, ["feature", "box"]), ({"templates": ("a",)}, ["template"])],
)
def test_the_heads_follow_the_columns(columns, heads):
    detector = MultiheadCdm(widths=(8,), groups=4)
    vars(detector)["context"] = oodbench.Context((1, 8, 8), ("all",), 0, "cpu", None, **columns)
    assert list(detector.build(2).heads) == heads


def test_without_boxes_the_crop_methods_are_skipped(run, prints, stages):
    brief = {"params": {"training": {"steps": 2}}}
    entries = [{"use": name, **brief} for name in ("resnet_full", "resnet_crop", "dual_branch")]
    result = run(*entries, plugins=[stages], overrides={"data.table.boxes": "none"})
    assert [row["status"] for row in result.record["rows"]] == ["ok", "skipped", "skipped"]


def test_synthetic_data_is_marked(cli):
    assert (
        cli("run", "inkjet_synthetic", "--profile", "smoke", "--only", "feature_type", "--executor", "inline")[0] == 0
    )
    board = Path("runs/inkjet_synthetic-smoke/leaderboard.md").read_text("utf-8")
    assert "The data is synthetic" in board
    assert "inkjet_prints (synthetic)" in board


def test_the_real_inkjet_protocol_says_where_to_get_its_data(cli, prints):
    code, _, error = cli("run", "inkjet_cv", "--dry-run")
    assert code == 2
    assert "zenodo.org/records/11444566" in error
    shutil.copytree("prints/images", "data/inkjet/images")
    bare = prints.assign(file_name=prints["file_name"].str.removeprefix("images/"))
    bare[["file_name", "label", "feature"]].to_csv("data/inkjet/metadata.csv", index=False)
    result = oodbench.run("inkjet_cv", profile="smoke", only=["multihead_cdm", "feature_type"], quiet=True)
    assert len(result.scores) == 2 * len(prints)


def test_one_fixed_split_is_not_called_folds(mvtec):
    overrides = {"data.table.path": str(mvtec.resolve() / "bottle")}
    oodbench.run("mvtec_ad", profile="smoke", only="autoencoder", overrides=overrides, out="out", quiet=True)
    text = Path("out/leaderboard.md").read_text(encoding="utf-8")
    assert ("on the test set" in text, "folds" in text) == (True, False)


def test_mvtec_folders(cli, mvtec):
    result = oodbench.run("mvtec_ad", profile="smoke", only="autoencoder", quiet=True)
    assert [fold["name"] for fold in result.record["folds"]] == ["bottle", "cable"]
    assert result.scores["sample"].str.contains("/test/").all()
    assert len(result.scores) == 2 * 9
    assert "defect:crack" in result.table()
    assert result.table("pixel_auroc").loc["autoencoder", "test"] > 0.9
    shutil.copy(mvtec / "bottle/train/good/0.png", mvtec / "bottle/test/good/copy.png")
    assert "is trained on" in cli("run", "mvtec_ad", "--profile", "smoke", "--dry-run")[2]


SEEN = []


@dataclass
class Cheat(oodbench.Locator):
    """Looks the boxes up, and never finds the dots."""

    def fit(self, data, folder):
        SEEN.append({np.asarray(scene.open()).tobytes() for scene in (*data.train, *data.holdout)})

    @contextmanager
    def open(self, folder, device):
        table, known = pd.read_csv("prints/metadata.csv"), {}
        table["index"] = pd.factorize(table["feature"], sort=True)[0]
        table["confidence"] = np.where(table["feature"] == "dots", 0.4, 0.9)
        for file, rows in table.groupby("file_name"):
            found = rows[["index", *CORNERS, "confidence"]].to_numpy() / [1, 384, 216, 384, 216, 1]
            known[np.asarray(Image.open(f"prints/{file}")).tobytes()] = found
        yield lambda image: known[np.asarray(image).tobytes()]


def test_the_locator_stays_inside_its_fold(run, prints):
    Path("cheat.py").write_text(
        "import oodbench\n@oodbench.hookimpl\ndef oodbench_locators():\n    return {'cheat': 'test_boxes:Cheat'}"
    )
    SEEN.clear()
    options = {"plugins": ["cheat.py"], "overrides": {"locator.use": "cheat", "data.table.boxes": "detected"}}
    result = run(Width(), **options)
    calibration = pd.read_parquet("out/calibration.parquet")
    for fold, rows in pd.concat([result.scores, calibration]).groupby("fold"):
        unseen = {np.asarray(Image.open("prints/" + name.split("#")[0])).tobytes() for name in rows["sample"]}
        assert not unseen & SEEN[fold]
        assert len(unseen | SEEN[fold]) > 30
    assert [facts["map50"] for facts in result.record["locator"]] == [1, 1]
    assert sum(facts["missed_good"] + facts["missed_bad"] for facts in result.record["locator"]) == 12
    scores = result.scores
    is_dots = scores["feature"] == "dots"
    assert (len(scores), scores["missed"].tolist()) == (len(prints), is_dots.tolist())
    assert scores["score"][is_dots].min() > max(scores["score"][~is_dots].max(), calibration["score"].max())
    aurocs = [roc_auc_score(rows["is_ood"], rows["score"]) for _, rows in scores.groupby("fold")]
    assert result.table()["test"].item() == pytest.approx(np.mean(aurocs))
    assert "The locator missed" in Path("out/leaderboard.md").read_text("utf-8")


def test_evaluate_counts_missed_rows_as_rejected(run, prints):
    hooks = {"locators": "{'cheat': 'test_boxes:Cheat'}", "detectors": "{'width': 'test_boxes:Width'}"}
    code = [f"@oodbench.hookimpl\ndef oodbench_{kind}():\n    return {offer}" for kind, offer in hooks.items()]
    Path("cheat.py").write_text("\n".join(["import oodbench", *code]))
    overrides = {"locator.use": "cheat", "data.table.boxes": "detected", "false_alarm": 0.2}
    run("width", plugins=["cheat.py"], overrides=overrides)
    options = {"plugins": ["cheat.py"], "quiet": True}
    oodbench.export("out", "width", "b.ood", frame_check=False, **options)
    Path("prints").rename("earlier")
    Path("prints").mkdir()
    INKJET_PRINTS.generate(Path("prints"), 12, 1)
    result = oodbench.evaluate("b.ood", "prints", good=["1"], **options)
    good, bad = (result.verdicts[result.verdicts["label"] == label]["verdict"] for label in ("good", "bad"))
    false_alarms, misses = (rate.measured for rate in result.rates[:2])
    assert (good == "error").any()
    assert (false_alarms["events"], false_alarms["samples"]) == ((good != "good").sum(), len(good))
    assert (misses["events"], misses["samples"]) == ((bad == "good").sum(), len(bad))


@given(st.integers(0, 1000))
def test_average_precision_against_a_curve(seed):
    random = np.random.default_rng(seed)
    hit, confidence = np.append(random.random(11) < 0.6, True), random.random(12)
    labelled = [np.array([[0, 0.1, 0.1, 0.5, 0.5]])] * 12
    found = [np.array([[0, 0.1, 0.1, 0.5, 0.4 if h else 0.25, c]]) for h, c in zip(hit, confidence, strict=True)]
    precision, recall, _ = precision_recall_curve(hit, confidence)
    area = -np.diff(recall) @ np.maximum.accumulate(precision)[:-1] * hit.mean()
    assert mean_average_precision(found, labelled) == pytest.approx(area)


def test_a_second_detection_of_one_box_is_false():
    truth, twice = np.array([[0, 0, 0, 1, 1]]), np.array([[0, 0, 0, 1, 1, 0.9], [0, 0, 0, 1, 1, 0.8]])
    assert mean_average_precision([twice, twice[:1] - [0, 0, 0, 0, 0, 0.5]], [truth] * 2) == pytest.approx(
        (1 + 2 / 3) / 2
    )


def test_labels_as_other_programs_write_them(toy, prints):
    clean = prepared(toy).fingerprint()
    prints.loc[::2, "feature"] = prints["feature"].str.replace("angle", "ａｎｇｌｅ")
    prints.astype({"label": float}).to_csv("prints/metadata.csv")
    assert prepared(toy).fingerprint() == clean
