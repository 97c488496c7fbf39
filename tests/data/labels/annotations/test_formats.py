"""Each format's ways to mark one defect give the same mask, and a damaged file is never taken for a good image."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oodbench import InputError
from tests.data.labels.annotations.support import (
    BOX,
    YOLO_BOX,
    coco,
    labelme,
    mask_of,
    photo,
    read,
    shape,
    text,
    verdicts,
    voc,
)

CORNERS = [8, 4, 20, 4, 20, 10, 8, 10]
RUNS = [164, *[6, 14] * 11, 6, 410]


@pytest.fixture(autouse=True)
def images():
    photo("a.png", "b.png")


def bitmap():
    file = io.BytesIO()
    Image.new("L", (12, 6), 1).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    "marked",
    [
        shape(),
        shape(points=np.reshape(CORNERS, (4, 2)).tolist()),
        shape(shape_type=None, points=np.reshape(CORNERS, (4, 2)).tolist()),
        shape(shape_type="mask", points=[[8, 4], [19, 9]], mask=bitmap()),
    ],
)
def test_labelme(marked):
    labelme("a.json", marked, imageData=bitmap())
    assert np.array_equal(mask_of("a.png"), BOX)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    labelme("a.json", shape("Größe"), encoding=encoding)
    assert np.array_equal(mask_of("a.png", bad=["größe"]), BOX)


def test_labelmes_flags_label_an_image_without_a_mask():
    photo("c.png")
    labelme("a.json", flags={"ok": False, "ng": True})
    labelme("b.json", flags={"ok": True, "ng": False})
    labelme("c.json", flags={"ok": False, "ng": False})
    labels = read(unlabelled=["unlabelled"])
    assert (verdicts(labels), labels.masks) == ({"a.png": "bad", "b.png": "good"}, None)


@pytest.mark.parametrize(
    "entry",
    [
        {"bbox": [8, 4, 12, 6], "segmentation": []},
        {"bbox": [0, 0, 30, 15], "segmentation": [CORNERS]},
        {"segmentation": [[8, 4, 12, 4, 12, 10, 8, 10], [12, 4, 20, 4, 20, 10, 12, 10]]},
        {"segmentation": {"size": [20, 40], "counts": RUNS}, "iscrowd": 1},
        {"segmentation": {"size": [20, 40], "counts": "T56>" + "0" * 21 + "\\<"}},
    ],
)
def test_coco(entry):
    coco("all.json", {"a.png": [entry], "b.png": []})
    assert np.array_equal(mask_of("a.png"), BOX)


@pytest.mark.parametrize("counts", [RUNS[:-1], "T56>"])
def test_too_few_run_lengths_are_refused(counts):
    coco("all.json", {"a.png": [{"segmentation": {"size": [20, 40], "counts": counts}}], "b.png": []})
    with pytest.raises(InputError, match="all.json: its 'scratch' cannot be drawn.*do not add up"):
        mask_of("a.png")


def test_voc():
    voc("a.xml", before='<?xml version="1.0" encoding="utf-8"?>')
    voc("b.xml", outline="")
    assert np.array_equal(mask_of("a.png"), BOX)
    tags = ["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"]
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, CORNERS, strict=True))
    voc("a.xml", outline=f"<polygon>{corners}</polygon>")
    assert np.array_equal(mask_of("a.png"), BOX)


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "b.png"'])
def test_xml_entities_are_refused(entity):
    voc("a.xml", before=f"<!DOCTYPE annotation [<!ENTITY name {entity}>]>")
    with pytest.raises(InputError, match="a.xml cannot be read as Pascal VOC.*EntitiesForbidden"):
        read()


@pytest.mark.parametrize(
    "line",
    [
        YOLO_BOX,
        "0 .35 .35 .3 .3\r0 3.5e-01 .35 .1 .1\r",
        "\ufeff0 0,35 0,35 0,3 0,3\r\n\r\n",
        "0 .35 .35 .3 .3 0.9",
        "0 0.2 0.2 0.5 0.2 0.5 0.5 0.2 0.5",
    ],
)
def test_yolo(line):
    text("a.txt", line)
    assert np.array_equal(mask_of("a.png", bad=["0"]), BOX)
    text("classes.txt", "Dent\n")
    assert np.array_equal(mask_of("a.png", bad=["dent"]), BOX)


@pytest.mark.parametrize(
    ("line", "message"),
    [("0 14 7 12 6", "b.txt, line 1: expected"), ("1 .5 .5 .1 .1", "b.txt has the class 1, and only 1 are named")],
)
def test_faulty_yolo_lines(line, message):
    text("classes.txt", "dent")
    text("a.txt", YOLO_BOX)
    text("b.txt", line)
    with pytest.raises(InputError, match=message):
        read()


@pytest.mark.parametrize("length", [0, 5, 40])
def test_a_truncated_file_is_refused(length):
    labelme("a.json", shape())
    text("b.json", Path("set/a.json").read_text()[:length])
    with pytest.raises(InputError, match="b.json cannot be read as LabelMe"):
        read()


def test_a_cameras_own_files_are_no_annotations():
    text("a.json", '{"exposure": 3}')
    text("a.txt", "gain 3.5 40 41 42")
    text("b.xml", "<camera/>")
    labels = read()
    assert (labels.annotated, labels.is_bad.any(), len(labels.skipped)) == (None, False, 3)
