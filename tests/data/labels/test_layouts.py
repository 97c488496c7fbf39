"""Public sets as they are downloaded: every file gets its role."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import prepared
from tests.data.labels.support import SETS, counts, fill, labels_of, write
from tests.support.line import save_plates


def named(files, *roles):
    return {pattern.format(n=n) for pattern, role in files.items() if role in roles for n in range(4)}


@pytest.mark.parametrize("name", SETS)
def test_every_file_gets_its_role(cli, name):
    files = SETS[name]
    write(files)
    code, printed, error = cli("init", "set")
    assert code == 0, error
    labels = labels_of("set.yaml")
    assert set(labels.ids[~labels.is_bad]) == named(files, "good")
    assert set(labels.ids[labels.is_bad]) == named(files, "bad")
    masks = set()
    for row in np.flatnonzero(labels.is_bad):
        masks.update(file.relative_to("set").as_posix() for file in labels.masks[row])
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


def test_a_known_layout_names_its_defects_only_among_the_tested(cli):
    fill("train/good", "test/good", "test/thread_side")
    assert cli("init", "parts")[0] == 0
    assert counts() == [12, 6]
    fill("train/tuesday", "test/to_check")
    assert "Does 'to_check' mean good or bad? And tuesday?" in cli("init", "parts", "--force")[2]


def test_a_folder_that_may_be_good_is_asked_about(cli):
    write({"train/good/{n}.png": "good", "test/good_old/{n}.png": "good", "test/dent/{n}.png": "bad"})
    assert "Does 'good_old' mean" in cli("init", "set")[2]
    assert "4 bad" in cli("init", "set", "--good", "good_old")[1]


def test_a_known_set_can_still_be_read_by_its_subfolders(cli, toy):
    write(SETS["magnetic tiles"])
    toy["data"] = {"table": {"path": "set", "good": "MT_Free"}, "folds": 2}
    assert prepared(toy).parts.labels.is_bad.tolist() == [True] * 4 + [False] * 4
    assert "4 good (mt_free)" in cli("init", "set", "--good", "MT_Free")[1]


@pytest.mark.parametrize("splits", ["train val", "train validation", "train valid test", "train test"])
@pytest.mark.parametrize(("good", "bad", "options"), [("normal", "abnormal", ()), ("0", "1", ("--good", "0"))])
def test_no_side_of_a_split_is_dropped(cli, splits, good, bad, options):
    sides = splits.split()
    fill(*(f"{side}/{label}" for side in sides for label in (good, bad)))
    assert cli("init", "parts", *options)[0] == 0
    assert counts() == [6 * len(sides)] * 2
    tested = {name.split("/")[0] for fold in prepared("parts.yaml").folds for name in fold.tests["test"].samples.ids}
    assert tested == ({"test"} if "test" in sides else set(sides))


def test_a_folder_for_each_day(cli):
    for day in (1, 2):
        save_plates(f"parts/2026-03-0{day}/good", range(100 * day, 100 * day + 6))
        save_plates(f"parts/2026-03-0{day}/bad", range(100 * day + 50, 100 * day + 52))
    status, out, error = cli("init", "parts")
    assert (status, "12 good" in out, "4 bad" in out) == (0, True, True), error
