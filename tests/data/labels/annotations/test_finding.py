"""Annotations are found where each tool puts them, and go to the right image."""

import shutil
from pathlib import Path

import pytest

from oodbench import InputError
from tests.data.labels.annotations.support import YOLO_BOX, coco, labelme, photo, read, shape, text, verdicts, voc

MARKED = [{"bbox": [8, 4, 12, 6]}]


def bad(labels):
    return sorted(labels.ids[labels.is_bad])


@pytest.mark.parametrize("stated", ["..\\Bilder\\a.png", "C:\\Users\\me\\a.png", "renamed.png", "b.png"])
def test_labelme_in_a_folder_of_its_own(stated):
    photo("Bilder/a.png", "Bilder/b.png")
    labelme("Markierungen/a.json", shape(), imagePath=stated)
    assert verdicts(read()) == {"Bilder/a.png": "bad", "Bilder/b.png": "good"}


def test_a_renamed_annotation_still_names_its_image():
    photo("a.png", "b.png")
    labelme("first.json", shape(), imagePath="D:\\line\\A.PNG")
    assert bad(read()) == ["a.png"]


def test_roboflows_splits():
    for side in ("train", "valid", "test"):
        photo(f"{side}/a.png", f"{side}/b.png")
        marked, clean = ("b.png", "a.png") if side == "test" else ("a.png", "b.png")
        coco(f"{side}/_annotations.coco.json", {marked: MARKED, clean: []})
    labels = read()
    assert bad(labels) == ["test/b.png", "train/a.png", "valid/a.png"]
    assert labels.columns["split"].tolist() == ["test"] * 2 + ["train"] * 4


def test_cocos_own_layout():
    photo("train2017/a.png", "val2017/a.png")
    coco("annotations/instances_train2017.json", {"a.png": []})
    coco("annotations/instances_val2017.json", {"a.png": MARKED})
    assert verdicts(read()) == {"train2017/a.png": "good", "val2017/a.png": "bad"}


def test_vocs_layout():
    photo("JPEGImages/a.jpg", "JPEGImages/b.jpg", "SegmentationClass/a.png")
    voc("Annotations/a.xml")
    voc("Annotations/b.xml", outline="")
    assert verdicts(read()) == {"JPEGImages/a.jpg": "bad", "JPEGImages/b.jpg": "good"}
    assert bad(read("set/JPEGImages")) == ["a.jpg"]


@pytest.mark.parametrize("place", ["{kind}/{side}", "{side}/{kind}"])
def test_yolos_layouts(place):
    text("data.yaml", "names: {0: dent}")
    for side, name in (("train", "a"), ("test", "b")):
        images = place.format(kind="images", side=side)
        photo(f"{images}/a.png", f"{images}/b.png")
        text(f"{place.format(kind='labels', side=side)}/{name}.txt", YOLO_BOX)
    labels = read()
    assert [Path(name).stem for name in bad(labels)] == ["b", "a"]
    assert labels.columns["split"].tolist() == ["test", "test", "train", "train"]
    assert verdicts(read(f"set/{images}")) == {"a.png": "good", "b.png": "bad"}


def test_a_neighbours_annotations_are_not_taken():
    photo("images/a.png", "monday/a.png", "monday/b.png")
    text("labels/a.txt", YOLO_BOX)
    assert read("set/monday").annotated is None


def test_images_of_one_name():
    photo("one/a.png", "one/b.png", "two/a.png")
    labelme("labels/a.json", shape())
    with pytest.raises(InputError, match="a.json may be about .*one/a.png or .*two/a.png"):
        read()
    shutil.copy("set/one/a.png", "set/two/a.png")
    assert bad(read()) == ["one/a.png", "two/a.png"]


def test_annotations_of_no_image():
    photo("a.png", "b.png")
    labelme("gone.json", shape())
    with pytest.raises(InputError, match="gone.json is about gone.png, and there is no image file of that name"):
        read()
    labelme("a.json", shape())
    with pytest.raises(InputError, match="gone.json has no image, and may be about one of them"):
        read()
    assert "1 annotations are left out" in read(good=["unannotated"]).left_out_notes()[1]
