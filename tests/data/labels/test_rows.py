"""Which rows of a table or folder become labels, and what is known of each."""

from pathlib import Path

import numpy as np
import pytest

from oodbench.data.labels.rows import find_labels
from oodbench.protocol.schema import LabelTable
from tests.conftest import HEADER, prepared
from tests.data.labels.support import labels_of, write


def test_unlabelled_images_are_never_bad(cli, toy):
    write({"good/{n}.png": "good", "dent/{n}.png": "bad", "unsorted/{n}.png": "", "later/{n}.png": "", "{n}.png": ""})
    assert "And unsorted?" in cli("init", "set", "--good", "good")[2]
    assert "12 unlabelled" in cli("init", "set", "--good", "good", "--unlabelled", "unsorted,later")[1]
    assert labels_of("set.yaml").is_bad.sum() == 4
    toy["data"] = {"table": {"path": "set", "good": "good", "unlabelled": "later"}, "folds": 2}
    assert "left out 12 images that have no label" in prepared(toy).notes[0]


@pytest.mark.parametrize("twin", ["A 12", "A12", "a_12", "A – 12", "A--12"])
def test_a_part_typed_two_ways_is_one(toy, rows, twin):
    rows[:2] = rows[0].replace(",0000,", ",A-12,"), rows[1].replace(",0000,", f",{twin},")
    Path("labels.csv").write_text("\n".join([HEADER, *rows]), "utf-8")
    data = prepared(toy)
    assert len(np.unique(data.parts.whole.groups)) == 41


def test_a_row_has_all_of_its_masks_or_none():
    write({"{n}.png": "good", "m{n}.png": "mask", "a;b{n}.png": "mask"})
    cells = ["", "m1.png; m2.png", "a;b2.png", "m3.png|gone.png"]
    lines = [f"{n}.png,{'bad' if n else 'good'},{cell}" for n, cell in enumerate(cells)]
    Path("set/labels.csv").write_text("\n".join(["file,label,mask", *lines]))
    labels = find_labels(LabelTable(path="set/labels.csv", good="good", mask="mask"), Path())
    assert labels.masks == [[], [Path("set/m1.png"), Path("set/m2.png")], [Path("set/a;b2.png")], []]
    assert labels.without_mask().tolist() == [3]
    assert labels.mask(3) is None
