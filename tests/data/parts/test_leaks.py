"""No part is on two sides: views, augmented and re-saved copies, and names that are typed in two ways."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oodbench.data.parts.part_names import name_parts
from oodbench.data.parts.spelling import one_spelling
from oodbench.errors import InputError
from oodbench.protocol.loading import load
from tests.conftest import prepared
from tests.support.line import SPOT, save_plates


def photograph(*names):
    """Writes an image of its own under each name, below `parts`."""
    random = np.random.default_rng(len(list(Path("parts").rglob("*"))))
    for name in names:
        Path("parts", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(60, 160, (32, 32), dtype=np.uint8)).save(Path("parts", name))


def numbered(pattern, count, views=("",)):
    return [pattern.format(n=number, view=view) for number in range(count) for view in views]


def written(**table):
    return {"version": 1, "data": {"table": {"path": "parts", "good": "good", **table}, "folds": 2}}


@pytest.mark.parametrize(
    ("pattern", "views"),
    [
        ("good/part{n:03}_view{view}.png", "123"),
        ("good/{n}_Cam{view}_raw.png", "12"),
        ("good/cam{view}_{n:04}.png", "12"),
        ("good/camera_{view}/{n}.png", "12"),
        ("{view}/SN{n}_{view}.png", ["top", "side"]),
        ("good/A{n:02}-{view}.png", "ab"),
        ("good/{n:03}{view}.png", "ab"),
        ("good/{n:04}_{view}.png", "012"),
        ("good/{n:04} ({view}).png", "12"),
        ("good/x{n}_{view}.png", ["north", "south"]),
        ("good/A{n:02}/IMG_{n}{view}.png", ["41", "52", "63"]),
        ("good/p{n}/view{view}.png", "12"),
        ("good/A{n:03}_view{view}_20260301-10{n:02}0{view}.png", "123"),
        ("good/20260301_10{n:02}0{view}_SN{n:04}_cam{view}.png", "12"),
        ("good/W{n:03}-{view}deg.png", ["0", "120", "240"]),
        ("good/T{n:03}_{view}ms.png", ["10", "20"]),
        ("good/part{n:03}_{view}.png", ["000", "120", "240"]),
        ("good/SN{n:05}_IMG_4{n:02}{view}.png", "12"),
        ("good/img_{n}{view}.png", ["", "_aug1", "_flip", "_flip_h", "_rot90", " - Copy"]),
        ("train/good/shot{n}_jpg.rf.{n}{view}.jpg", ["0a1f", "b2c3"]),
    ],
)
def test_views_are_known_by_their_names(pattern, views):
    parts = np.array(name_parts(numbered(pattern, 20, views))).reshape(20, len(views))
    assert (parts == parts[:, :1]).all()
    assert len(set(parts[:, 0])) == 20


@pytest.mark.parametrize(
    "files",
    [
        numbered("good/img_{n:03}.png", 60),
        numbered("good/img_{n}.png", 9),
        numbered("good/img ({n}).png", 60),
        numbered("{view}/cam_{n:02}.png", 30, ["good", "bad"]),
        numbered("{view}/line1_cam{n}.png", 30, ["good"]),
        numbered("{view}/{n}_top.png", 30, ["good", "bad"]),
        numbered("good/2024010{view}_{n:04}.png", 8, "1234567"),
        numbered("good/2024010{view}_{n}.png", 8, "1234567"),
        numbered("good/2024-01-01_12-0{view}-{n}0.png", 6, "1234567"),
        numbered("good/batch{view}/{n}.png", 8, "1234567"),
        numbered("good/{view}/{n}.png", 8, ["monday", "tuesday", "wednesday", "thursday", "friday"]),
        numbered("{n:03}_{view}.png", 30, ["good", "bad"]),
        numbered("good/{n:04x}.png", 200),
        numbered("good/part{view}_{n:04}.png", 40, "123456"),
        numbered("good/cam1_20260301-10{n:02}00.png", 40),
    ],
)
def test_running_numbers_are_no_views(files):
    assert len(set(name_parts(files))) == len(files)


def test_a_name_is_one_part_in_all_folders_unless_each_counts_anew():
    assert len(set(name_parts(numbered("{view}/p{n}_view1.png", 6, "ab") + numbered("a/p{n}_view2.png", 6)))) == 12
    assert len(set(name_parts(numbered("good/p{n}_view1.png", 6) + numbered("bad/p{n}_view2.png", 6)))) == 6


def test_one_part_typed_in_several_ways():
    assert len(set(one_spelling(["G-001", "g001", "G 001", "G_1", "G\u2013001"]))) == 1
    assert len(set(one_spelling(["2024-017", "2024017"]))) == 1
    assert len(set(one_spelling(["1-23", "12-3", "G10", "G100"]))) == 4


def test_init_names_the_parts_and_a_written_protocol_must(cli):
    photograph(*numbered("good/g{n}_view{view}.png", 12, "123"), *numbered("bad/b{n}_view{view}.png", 4, "123"))
    assert cli("init", "parts")[0] == 0
    for fold in prepared("parts.yaml").folds:
        trained, tested = ({name.split("_")[0] for name in one.ids} for one in (fold.train, fold.tests["test"].samples))
        assert not trained & tested
    with pytest.raises(InputError, match="named like views of one part") as refusal:
        prepared(written())
    line = re.search("`(view_marks: .*?)`", str(refusal.value))[1]
    Path("own.yaml").write_text(f"version: 1\ndata:\n  folds: 2\n  table:\n    path: parts\n    good: good\n    {line}")
    assert len(set(prepared("own.yaml").parts.whole.groups)) == 16
    assert len(set(prepared(written(view_marks=[])).parts.whole.groups)) == 48


def test_a_column_of_parts_must_be_used(toy, rows):
    del toy["data"]["table"]["group"]
    with pytest.raises(InputError, match="Add the key `group: part`"):
        prepared(toy)


def test_resaved_copies_stay_together_without_a_key():
    photograph(*numbered("good/{n}.png", 20), *numbered("bad/{n}.png", 4))
    Image.open("parts/good/3.png").save("parts/good/mailed.jpg", quality=80)
    Image.open("parts/good/4.png").resize((48, 48)).save("parts/good/larger.png")
    assert len(set(prepared(written()).parts.whole.groups)) == 24


def test_many_other_exposures_need_a_key():
    photograph(*numbered("good/{n}.png", 30), *numbered("bad/{n}.png", 4))
    for number in range(12):
        Image.open(f"parts/good/{number}.png").point(lambda value: 1.5 * value).save(f"parts/good/{100 + number}.png")
    with pytest.raises(InputError, match="join_similar: true"):
        prepared(written())
    assert len(set(prepared(written(join_similar=True)).parts.whole.groups)) == 34


def test_resaved_training_images_are_not_tested(cli):
    photograph(*numbered("train/good/{n}.png", 30), *numbered("test/{view}/{n}.png", 5, ["good", "dent"]))
    for number in range(4):
        Image.open(f"parts/train/good/{number}.png").save(f"parts/test/good/again{number}.jpg", quality=80)
    with pytest.raises(InputError, match=r"again0\.jpg: it is tested, and train/good/0\.png .* `separate_split: true`"):
        prepared(written(split="split"))
    assert "left out 4 rows whose part is on both sides" in cli("init", "parts")[1]
    tested = prepared("parts.yaml").folds[0].tests["test"].samples.ids
    assert sorted(tested) == sorted(numbered("test/{view}/{n}.png", 5, ["good", "dent"]))


def roles():
    sources = {"train": {"path": "parts/train"}, "test": {"path": "parts/test"}, "ood": {"bad": {"path": "parts/bad"}}}
    return {"version": 1, "data": {**sources, "holdout": 0.3}}


def test_views_stay_together_in_fixed_roles():
    photograph(*numbered("train/p{n}_view{view}.png", 20, "123"), *numbered("{view}/{n}.png", 9, ["test", "bad"]))
    (fold,) = prepared(roles()).folds
    held, trained = ({name.split("_view")[0] for name in side.ids} for side in (fold.holdout, fold.train))
    assert (len(held), len(trained)) == (6, 14)


@pytest.mark.parametrize("copies", [False, True])
def test_a_test_folder_of_trained_parts_is_refused(copies):
    photograph(*numbered("train/p{n}_view1.png", 20), *numbered("bad/{n}.png", 4), *numbered("test/q{n}.png", 9))
    for number in range(3):
        if copies:
            Image.open(f"parts/train/p{number}_view1.png").save(f"parts/test/{number}.jpg", quality=80)
        else:
            photograph(f"test/p{number}_view2.png")
    with pytest.raises(InputError, match=r"3 of data\.test are other views or re-saved copies"):
        prepared(roles())


def test_a_defect_stays_in_the_test_when_its_part_is_trained_on(cli):
    photograph(*numbered("train/good/p{n}_view{view}.png", 9, "12"), "test/good/q1_view1.png")
    photograph("test/dent/p3_view3.png", "test/dent/q2_view1.png")
    assert cli("init", "parts")[0] == 0
    (fold,) = prepared("parts.yaml").folds
    assert (len(fold.train), fold.tests["test"].is_ood.sum()) == (16, 2)
    assert not any("p3" in name for name in fold.train.ids)


@pytest.mark.parametrize("copy", ["late.png", "late.jpg"])
def test_one_picture_under_both_labels_is_refused(cli, copy):
    photograph(*numbered("good/{n}.png", 20), *numbered("bad/{n}.png", 4))
    Image.open("parts/bad/1.png").save(f"parts/good/{copy}", quality=90)
    message = f"good/{copy} (good) and bad/1.png (bad) are one picture"
    assert message in cli("init", "parts")[2]
    with pytest.raises(InputError, match=re.escape(message)):
        prepared(written())


def test_a_small_defect_on_a_copy_of_a_good_image_is_another_picture():
    photograph(*numbered("good/{n}.png", 20), *numbered("bad/{n}.png", 4))
    pixels = np.array(Image.open("parts/good/1.png"))
    pixels[5:7, 5:7] += 60
    Image.fromarray(pixels).save("parts/bad/painted.png")
    assert prepared(written()).sources["bad"]["used"] == 5


@pytest.mark.parametrize("views", [[""], ["_view1", "_view2", "_view3"]])
@pytest.mark.parametrize("training", ["good", "train/good"])
def test_init_drafts_a_threshold_for_every_fold(cli, training, views):
    outcomes = set()
    for count in (47, 56, 75) if len(views) > 1 else (20, 47, 48, 56, 61, 75, 170):
        shutil.rmtree("parts", ignore_errors=True)
        tested = ["bad"] if training == "good" else ["test/bad", "test/good"]
        photograph(*numbered(training + "/g{n}{view}.png", count, views), *numbered("{view}/b{n}.png", 10, tested))
        assert cli("init", "parts", "--force")[0] == 0
        leaves_one_out = load("parts.yaml", {}).protocol.data.leave_one_out
        outcomes.add(leaves_one_out)
        for fold in prepared("parts.yaml", **{"input.size": 8}).folds:
            held, trained = (len({name.split("_")[0] for name in side.ids}) for side in (fold.holdout, fold.train))
            assert held == 0 if leaves_one_out else 24 <= held <= trained + 2
        assert not (leaves_one_out and count >= (48 if "/" in training else 75))
    assert outcomes == {False, True}


def test_parts_with_the_same_defect_are_no_copies():
    save_plates("parts/good", range(60))
    save_plates("parts/bad", range(200, 206), SPOT)
    Image.open("parts/good/3.png").save("parts/good/again.jpg", quality=90)
    protocol = {"version": 1, "input": {"size": [64, 96]}, "data": {"table": {"path": "parts", "good": "good"}}}
    parts = prepared(protocol).parts
    assert [len(set(parts.whole.groups[parts.labels.is_bad == is_bad])) for is_bad in (False, True)] == [60, 6]


def fixed_roles_of(train_files, test_files, **train):
    for seed, file in enumerate([*train_files, *test_files, "ood/0.png"]):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)).resize((32, 32), 3).save(file)
    data = {"train": {"path": "train", **train}, "test": {"path": "test"}, "ood": {"odd": {"path": "ood"}}}
    return {"version": 1, "data": data | {"holdout": 0.3}}


def test_class_folders_are_no_parts():
    train = [f"train/{n % 10}/{37 * n}.png" for n in range(100)]
    test = [f"test/{n % 10}/{9000 + 37 * n}.png" for n in range(100)]
    (fold,) = prepared(fixed_roles_of(train, test)).folds
    assert np.bincount(fold.holdout.labels).tolist() == [3] * 10


def test_a_source_can_say_that_its_names_show_no_views():
    files = [[f"{start}_{n:04}.png" for n in range(20)] for start in ("train/exp1", "test/exp2")]
    with pytest.raises(InputError, match=r"add `view_marks: \[\]` to data\.train"):
        prepared(fixed_roles_of(*files))
    assert len(prepared(fixed_roles_of(*files, view_marks=[])).folds[0].holdout) == 6


def test_resaved_training_images_stay_on_one_side_of_the_holdout():
    protocol = fixed_roles_of([f"train/{n}.png" for n in range(40)], ["test/a.png", "test/b.png"])
    for n in range(40):
        Image.open(f"train/{n}.png").save(f"train/{1000 + n}.jpg", quality=90)
    (fold,) = prepared(protocol).folds
    originals = [{int(Path(name).stem) % 1000 for name in side.ids} for side in (fold.train, fold.holdout)]
    assert (len(originals[1]), originals[0] & originals[1]) == (12, set())
