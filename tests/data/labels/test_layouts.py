"""Public sets as they are downloaded, tables as people save them, and what `init` says of every file."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import oodbench
from oodbench.data.labels.rows import find_labels
from oodbench.data.sources.tables import read_text
from oodbench.protocol.loading import load
from tests.conftest import prepared
from tests.data.images.test_framing import camera as camera


def write(files):
    """Each pattern is written for n from 0 to 3, as a photograph, a mask or a blank mask."""
    random = np.random.default_rng(0)
    for pattern, role in files.items():
        for number in range(4):
            pixels = random.integers(1, 255, (24, 24), dtype=np.uint8)
            if role in ("mask", "blank"):
                pixels[:] = 0
                pixels[4:9, 4:9] = 255 * (role == "mask")
            (file := Path("set", pattern.format(n=number))).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file)


SETS = {
    "MVTec AD": {
        "train/good/{n}.png": "good",
        "train/good/monday/{n}.png": "good",
        "test/OK/{n}.png": "good",
        "test/dent/{n}.png": "bad",
        "test/unsorted/{n}.png": "unlabelled",
        "test/{n}.png": "unlabelled",
        "ground_truth/dent/{n}_mask.png": "mask",
    },
    "MVTec LOCO": {
        **{f"box/{side}/good/{{n}}.png": "good" for side in ("train", "validation", "test")},
        "box/test/logical_anomalies/{n}.png": "bad",
        "box/ground_truth/logical_anomalies/{n}/000.png": "mask",
        "box/ground_truth/logical_anomalies/{n}/001.png": "mask",
    },
    "MVTec AD 2": {
        **{f"{side}/good/{{n}}_regular.png": "good" for side in ("train", "validation", "test_public")},
        "test_public/bad/{n}_regular.png": "bad",
        "test_public/ground_truth/bad/{n}_regular_mask.png": "mask",
        "test_private/{n}_regular.png": "unlabelled",
        "test_private_mixed/{n}_mixed.png": "unlabelled",
    },
    "MVTec 3D-AD": {
        "train/good/rgb/{n}.png": "good",
        "train/good/xyz/{n}.tiff": "skipped",
        "test/good/rgb/{n}.png": "good",
        "test/good/gt/{n}.png": "blank",
        "test/hole/rgb/{n}.png": "bad",
        "test/hole/gt/{n}.png": "mask",
    },
    "BTAD": {
        "01/train/ok/{n}.bmp": "good",
        "01/test/ok/{n}.bmp": "good",
        "01/test/ko/{n}.bmp": "bad",
        "01/ground_truth/ko/{n}.png": "mask",
    },
    "VisA": {
        "candle/Data/Images/Normal/{n}.JPG": "good",
        "candle/Data/Images/Normal/1{n}.JPG": "good",
        "candle/Data/Images/Anomaly/{n}.JPG": "bad",
        "candle/Data/Masks/Anomaly/{n}.png": "mask",
    },
    "AITEX": {
        "NODefect_images/fabric/{n}_000.png": "good",
        "Defect_images/{n}_002.png": "bad",
        "Mask_images/{n}_002_mask1.png": "mask",
        "Mask_images/{n}_002_mask2.png": "mask",
    },
    "magnetic tiles": {
        "MT_Free/Imgs/exp{n}.jpg": "good",
        "MT_Free/Imgs/exp{n}.png": "blank",
        "MT_Crack/Imgs/exp{n}.jpg": "bad",
        "MT_Crack/Imgs/exp{n}.png": "mask",
    },
    "DAGM": {
        "Class1/Train/{n}.PNG": "good",
        "Class1/Train/1{n}.PNG": "bad",
        "Class1/Train/Label/1{n}_label.PNG": "mask",
        "Class1/Test/1{n}.PNG": "good",
        "Class1/Test/{n}.PNG": "bad",
        "Class1/Test/Label/{n}_label.PNG": "mask",
    },
    "KolektorSDD": {
        "kos0{n}/Part0.jpg": "good",
        "kos0{n}/Part0_label.bmp": "blank",
        "kos0{n}/Part1.jpg": "bad",
        "kos0{n}/Part1_label.bmp": "mask",
    },
    "KolektorSDD2": {
        "train/1{n}.png": "good",
        "train/1{n}_GT.png": "blank",
        "test/2{n}.png": "good",
        "test/2{n}_GT.png": "blank",
        "test/3{n}.png": "bad",
        "test/3{n}_GT.png": "mask",
    },
    "masks beside": {"good/{n}.jpg": "good", "good/{n}.png": "good", "crack/{n}.jpg": "bad", "crack/{n}.png": "mask"},
    "a folder of masks": {"good/day/{n}.png": "good", "crack/{n}.png": "bad", "masks/{n}.png": "mask"},
}


def named(files, *roles):
    return {pattern.format(n=n) for pattern, role in files.items() if role in roles for n in range(4)}


def labels_of(protocol):
    return find_labels(load(protocol, {}).protocol.data.table, Path())


@pytest.mark.parametrize("name", SETS)
def test_every_file_gets_its_role(cli, name):
    write(files := SETS[name])
    code, printed, error = cli("init", "set")
    assert code == 0, error
    labels = labels_of("set.yaml")
    assert (set(labels.ids[~labels.is_bad]), set(labels.ids[labels.is_bad])) == (
        named(files, "good"),
        named(files, "bad"),
    )
    masks = (
        set()
        if not labels.masks
        else {file.relative_to("set").as_posix() for row in np.flatnonzero(labels.is_bad) for file in labels.masks[row]}
    )
    assert masks == named(files, "mask")
    counts = {role: int(count) for count, role in re.findall(r"^  (\d+) (\w+)", printed, re.MULTILINE)}
    roles = {role: [role] for role in ("good", "bad", "unlabelled", "skipped")} | {"masks": ["mask", "blank"]}
    assert counts == {title: len(named(files, *some)) for title, some in roles.items()}
    assert printed.count("such as") >= sum(map(bool, counts.values()))


@pytest.mark.parametrize("given", ["set", "set/split_csv/1cls.csv"])
def test_visas_split_table(cli, given):
    write({pattern.replace("candle", name): role for pattern, role in SETS["VisA"].items() for name in "ab"})
    lines = ["object,split,label,image,mask"]
    for name, n in ((name, n) for name in "ab" for n in range(4)):
        images = f"{name}/Data/Images"
        lines += [f"{name},train,normal,{images}/Normal/{n}.JPG,", f"{name},test,normal,{images}/Normal/1{n}.JPG,"]
        lines.append(f"{name},test,anomaly,{images}/Anomaly/{n}.JPG,{name}/Data/Masks/Anomaly/{n}.png")
    Path("set/split_csv").mkdir()
    Path("set/split_csv/1cls.csv").write_text("\n".join(lines))
    assert cli("init", given, "--out", "p.yaml")[0] == 0
    folds = prepared("p.yaml").folds
    assert [fold.name for fold in folds] == ["a", "b"]
    assert list(folds[1].train.ids) == [f"b/Data/Images/Normal/{n}.JPG" for n in range(4)]
    assert folds[1].tests["test"].masks.read().any((1, 2, 3)).sum() == 4


def test_unlabelled_images_are_never_bad(cli, toy):
    write({"good/{n}.png": "good", "dent/{n}.png": "bad", "unsorted/{n}.png": "", "later/{n}.png": "", "{n}.png": ""})
    assert "And unsorted?" in cli("init", "set", "--good", "good")[2]
    assert "12 unlabelled" in cli("init", "set", "--good", "good", "--unlabelled", "unsorted,later")[1]
    assert labels_of("set.yaml").is_bad.sum() == 4
    toy["data"] = {"table": {"path": "set", "good": "good", "unlabelled": "later"}, "folds": 2}
    assert "left out 12 images that have no label" in prepared(toy).notes[0]


def test_a_folder_that_may_be_good_is_asked_about(cli):
    write({"train/good/{n}.png": "good", "test/good_old/{n}.png": "good", "test/dent/{n}.png": "bad"})
    assert "Does 'good_old' mean" in cli("init", "set")[2]
    assert "4 bad" in cli("init", "set", "--good", "good_old")[1]


def test_a_known_set_can_still_be_read_by_its_subfolders(cli, toy):
    write(SETS["magnetic tiles"])
    toy["data"] = {"table": {"path": "set", "good": "MT_Free"}, "folds": 2}
    assert prepared(toy).parts.labels.is_bad.tolist() == [True] * 4 + [False] * 4
    assert "4 good (mt_free)" in cli("init", "set", "--good", "MT_Free")[1]


@pytest.mark.parametrize("link", ["set/dent/gone.png", "set/monday"])
def test_a_link_to_nowhere_is_bad_input(cli, toy, link):
    write({"good/{n}.png": "good", "dent/{n}.png": "bad"})
    Path(link).symlink_to("nowhere")
    code, _, error = cli("init", "set")
    assert (code, f"{link} is a link to nowhere" in error) == (2, True)
    with pytest.raises(oodbench.InputError, match=f"{link} is a link"):
        prepared(toy, **{"data.ood.odd.path": "set"})


@pytest.fixture
def listed():
    write({"好{n}.png": "good", "好1{n}.png": "good", "坏{n}.png": "bad"})
    return [(file.name, "不良" if "坏" in file.name else "良品") for file in sorted(Path("set").iterdir())]


@pytest.mark.parametrize("separator", [",", ";", "\t", "  "])
def test_a_table_without_a_header_keeps_its_first_row(cli, toy, listed, separator):
    Path("set/labels.csv").write_text("\n".join(map(separator.join, listed)), "utf-8")
    assert cli("init", "set", "--good", "良品")[0] == 0
    assert list(labels_of("set.yaml").ids) == [name for name, _ in listed]
    for columns in ({}, dict(zip(("file", "label"), listed[0], strict=True))):
        toy["data"] = {"table": {"path": "set/labels.csv", "good": "良品", **columns}}
        with pytest.raises(oodbench.InputError, match="has no header"):
            prepared(toy)


def test_rows_above_the_header_are_not_lost(cli, listed):
    Path("set/labels.csv").write_text("\n".join(map(",".join, [listed[0], ("file", "label"), *listed[1:]])), "utf-8")
    assert "row 1 holds data, and lies above the header in row 2" in cli("init", "set", "--good", "良品")[2]


def test_scores_without_a_header(cli):
    Path("scores.csv").write_text("1,0.1\n0,0.2\n1,0.9\n")
    assert "has no header" in cli("metrics", "scores.csv")[2]
    options = ["--no-header", "--label-column", "1", "--score-column", "2", "--json"]
    assert '"auroc": 0.5' in cli("metrics", "scores.csv", *options)[1]


def test_a_tables_encoding(cli, listed):
    Path("set/labels.csv").write_text("\n".join(map(",".join, [("file", "label"), *listed])), "gbk")
    assert "--encoding" in cli("init", "set", "--good", "良品")[2]
    assert "not an encoding" in cli("init", "set", "--encoding", "chinese?!x")[2]
    assert cli("init", "set", "--good", "良品", "--encoding", "gbk")[0] == 0
    assert labels_of("set.yaml").is_bad.sum() == 4
    Path("set/labels.csv").write_text("file,label\n" + "\n".join(f"{name},ok" for name, _ in listed), "gbk")
    assert re.search("there is no file .* read as Windows-1252", cli("init", "set", "--force")[2])


def test_results_by_camera(camera, run):
    """One camera's good images are all glaring, and only a few of them are trained on."""
    header, *lines = Path("labels.csv").read_text().splitlines()
    cameras = ["Left" if number in (3, 4) else "right" for number in range(60)]
    for number in (3, 4):
        Image.fromarray(np.maximum(np.asarray(Image.open(f"{number}.png")), 200 + number)).save(f"{number}.png")
    splits = ["train" if 10 <= number < 50 else "test" for number in range(60)]
    rows = [f"{header},camera,split", *map(",".join, zip(lines, cameras, splits, strict=True))]
    Path("labels.csv").write_text("\n".join(rows))
    camera["input"]["ignore"] = "ignore.png"
    camera["data"] |= {"holdout": 0.5, "table": camera["data"]["table"] | {"by": "camera", "split": "split"}}
    result = run("bright", plugins=["bright.py"])
    alarms = result.table("false_alarm_rate").loc["bright"]
    assert (alarms["by:camera=left"], alarms["by:camera=right"], alarms["test"]) == (1, 0, 0.2)
    right = result.scores[result.scores["by:camera"] == "right"]
    assert result.table()["by:camera=right"].item() == roc_auc_score(right["is_ood"], right["score"])
    assert re.search(r"\| bright \| left \| 2 \| 0 \| – \| 100\.00 \(", Path("out/leaderboard.md").read_text("utf-8"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_in_mixed_scripts_is_never_read_as_windows_1252(encoding):
    for count in (3, 24):
        for bad in ("曹锋懊苯", "брак", "defekt", "encoding: cp1252"):
            rows = [f"{n}.png,{'good' if n % 4 else bad},P{n // 2},{'Süd' if n % 3 else 'Nord'}" for n in range(count)]
            text = "\n".join(["file,label,part,camera", *(f"{row},1.5,2,12.25,14" for row in rows)])
            Path("t.csv").write_bytes(text.encode(encoding))
            assert read_text(Path("t.csv")) == text
