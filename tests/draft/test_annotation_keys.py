"""What `init` assumes of annotations, says about it, and asks."""

import pytest

from oodbench import InputError
from tests.data.labels.annotations.support import YOLO_BOX, coco, labelme, photo, read, shape, text, verdicts, voc
from tests.draft.support import drafted


def test_what_is_assumed_is_said_and_written(cli):
    photo(*(f"{number}.png" for number in range(12)))
    for number in range(4):
        labelme(f"{number}.json", shape())
    protocol, printed = drafted(cli, "set")
    table = protocol.data.table
    assert (table.annotations, table.good, table.bad) == ("labelme", ["unannotated"], ["scratch"])
    assert "8 good (unannotated)" in printed and "4 bad (scratch)" in printed and "0 skipped" in printed
    assert "8 images have no annotation, and are taken for good" in printed
    assert "is also an input" in cli("init", "set", "--force", "--out", "set/0.json")[2]

    for number in range(4, 10):
        labelme(f"{number}.json")
    protocol, printed = drafted(cli, "set", "--force")
    assert (protocol.data.table.good, protocol.data.table.unlabelled) == (["good"], ["unannotated"])
    assert "Images without an annotation are left out" in printed

    assert drafted(cli, "set", "--force", "--annotations", "none")[0].data.table.annotations == "none"


@pytest.mark.parametrize(
    ("annotate", "doubt"),
    [
        (lambda: voc("a.xml"), "Pascal VOC also records images in which nothing is marked"),
        (lambda: coco("all.json", {"a.png": [{}]}), "COCO also records"),
        (lambda: (labelme("a.json", shape()), labelme("b.json")), "1 others are marked as good"),
        (lambda: (labelme("a.json", shape()), photo("monday/e.png")), "nothing in set/monday is annotated"),
    ],
)
def test_it_asks_where_no_annotation_may_not_mean_good(annotate, doubt):
    photo("a.png", "b.png", "c.png", "d.png")
    annotate()
    with pytest.raises(InputError, match=f"without an annotation good.*{doubt}"):
        read()
    assert verdicts(read(good=["unannotated"]))["d.png"] == "good"


def test_a_class_may_locate_a_feature():
    photo("good/a.png", "bad/b.png")
    labelme("good/a.json", shape("screw"))
    labelme("bad/b.json", shape("screw"))
    with pytest.raises(InputError, match="Does 'screw' mean good or bad.*--annotations none"):
        read()
    for options in ({"good": ["screw"]}, {"annotations": "none"}):
        assert verdicts(read(**options)) == {"bad/b.png": "bad", "good/a.png": "good"}
    text("labels.csv", "file,label,feature\ngood/a.png,ok,screw\nbad/b.png,nok,screw")
    assert read().annotated is None


def test_one_of_two_formats_must_be_chosen():
    photo("a.png", "b.png")
    labelme("a.json", shape())
    text("b.txt", YOLO_BOX)
    with pytest.raises(InputError, match="annotated as labelme and as yolo"):
        read()
    assert verdicts(read(annotations="yolo", bad=["0"])) == {"a.png": "good", "b.png": "bad"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("all.xml", '<annotations><image name="a.png"><polygon points="1,1;5,1;5,5"/></image></annotations>'),
        ("_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\na.png,dent,8,4,20,10"),
        ("a.txt", "8 4 20 10 3\n"),
    ],
)
def test_outlines_in_another_format_are_not_taken_for_good(name, content):
    photo("a.png", "b.png")
    text(name, content)
    with pytest.raises(InputError, match=f"{name} seems to outline something"):
        read()
    assert not read(annotations="none").is_bad.any()
