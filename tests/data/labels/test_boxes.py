"""Boxes from a table's columns and from YOLO label files."""

from pathlib import Path

import numpy as np
import pytest

import oodbench
from tests.conftest import prepared
from tests.support.prints import CORNERS


def boxes_of(toy, **changes):
    data = prepared(toy, **{f"data.table.{key}": value for key, value in changes.items()})
    return data.folds[0].tests["test"].samples.details.box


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
